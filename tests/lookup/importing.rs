//! Table writes, generations and locking of `switchboard import`.

use sandbox::{Fault, FaultRule};

use super::*;
use crate::support::wait_until;

fn generate_csv(count: usize, tier: &str) -> String {
    let rows = (0..count).map(|index| format!("C-{index},{tier},no\n"));
    format!("customerId,tier,owes\n{}", rows.collect::<String>())
}

#[tokio::test]
async fn plain_import_adds_and_updates() {
    let sandbox = start_with_customers().await;
    let summary =
        import_file(&sandbox, "customerId,tier,owes\nC-2,gold,no\nC-3,lapsed,\nC-4,new,\n", &[])
            .await;
    assert!(summary.contains("Added: 1. Updated: 1. Unchanged: 1."), "{summary}");
    for (id, expected) in [("007", "platinum"), ("C-3", "lapsed"), ("C-4", "new")] {
        assert_eq!(get_tier(look_up_customer(&sandbox, id).await), expected);
    }
}

#[tokio::test]
async fn number_moves_to_new_customer_only_if_previous_owner_is_in_file() {
    let sandbox = start_with_customers().await;
    let new_customer = "customerId,phone,tier\nC-9,2125550102,new\n";
    import_file(&sandbox, new_customer, &["--lookup", "caller"]).await;
    assert_eq!(get_tier(look_up_caller(&sandbox, "2125550102").await), "ambiguous");
    import_file(&sandbox, format!("{new_customer}C-2,2125550199,gold\n"), &["--lookup", "caller"])
        .await;
    assert_eq!(get_tier(look_up_caller(&sandbox, "2125550102").await), "new");
}

#[tokio::test]
async fn duplicate_key_is_ambiguous_unless_rows_are_identical() {
    let sandbox = support::start_sandbox(CONFIG).await;
    let summary =
        import_file(&sandbox, "customerId,tier,owes\nA,x,no\nB,x,no\nA,x,no\nB,y,no\n", &[]).await;
    assert!(summary.contains("1 (lines 3 and 5)"), "{summary}");
    assert_eq!(get_tier(look_up_customer(&sandbox, "A").await), "x");
    assert_eq!(get_tier(look_up_customer(&sandbox, "B").await), "ambiguous");
}

#[tokio::test]
async fn replace_switches_atomically_and_deletes_previous_generation() {
    let sandbox = start_with_customers().await;
    assert_eq!(get_tier(look_up_customer(&sandbox, "007").await), "platinum");
    import_file(&sandbox, generate_csv(3, "new"), &["--replace"]).await;
    assert_eq!(get_tier(look_up_customer(&sandbox, "007").await), "not found");
    assert_eq!(get_tier(look_up_customer(&sandbox, "C-2").await), "new");
    assert_eq!(get_tier(look_up_caller(&sandbox, "4155550101").await), "platinum");
    assert_eq!(count_stored_entries(&sandbox).await, 3 + 5);
}

#[tokio::test]
async fn large_shrink_requires_allow_shrink() {
    let sandbox = support::start_sandbox(CONFIG).await;
    import_file(&sandbox, generate_csv(100, "old"), &[]).await;
    let output = try_import(&sandbox, generate_csv(79, "new"), &["--replace"]).await;
    assert!(!output.is_success && output.stderr.contains("--allow-shrink"), "{output:?}");
    assert_eq!(count_stored_entries(&sandbox).await, 100);
    import_file(&sandbox, generate_csv(79, "new"), &["--replace", "--allow-shrink"]).await;
    assert_eq!(count_stored_entries(&sandbox).await, 79);
}

