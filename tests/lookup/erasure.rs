//! `switchboard forget`.

use sandbox::{Fault, FaultRule};

use super::{
    phone_columns::{CALLER, assert_caller_tiers},
    *,
};
use crate::support::run_cli;

pub fn create_access_denial() -> Fault {
    let body = json!({"__type": "AccessDeniedException", "message": "not authorized"}).to_string();
    Fault::Response { status: 400, headers: Vec::new(), body }
}

async fn assert_forget_fails(sandbox: &Sandbox, arguments: &[&str], expected: &str) {
    let output = run_cli(sandbox, &[&["forget"], arguments].concat()).await;
    assert!(!output.is_success && output.stderr.contains(expected), "{output:?}");
}

async fn run_forget(sandbox: &Sandbox, arguments: &[&str]) {
    let output = run_cli(sandbox, &[&["forget"], arguments].concat()).await;
    assert!(output.is_success, "{}", output.stderr);
}

#[tokio::test]
async fn forget_erases_every_key_and_imports_exclude_customer() {
    for arguments in [&["007"][..], &["415.555.0111", "--lookup", "caller"]] {
        let sandbox = start_with_customers().await;
        run_forget(&sandbox, arguments).await;
        assert_eq!(count_stored_entries(&sandbox).await, 8 - 3);
        let new_number_csv = CUSTOMERS.replace("(415) 555-0101", "415-555-0199");
        import_file(&sandbox, &new_number_csv, &[]).await;
        import_file(&sandbox, &new_number_csv, &["--lookup", "caller", "--replace"]).await;
        assert_eq!(get_tier(look_up_customer(&sandbox, "007").await), "not found");
        for ani in ["4155550101", "4155550111", "4155550199"] {
            assert_eq!(get_tier(look_up_caller(&sandbox, ani).await), "not found");
        }
        assert!(
            !format!("{:?}", scan_items(&sandbox.context().customers_table).await)
                .contains("platinum")
        );
        assert_eq!(get_tier(look_up_customer(&sandbox, "C-2").await), "gold");

        run_forget(&sandbox, &[arguments, &["--undo"]].concat()).await;
        import_file(&sandbox, CUSTOMERS, &["--lookup", "caller"]).await;
        assert_eq!(get_tier(look_up_caller(&sandbox, "4155550111").await), "platinum");
    }
}

#[tokio::test]
async fn shared_number_is_erased_and_other_customer_is_kept() {
    let sandbox = start_with_customers().await;
    let output = run_cli(&sandbox, &["forget", "6175550150", "--lookup", "caller"]).await;
    assert!(!output.is_success && output.stderr.contains("2 customers share"), "{output:?}");
    run_forget(&sandbox, &["C-2"]).await;
    import_file(&sandbox, CUSTOMERS.replace("silver", "kept"), &["--lookup", "caller"]).await;
    assert_eq!(get_tier(look_up_caller(&sandbox, "3125550103").await), "kept");
    assert_eq!(get_tier(look_up_caller(&sandbox, "6175550150").await), "not found");
}

#[tokio::test]
async fn customers_without_id_are_identified_by_numbers() {
    let sandbox = support::start_sandbox(CONFIG).await;
    let options = ["--lookup", "caller", "--without", "customerId"];
    let rows = CUSTOMERS.replace("Customer ID", "Reference");
    import_file(&sandbox, &rows, &options).await;
    run_forget(&sandbox, &["2125550102", "--lookup", "caller"]).await;
    import_file(
        &sandbox,
        rows.replace("617-555-0150,gold", "617-555-0199,gold").replace("silver", "kept"),
        &options,
    )
    .await;
    for (ani, expected) in
        [("2125550102", "not found"), ("6175550199", "not found"), ("3125550103", "kept")]
    {
        assert_eq!(get_tier(look_up_caller(&sandbox, ani).await), expected, "{ani}");
    }
}

#[tokio::test]
async fn id_is_erased_from_lookups_that_store_it_as_field() {
    let sandbox = support::start_sandbox(&CONFIG.replace("customerId", "account")).await;
    for lookup in ["customer", "caller"] {
        import_file(&sandbox, CUSTOMERS.replace("Customer ID", "Account"), &["--lookup", lookup])
            .await;
    }
    let output = run_cli(&sandbox, &["forget", "7"]).await;
    assert!(!output.is_success && output.stderr.contains("no customer was erased"), "{output:?}");
    run_forget(&sandbox, &["007"]).await;
    assert_eq!(get_tier(look_up_caller(&sandbox, "4155550111").await), "not found");
    assert_eq!(count_stored_entries(&sandbox).await, 8 - 3);
}

