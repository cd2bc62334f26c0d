//! Queued, undelivered and superseded webhooks.

use sandbox::{Fault, FaultRule, ReceivedWebhook, Service};

use super::*;

pub fn assert_signed_with(webhook: &ReceivedWebhook, key: &str) {
    let get_header = |name: &str| webhook.headers[name].to_str().unwrap();
    let timestamp = get_header("webhook-timestamp").parse().unwrap();
    let signer = standardwebhooks::Webhook::new(key).unwrap();
    let expected = signer.sign(get_header("webhook-id"), timestamp, webhook.body.as_bytes());
    let expected = expected.unwrap();
    assert!(get_header("webhook-signature").split(' ').any(|signature| signature == expected));
}

async fn assert_delivered_once(sandbox: &Sandbox, delivery: &Value) -> ReceivedWebhook {
    sandbox.run_for(Duration::from_secs(120)).await;
    let [webhook] = sandbox.take_webhooks().try_into().unwrap();
    assert_eq!(webhook.name, delivery["webhook"]);
    assert_eq!(webhook.headers["webhook-id"], delivery["id"].as_str().unwrap());
    assert_eq!(webhook.body, delivery["event"]["body"].to_string());
    assert_signed_with(&webhook, crate::notify::SIGNING_KEY);
    webhook
}

#[tokio::test]
async fn queued_webhook_is_delivered_once_when_due() {
    for name in ["webhooks/pending", "webhooks/retry"] {
        let scenario = Scenario::from_fixtures(name);
        let delivery = parse_json_text(&scenario.get_values("webhook_delivery.v1")[0]["body"]);
        let webhook = assert_delivered_once(&scenario.start_sandbox().await, &delivery).await;
        let due_at: jiff::Timestamp = delivery["due"].as_str().unwrap().parse().unwrap();
        assert!(webhook.received_at + Duration::from_secs(1) >= due_at, "{name}");
    }
}

#[tokio::test]
async fn retry_continues_stored_attempt_count() {
    let scenario = Scenario::from_fixtures("webhooks/retry");
    let sandbox = scenario.start_sandbox().await;
    sandbox.inject_fault(FaultRule::for_service(Service::WebhookReceiver), Fault::Status(410));
    sandbox.run_for(Duration::from_secs(120)).await;
    let listing = run_command(&sandbox, &["webhooks", "list"]).await;
    let columns: Vec<_> = listing.lines().last().unwrap().split_whitespace().collect();
    assert!(columns.ends_with(&["3", "HTTP", "410"]), "{listing}");
}

#[tokio::test]
async fn undelivered_webhook_is_listed_and_replayed_under_its_id() {
    let scenario = Scenario::from_fixtures("webhooks/undelivered");
    let sandbox = scenario.start_sandbox().await;
    let item = scenario.get_values("undelivered_webhook.v1")[0];
    let delivery = parse_json_text(&item["delivery"]["S"]);
    let webhook_id = delivery["id"].as_str().unwrap();
    let listing = run_command(&sandbox, &["webhooks", "list"]).await;
    assert!(listing.contains(webhook_id) && listing.contains("HTTP 410"), "{listing}");

    run_command(&sandbox, &["webhooks", "replay"]).await;
    assert_delivered_once(&sandbox, &delivery).await;
    assert!(!run_command(&sandbox, &["webhooks", "list"]).await.contains(webhook_id));
}

#[tokio::test]
async fn superseded_snapshot_event_is_skipped() {
    let scenario = Scenario::from_fixtures("webhooks/superseded");
    let [_, newer] = scenario.get_values("webhook_delivery.v1").try_into().unwrap();
    assert_delivered_once(&scenario.start_sandbox().await, &parse_json_text(&newer["body"])).await;
}
