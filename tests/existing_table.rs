//! Lookups in an existing, user-managed DynamoDB table.

use aws_sdk_dynamodb::types::{
    AttributeDefinition, AttributeValue, BillingMode, GlobalSecondaryIndex, KeySchemaElement,
    KeyType, Projection, ProjectionType, ScalarAttributeType,
};
use sandbox::Sandbox;
use serde_json::{Value, json};

use crate::support;

const LONG_NUMBER: &str = "12345678901234567890123456789012345678";

/// Starts with one item for each of `ids`. The index `ids` projects `total` and `plans`.
async fn start_with_table(settings: &str, ids: &[&str]) -> Sandbox {
    let config = format!(
        "[lookup.account]\nkey = 'id'\ntable = 'crm'\nkey_type = 'number'\ntimeout = '20s'\n{settings}"
    );
    let sandbox = support::create_sandbox_builder(&config)
        .with_parameter("LookupTableName", "crm")
        .start_sandbox()
        .await
        .unwrap();
    let client = &sandbox.context().aws.dynamodb;
    let key =
        KeySchemaElement::builder().attribute_name("id").key_type(KeyType::Hash).build().unwrap();
    let attribute =
        AttributeDefinition::builder().attribute_name("id").attribute_type(ScalarAttributeType::N);
    let projection = (Projection::builder().projection_type(ProjectionType::Include))
        .non_key_attributes("total")
        .non_key_attributes("plans");
    let index = GlobalSecondaryIndex::builder().index_name("ids").key_schema(key.clone());
    let create_table = (client.create_table().table_name("crm").key_schema(key))
        .billing_mode(BillingMode::PayPerRequest)
        .attribute_definitions(attribute.build().unwrap())
        .global_secondary_indexes(index.projection(projection.build()).build().unwrap());
    create_table.send().await.unwrap();

    let plans = json!([{"rank": 1, "name": "basic"}, {"rank": 10, "name": "gold"}]);
    for id in ids {
        let put_item = (client.put_item().table_name("crm"))
            .item("id", AttributeValue::N(id.to_string()))
            .item("total", AttributeValue::N(LONG_NUMBER.into()))
            .item("balance", AttributeValue::N("12.5".into()))
            .item("plans", serde_dynamo::to_attribute_value(&plans).unwrap());
        put_item.send().await.unwrap();
    }
    sandbox
}

async fn send_lookup(sandbox: &Sandbox, id: &str) -> Value {
    support::build_post(sandbox, ::lookup::PATH, json!({"id": id})).send_request().await.json
}

#[tokio::test]
async fn numbers_keep_their_digits_and_compare_in_filters() {
    let settings = "fields.total = { type = 'string' }\nfields.balance = { type = 'number' }
                    fields.plan = { type = 'string', path = '$.plans[?@.rank > 2].name' }";
    let sandbox = start_with_table(settings, &["1"]).await;
    let data = send_lookup(&sandbox, "1").await["data"].take();
    assert_eq!(
        json!([data["total"], data["balance"], data["plan"]]),
        json!([LONG_NUMBER, 12.5, "gold"])
    );
}

#[tokio::test]
async fn numeric_key_matches_only_its_own_digits() {
    let sandbox = start_with_table("", &[LONG_NUMBER, "-7", "10.1"]).await;
    for (id, expected) in [
        (LONG_NUMBER, true),
        (&LONG_NUMBER.replace("678", "679"), false),
        ("-7", true),
        ("10.1", true),
        ("10.10", false),
        ("1.01e1", false),
    ] {
        let response = send_lookup(&sandbox, id).await;
        assert_eq!(
            json!([response["status"], response["data"]["found"]]),
            json!(["success", expected]),
            "{id}"
        );
    }
}

#[tokio::test]
async fn attribute_that_the_index_does_not_project_is_an_error() {
    let index_settings = "index = 'ids'\nfields.total = { type = 'string' }
                     fields.plan = { type = 'string', path = \"$['plans'][1].name\" }";
    let data =
        send_lookup(&start_with_table(index_settings, &["1"]).await, "1").await["data"].take();
    assert_eq!(json!([data["total"], data["plan"]]), json!([LONG_NUMBER, "gold"]));

    for (source, expected) in [
        ("column = 'balance'", "[balance]"),
        ("path = '$.balance'", "[balance]"),
        ("path = '$..balance'", "projection type"),
    ] {
        let settings = format!("{index_settings}\nfields.due = {{ type = 'number', {source} }}");
        let response = send_lookup(&start_with_table(&settings, &["1"]).await, "1").await;
        assert_eq!(response["error"]["code"], "source_failed", "{response}");
        assert!(response["error"]["message"].as_str().unwrap().contains(expected), "{response}");
    }
}