#[tokio::test]
async fn lookup_without_id_column_is_reported_as_unreachable() {
    let sandbox = support::start_sandbox(CONFIG).await;
    import_file(&sandbox, CUSTOMERS, &[]).await;
    let csv = CUSTOMERS.replace("Customer ID", "Reference");
    import_file(&sandbox, csv, &["--lookup", "caller", "--without", "customerId"]).await;
    let output = run_cli(&sandbox, &["forget", "007"]).await;
    assert!(
        !output.is_success && output.stderr.contains("to this customerId: caller."),
        "{output:?}"
    );
    assert_eq!(get_tier(look_up_customer(&sandbox, "007").await), "not found");
    run_forget(&sandbox, &["4155550101", "--lookup", "caller", "--allow-unreachable", "customer"])
        .await;
    assert_caller_tiers(&sandbox, &[("4155550111", "not found"), ("2125550102", "gold")]).await;
}

#[tokio::test]
async fn number_links_customer_to_lookup_without_id_column() {
    let config = "[lookup.other]\nkey = 'ani'\nphone_region = 'US'\ntimeout = '20s'";
    let sandbox = support::start_sandbox(&format!("{CONFIG}{config}")).await;
    import_file(&sandbox, CUSTOMERS, &CALLER).await;
    import_file(&sandbox, "Phone,Mobile\n4155550101,4155550177", &["--lookup", "other"]).await;
    run_forget(&sandbox, &["007"]).await;
    let response = build_lookup(&sandbox, json!({"lookup": "other", "ani": "4155550177"}))
        .send_request()
        .await;
    assert_eq!((response.status_code, &response.json["data"]["found"]), (200, &json!(false)));
}

#[tokio::test]
async fn row_with_forgotten_number_is_excluded_whole() {
    let sandbox = start_with_customers().await;
    run_forget(&sandbox, &["4155550101", "--lookup", "caller"]).await;
    let csv = "customerId,Phone,Mobile,tier\nN1,4155550101,4155550188,new\n\
               N2,4155550111 x5,4155550189,new\nN3,4155550189,4155550190,other";
    import_file(&sandbox, csv, &CALLER).await;
    let cases = [("4155550188", "not found"), ("4155550189", "ambiguous"), ("4155550190", "other")];
    assert_caller_tiers(&sandbox, &cases).await;
}

#[tokio::test]
async fn import_and_forget_write_audit_records_without_keys() {
    let sandbox = start_with_customers().await;
    run_forget(&sandbox, &["C-2"]).await;
    sandbox.wait_until_idle().await;
    for (job, outcome, detail) in [
        (
            "import",
            "imported",
            json!({"lookup": "caller", "rows": 3, "badRows": 0, "keys": {
                "added": 5, "updated": 0, "unchanged": 0, "removed": 0, "forgotten": 0, "shared": 0
            }}),
        ),
        (
            "forget",
            "erased",
            json!({
                "lookup": "customer", "erasedKeys": {"caller": 2, "customer": 1}, "unreachable": []
            }),
        ),
    ] {
        let output =
            run_cli(&sandbox, &["audit", "--job", job, "--format", "jsonl", "--limit", "1"]).await;
        let record: Value = serde_json::from_str(&output.stdout).unwrap();
        assert_eq!((&record["outcome"], &record["detail"]), (&json!(outcome), &detail));
    }
}

#[tokio::test]
async fn denied_audit_write_is_a_warning() {
    let sandbox = support::start_sandbox(CONFIG).await;
    sandbox.inject_fault(
        FaultRule::for_any_service().with_operation("PutItem").with_body_text("command#"),
        create_access_denial(),
    );
    let import_output = try_import(&sandbox, CUSTOMERS, &[]).await;
    for output in [import_output, run_cli(&sandbox, &["forget", "007"]).await] {
        assert!(
            output.is_success && output.stderr.contains("audit record was not written"),
            "{output:?}"
        );
    }
    assert_eq!(count_stored_entries(&sandbox).await, 2);
}

