//! Phone numbers as keys, through the import command and the lookup handler.

use sandbox::Sandbox;
use serde_json::json;
use sources::imported::{build_pointer_key, build_sort_key, hash_identifier};

use crate::support;

async fn start_with_region(region: &str) -> Sandbox {
    let config = format!(
        "[lookup.caller]\nkey = 'ani'\nphone_region = '{region}'\ntimeout = '20s'
         fields.customerId = {{ type = 'string' }}"
    );
    support::start_sandbox(&config).await
}

/// Imports one customer with the number `cell`.
async fn start_with_customer(region: &str, cell: &str) -> Sandbox {
    let sandbox = start_with_region(region).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("customerId,phone\nC-1,{cell}\n")).unwrap();
    let output = support::run_cli(&sandbox, &["import", file.path().to_str().unwrap()]).await;
    assert!(output.is_success, "{}", output.stderr);
    sandbox
}

/// Stores an entry of the format `version`, whose field `customerId` is `value`.
async fn put_entry(sandbox: &Sandbox, version: u32, number: &str, customer_id: &str, value: &str) {
    let (hash, sort_key) = (hash_identifier("phone", number), build_sort_key("caller", 0));
    let customer = hash_identifier("customerid", customer_id);
    let fields = json!({"customerId": value}).to_string();
    for (key, item) in [
        (build_pointer_key("caller"), json!({"v": 1, "kind": "phone", "live": 0})),
        (
            (&*hash, &*sort_key).into(),
            json!({"v": version, "customers": [customer], "fields": fields}),
        ),
    ] {
        let request = sandbox.context().customers_table.put_item(key, &item);
        request.try_apply(support::create_test_deadline()).await.unwrap();
    }
}

async fn is_found(sandbox: &Sandbox, ani: &str) -> bool {
    let response =
        support::build_post(sandbox, ::lookup::PATH, json!({"ani": ani})).send_request().await;
    assert_eq!(response.get_outcome(), (200, ""), "{response:?}");
    response.json["data"]["customerId"] == "C-1"
}

#[tokio::test]
async fn country_code_without_plus_is_not_doubled() {
    for cell in ["491712345678", "0171 2345678"] {
        let sandbox = start_with_customer("DE", cell).await;
        for ani in ["+491712345678", "491712345678", "01712345678", "00491712345678"] {
            assert!(is_found(&sandbox, ani).await, "{ani} for {cell}");
        }
        assert!(!is_found(&sandbox, "+49491712345678").await, "{cell}");
    }
}

#[tokio::test]
async fn version_1_key_with_doubled_country_code_is_found() {
    for (stored_key, matching_numbers, other_number) in [
        // Imported from `4921123456`. With a `+` prefix, those digits are a different number.
        ("+494921123456", ["4921123456", "04921123456", "+494921123456"], "+4921123456"),
        ("+49491712345678", ["491712345678", "+491712345678", "01712345678"], "+491712345679"),
    ] {
        let sandbox = start_with_region("DE").await;
        put_entry(&sandbox, 1, stored_key, "C-1", "C-1").await;
        for ani in matching_numbers {
            assert!(is_found(&sandbox, ani).await, "{ani} for {stored_key}");
        }
        assert!(!is_found(&sandbox, other_number).await, "{other_number} for {stored_key}");
    }
}

#[tokio::test]
async fn newer_entry_under_another_spelling_supersedes_only_the_same_customer() {
    let sandbox = start_with_region("AR").await;
    put_entry(&sandbox, 2, "+541123456789", "C-1", "C-1").await;
    put_entry(&sandbox, 1, "+5491123456789", "C-1", "outdated").await;
    assert!(is_found(&sandbox, "+5491123456789").await);

    put_entry(&sandbox, 1, "+5491123456789", "C-2", "C-2").await;
    let request = support::build_post(&sandbox, ::lookup::PATH, json!({"ani": "+5491123456789"}));
    assert_eq!(request.send_request().await.json["data"]["ambiguous"], true);
}

#[tokio::test]
async fn leading_space_does_not_make_a_national_number_foreign() {
    let sandbox = start_with_customer("US", "646-333-4444").await;
    assert!(is_found(&sandbox, " 6463334444").await);
    assert!(!is_found(&sandbox, "+6463334444").await);
}

#[tokio::test]
async fn mexican_mobile_is_found_with_and_without_its_prefix() {
    for cell in ["55 1234 5678", "+52 1 55 1234 5678", "044 55 1234 5678"] {
        let sandbox = start_with_customer("MX", cell).await;
        for ani in ["+5215512345678", "5215512345678", "+525512345678", "5512345678"] {
            assert!(is_found(&sandbox, ani).await, "{ani} for {cell}");
        }
        assert!(!is_found(&sandbox, "15512345678").await, "{cell}");
    }
}

#[tokio::test]
async fn caller_id_is_found_in_sip_and_tel_forms() {
    let sandbox = start_with_customer("US", "415-555-0101").await;
    for ani in [
        "tel:+14155550101;verstat=TN-Validation-Passed",
        "+14155550101;verstat=TN-Validation-Passed",
        "tel:555-0101;phone-context=+1-415",
        "sip:%2B14155550101@192.0.2.1:5060;user=phone",
        "\"Room 12\" <sip:+14155550101;verstat=TN-Validation-Failed@192.0.2.1>;tag=7",
        "+1\u{202f}415\u{202f}555\u{202f}0101",
    ] {
        assert!(is_found(&sandbox, ani).await, "{ani}");
    }
    for ani in
        ["\"4155550101\" <sip:anonymous@anonymous.invalid>", "sip:+12125550199;rn=+14155550101@h"]
    {
        assert!(!is_found(&sandbox, ani).await, "{ani}");
    }
}
