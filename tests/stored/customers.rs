//! Imported customers, generation pointers, import locks and erasures.

use super::*;
use crate::support::CommandOutput;

pub const CUSTOMERS_CSV: &str = include_str!("../fixtures/stored/customers.csv");
const CUSTOMERS_WITHOUT_ID_CSV: &str = include_str!("../fixtures/stored/customers_without_id.csv");

pub async fn run_import(sandbox: &Sandbox, csv: &str, options: &[&str]) -> CommandOutput {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, csv).unwrap();
    support::run_cli(sandbox, &[&["import", file.path().to_str().unwrap()], options].concat()).await
}

async fn import_csv(sandbox: &Sandbox, csv: &str, options: &[&str]) {
    let output = run_import(sandbox, csv, options).await;
    assert!(output.is_success, "{}", output.stderr);
}

/// Each case is a lookup, a key, and the expected tier, `ambiguous` or `not found`.
async fn assert_tiers(sandbox: &Sandbox, cases: &[(&str, &str, &str)]) {
    for &(lookup, key, expected) in cases {
        let key_field = if lookup == "customer" { "customerId" } else { "ani" };
        let response = send_lookup(sandbox, json!({"lookup": lookup, key_field: key})).await;
        let data = match expected {
            "ambiguous" => json!({"found": false, "ambiguous": true, "tier": "standard"}),
            "not found" => json!({"found": false, "ambiguous": false, "tier": "standard"}),
            tier => json!({"found": true, "tier": tier}),
        };
        let actual = json!({key: response.json});
        assert_json_includes(&actual, &json!({key: {"status": "success", "data": data}}));
    }
}

#[tokio::test]
async fn imported_customers_are_found_with_typed_fields() {
    let sandbox = Scenario::from_fixtures("customers/imported").start_sandbox().await;
    for (customer_id, expected) in [
        ("007", json!({"tier": "platinum", "balance": 1234.56, "orders": 12, "owes": true})),
        ("C-2", json!({"tier": "gold", "balance": -0.5, "orders": 3, "owes": false})),
        // Empty cells.
        ("C-3", json!({"tier": "silver", "balance": 0, "orders": 0, "owes": false})),
        ("1001", json!({"tier": "Größe", "balance": 10, "orders": 1, "owes": false})),
    ] {
        let response = send_lookup(&sandbox, json!({"customerId": customer_id})).await;
        assert_json_includes(&response.json, &json!({"status": "success", "data": expected}));
    }
    let cases = [
        ("customer", "7", "not found"),
        ("caller", "+14155550101", "platinum"),
        ("caller", "4155550111", "platinum"),
        ("caller", "6175550150", "ambiguous"),
        ("anonymous", "+13055550122", "platinum"),
        ("anonymous", "7025550160", "ambiguous"),
        ("anonymous", "4155550101", "not found"),
    ];
    assert_tiers(&sandbox, &cases).await;
}

#[tokio::test]
async fn german_mexican_and_british_numbers_find_same_customers() {
    let scenario = Scenario::from_fixtures("customers/imported");
    let sandbox = scenario.start_sandbox().await;
    let exchanges = scenario.observations.as_array().unwrap();
    assert!(exchanges.len() > 20);
    for exchange in exchanges {
        let [lookup, ani] = ["lookup", "ani"].map(|field| &exchange["body"]["data"][field]);
        let tier = parse_json_text(&exchange["response"])["data"]["tier"].take();
        let [lookup, ani, tier] = [lookup, ani, &tier].map(|value| value.as_str().unwrap());
        assert_tiers(&sandbox, &[(lookup, ani, tier)]).await;
    }
}

#[tokio::test]
async fn import_adds_to_stored_generation_and_replace_switches_from_it() {
    let sandbox = Scenario::from_fixtures("customers/imported").start_sandbox().await;
    let csv = "Customer ID,Tier,Balance,Orders,Owes\nC-9,bronze,1,1,no\n";
    import_csv(&sandbox, csv, &[]).await;
    assert_tiers(&sandbox, &[("customer", "C-9", "bronze"), ("customer", "C-2", "gold")]).await;
    import_csv(&sandbox, csv, &["--replace", "--allow-shrink"]).await;
    let cases = [
        ("customer", "C-9", "bronze"),
        ("customer", "C-2", "not found"),
        ("caller", "2125550102", "gold"),
    ];
    assert_tiers(&sandbox, &cases).await;
}