#[tokio::test]
async fn number_of_superseded_row_without_id_is_erased() {
    for (row, ani) in [("E1,3125550101,", "3125550101"), (",3125550101,3125550103", "3125550103")] {
        let sandbox = support::start_sandbox(CONFIG).await;
        let header = "customerId,phone,mobile,tier";
        let first_rows = ",3125550101,3125550102,old\n,3125550109,,other";
        import_file(&sandbox, format!("{header}\n{first_rows}"), &CALLER).await;
        import_file(&sandbox, format!("{header}\n{row},new"), &CALLER).await;
        run_forget(&sandbox, &[ani, "--lookup", "caller"]).await;
        assert_caller_tiers(&sandbox, &[("3125550102", "not found"), ("3125550109", "other")])
            .await;
        assert_eq!(count_stored_entries(&sandbox).await, 1);
    }
}

#[tokio::test]
async fn repeated_forget_leaves_tombstones_unchanged() {
    let sandbox = start_with_customers().await;
    run_forget(&sandbox, &["2125550102", "--lookup", "caller"]).await;
    run_forget(&sandbox, &["4155550101", "--lookup", "caller"]).await;
    for ani in ["6175550150", "4155550111"] {
        assert_forget_fails(&sandbox, &[ani, "--lookup", "caller"], "already forgotten").await;
    }
    run_forget(&sandbox, &["4155550101", "--lookup", "caller", "--undo"]).await;
    import_file(&sandbox, CUSTOMERS, &CALLER).await;
    let cases = [("3125550103", "silver"), ("4155550111", "platinum"), ("2125550102", "not found")];
    assert_caller_tiers(&sandbox, &cases).await;
}

#[tokio::test]
async fn id_of_rows_that_differ_is_reported_and_requires_all() {
    let sandbox = support::start_sandbox(CONFIG).await;
    let csv = "customerId,phone,tier\nGUEST,4155550101,a\nGUEST,4155550102,b";
    assert!(import_file(&sandbox, csv, &CALLER).await.contains("each read as one customer: 1."));
    assert_forget_fails(&sandbox, &["4155550101", "--lookup", "caller"], "add --all").await;
    assert_eq!(count_stored_entries(&sandbox).await, 2);
    run_forget(&sandbox, &["4155550101", "--lookup", "caller", "--all"]).await;
    assert_eq!(count_stored_entries(&sandbox).await, 0);
}

#[tokio::test]
async fn data_of_interrupted_first_import_is_erased() {
    let sandbox = support::start_sandbox(CONFIG).await;
    let pointer_write = FaultRule::for_any_service().with_operation("PutItem").only_once();
    sandbox.inject_fault(pointer_write, create_access_denial());
    assert!(!try_import(&sandbox, CUSTOMERS, &CALLER).await.is_success);
    run_forget(&sandbox, &["4155550101", "--lookup", "caller"]).await;
    assert_eq!(count_stored_entries(&sandbox).await, 5 - 2);
}

#[tokio::test]
async fn phone_lookup_without_ids_or_matching_number_is_unreachable() {
    let config = "[lookup.other]\nkey = 'ani'\nphone_region = 'US'\ntimeout = '20s'";
    let sandbox = support::start_sandbox(&format!("{CONFIG}{config}")).await;
    import_file(&sandbox, CUSTOMERS, &CALLER).await;
    import_file(&sandbox, "Phone\n4155550177", &["--lookup", "other"]).await;
    assert_forget_fails(&sandbox, &["4155550101", "--lookup", "caller"], "this ani: other.").await;
}

#[tokio::test]
async fn superseded_row_that_no_number_links_makes_lookup_unreachable() {
    let sandbox = support::start_sandbox(CONFIG).await;
    let header = "customerId,phone,mobile,tier";
    let rows = ",3125550101,3125550102,old\n,3125550107,3125550108,x\nC2,3125550108,3125550109,x";
    import_file(&sandbox, format!("{header}\n{rows}"), &CALLER).await;
    run_forget(&sandbox, &["3125550109", "--lookup", "caller"]).await;
    import_file(&sandbox, format!("{header}\nC3,3125550110,,x"), &CALLER).await;
    run_forget(&sandbox, &["3125550110", "--lookup", "caller"]).await;
    for ani in ["3125550101", "3125550103"] {
        import_file(&sandbox, format!("{header}\nE1,{ani},,new"), &CALLER).await;
    }
    assert_forget_fails(&sandbox, &["3125550103", "--lookup", "caller"], "this ani: caller.").await;
}