#[tokio::test]
async fn killed_replace_keeps_active_generation_and_next_deletes_orphans() {
    let sandbox = support::start_sandbox(CONFIG).await;
    import_file(&sandbox, generate_csv(20, "old"), &[]).await;
    let stall = sandbox.inject_fault(
        FaultRule::for_any_service().with_operation("BatchWriteItem").skip_first(5),
        Fault::Stall,
    );
    let new_file = create_temp_file(generate_csv(200, "new"));
    let mut command = support::build_command(&["import", get_path(&new_file), "--replace"]);
    let mut process = command.envs(sandbox.get_env()).spawn().unwrap();
    let is_partly_written =
        async || stall.hit_count() > 0 && count_stored_entries(&sandbox).await > 20;
    wait_until("some batches are written and the next has stalled", is_partly_written).await;
    process.kill().await.unwrap();
    stall.disable_rule();
    assert!(count_stored_entries(&sandbox).await > 20);
    for index in 0..20 {
        assert_eq!(get_tier(look_up_customer(&sandbox, &format!("C-{index}")).await), "old");
    }

    // Runs in-process, so that the sandbox's clock expires the killed import's lease.
    sandbox.advance_clock(std::time::Duration::from_secs(60)).await;
    let options = switchboard::import::Options {
        file: new_file.path().into(),
        replace: true,
        ..Default::default()
    };
    switchboard::import::import_rows(sandbox.context(), &options).await.unwrap();
    assert_eq!(get_tier(look_up_customer(&sandbox, "C-1").await), "new");
    assert_eq!(count_stored_entries(&sandbox).await, 200);
}

#[tokio::test]
async fn concurrent_replacements_are_serialized() {
    let sandbox = support::start_sandbox(CONFIG).await;
    let delay = Fault::Delay(std::time::Duration::from_secs(600));
    let delayed_write = sandbox.inject_fault(
        FaultRule::for_any_service().with_operation("BatchWriteItem").only_once(),
        delay,
    );
    let second_import = async {
        wait_until("the first is writing", async || delayed_write.hit_count() > 0).await;
        try_import(&sandbox, generate_csv(20, "second"), &["--replace"]).await
    };
    let release_write = async {
        let is_rejected = |call: &sandbox::ServiceCall| {
            call.operation == "UpdateItem" && call.status == Some(400)
        };
        wait_until("the second waits", async || sandbox.get_calls().iter().any(is_rejected)).await;
        sandbox.jump_clock(std::time::Duration::from_secs(600));
    };
    let (_, second_import, ()) = tokio::join!(
        import_file(&sandbox, generate_csv(20, "first"), &["--replace"]),
        second_import,
        release_write
    );
    assert!(
        second_import.is_success && second_import.stderr.contains("Waiting"),
        "{second_import:?}"
    );
    assert_eq!(get_tier(look_up_customer(&sandbox, "C-1").await), "second");
    assert_eq!(count_stored_entries(&sandbox).await, 20);
}

#[tokio::test]
async fn throttling_and_unprocessed_items_lose_nothing() {
    let sandbox = support::start_sandbox(CONFIG).await;
    // The SDK itself makes three attempts.
    let faults = [
        ("Scan", Fault::Throttle, 3),
        ("Scan", Fault::LoseResponse, 1),
        ("BatchWriteItem", Fault::Throttle, 3),
        ("BatchWriteItem", Fault::Unprocessed, 8),
        ("BatchWriteItem", Fault::LoseResponse, 1),
    ];
    let faults = faults.map(|(operation, fault, count)| {
        sandbox.inject_fault(
            FaultRule::for_any_service().with_operation(operation).with_max_hits(count),
            fault,
        )
    });
    import_file(&sandbox, generate_csv(500, "gold"), &[]).await;
    assert!(faults.iter().all(|fault| fault.hit_count() > 0));
    assert_eq!(count_stored_entries(&sandbox).await, 500);
}

#[tokio::test]
async fn dry_run_and_bad_row_write_nothing() {
    let sandbox = support::start_sandbox(CONFIG).await;
    assert!(import_file(&sandbox, CUSTOMERS, &["--dry-run"]).await.contains("Keys: 3."));
    let invalid_csv = format!("{CUSTOMERS}C-4,,,gold,perhaps\n");
    assert!(!try_import(&sandbox, &invalid_csv, &[]).await.is_success);
    assert!(scan_items(&sandbox.context().customers_table).await.is_empty());
    import_file(&sandbox, &invalid_csv, &["--skip-bad"]).await;
    assert_eq!(count_stored_entries(&sandbox).await, 3);
}