#[tokio::test]
async fn forget_erases_stored_customer_under_every_key() {
    let sandbox = Scenario::from_fixtures("customers/imported").start_sandbox().await;
    // Each command reports the lookups with no id linked to its key, and erases from the others.
    for arguments in [&["forget", "007"][..], &["forget", "3055550121", "--lookup", "anonymous"]] {
        let output = support::run_cli(&sandbox, arguments).await;
        assert!(!output.is_success && output.stderr.contains("could not reach"), "{output:?}");
    }
    let cases = [
        ("customer", "007", "not found"),
        ("caller", "4155550101", "not found"),
        ("caller", "4155550111", "not found"),
        ("anonymous", "3055550122", "not found"),
        ("caller", "2125550102", "gold"),
    ];
    assert_tiers(&sandbox, &cases).await;
}

#[tokio::test]
async fn stored_erasures_hold_across_imports_until_undone() {
    let sandbox = Scenario::from_fixtures("customers/erased").start_sandbox().await;
    let cases = [
        ("customer", "007", "not found"),
        ("customer", "C-2", "not found"),
        ("customer", "C-3", "silver"),
        ("caller", "4155550101", "not found"),
        ("caller", "2125550102", "not found"),
        // A new number of an erased customer, and a number that an erased customer shared with C-3.
        ("caller", "2125550199", "not found"),
        ("caller", "6175550150", "not found"),
        ("caller", "3125550103", "silver"),
        ("anonymous", "7025550123", "not found"),
        ("anonymous", "7025550160", "not found"),
        ("anonymous", "8085550124", "silver"),
    ];
    assert_tiers(&sandbox, &cases).await;
    let csv = CUSTOMERS_CSV.replace("212-555-0102", "212-555-0199");
    import_csv(&sandbox, &csv, &[]).await;
    import_csv(&sandbox, &csv, &["--lookup", "caller", "--replace"]).await;
    import_csv(&sandbox, CUSTOMERS_WITHOUT_ID_CSV, &["--lookup", "anonymous"]).await;
    assert_tiers(&sandbox, &cases).await;

    run_command(&sandbox, &["forget", "C-2", "--undo"]).await;
    import_csv(&sandbox, CUSTOMERS_CSV, &[]).await;
    assert_tiers(&sandbox, &[("customer", "C-2", "gold"), ("customer", "007", "not found")]).await;
}

#[tokio::test]
async fn import_takes_over_expired_lock_of_crashed_import() {
    let sandbox = Scenario::from_fixtures("customers/import_crashed").start_sandbox().await;
    import_csv(&sandbox, CUSTOMERS_CSV, &[]).await;
    assert_tiers(&sandbox, &[("customer", "007", "platinum")]).await;
}

#[tokio::test]
async fn field_added_since_stored_import_is_blank() {
    let sandbox = Scenario::from_fixtures("customers/imported").start_sandbox().await;
    let config = sandbox.context().config.text();
    sandbox
        .deploy_config(&format!("{config}\n[lookup.customer.fields.added]\ntype = 'integer'"))
        .unwrap();
    let response = send_lookup(&sandbox, json!({"customerId": "007"})).await;
    let expected = json!({"status": "success", "data": {"tier": "platinum", "added": 0}});
    assert_json_includes(&response.json, &expected);
}

#[tokio::test]
async fn import_removes_stored_numbers_and_keeps_stored_values() {
    let sandbox = Scenario::from_fixtures("customers/imported").start_sandbox().await;
    let options = ["--lookup", "caller", "--without", "tier"];
    import_csv(&sandbox, "Customer ID,Mobile\n007,415-555-0199\n", &options).await;
    let cases = [
        ("caller", "4155550199", "platinum"),
        ("caller", "4155550101", "not found"),
        ("caller", "4155550111", "not found"),
        ("caller", "2125550102", "gold"),
    ];
    assert_tiers(&sandbox, &cases).await;
}
