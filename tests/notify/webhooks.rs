use std::time::Duration;

use axum::{Router, routing::post};
use sandbox::{Fault, FaultRule, ReceivedWebhook, Sandbox, Service, ServiceCall};
use standardwebhooks::Webhook;

use super::{
    SIGNING_KEY, build_record_with_event, create_webhook_sandbox_builder, relay_records,
    write_to_outbox,
};
use crate::support::{run_cli, wait_until};

const MINUTE: Duration = Duration::from_secs(60);

fn has_valid_signature(webhook: &ReceivedWebhook, key: &str) -> bool {
    Webhook::new(key.trim()).unwrap().verify(webhook.body.as_bytes(), &webhook.headers).is_ok()
}

fn create_receiver_rule(name: &str) -> FaultRule {
    FaultRule::for_service(Service::WebhookReceiver).with_resource(name)
}

fn get_delivery_attempts(sandbox: &Sandbox, name: &str) -> Vec<ServiceCall> {
    let calls = sandbox.get_calls().into_iter();
    calls
        .filter(|call| call.service == Service::WebhookReceiver && call.has_resource(name))
        .collect()
}

async fn publish_event(sandbox: &Sandbox, event_type: &str, index: usize) {
    write_to_outbox(sandbox, &build_record_with_event(sandbox, event_type, index)).await;
    sandbox.wait_until_idle().await;
}

#[tokio::test]
async fn delivery_has_valid_signature_and_event_and_configured_headers() {
    let extra_settings = "headers.X-Team = 'care'\nsecret_headers.Authorization = 'bearer'";
    let builder = create_webhook_sandbox_builder(&[("a", extra_settings), ("b", "")])
        .with_secret("bearer", "Bearer t0ken\n");
    let sandbox = builder.start_sandbox().await.unwrap();
    let mut record = build_record_with_event(&sandbox, "stats.aggregated", 1);
    record.events[0].headers.insert("X-Aggregation-Trigger".into(), "AUTO_UPDATE".into());
    write_to_outbox(&sandbox, &record).await;
    publish_event(&sandbox, "message.sent", 2).await;

    let [webhook_a, webhook_b] =
        ["a", "b"].map(|name| <[_; 1]>::try_from(sandbox.get_webhooks(name)).unwrap()[0].clone());
    assert!(
        has_valid_signature(&webhook_a, SIGNING_KEY)
            && has_valid_signature(&webhook_b, SIGNING_KEY)
    );
    assert_eq!(webhook_a.parse_json(), record.events[0].body);
    assert_eq!(webhook_a.headers["content-type"], "application/json");
    assert_eq!(webhook_a.headers["x-aggregation-trigger"], "AUTO_UPDATE");
    assert_eq!(webhook_a.headers["x-team"], "care");
    assert_eq!(webhook_a.headers["authorization"], "Bearer t0ken");
    assert!(!webhook_b.headers.contains_key("authorization"));
    assert_ne!(webhook_a.headers["webhook-id"], webhook_b.headers["webhook-id"]);
}

#[tokio::test]
async fn both_keys_verify_during_rotation_and_only_new_key_afterwards() {
    let sandbox = create_webhook_sandbox_builder(&[("a", "")]).start_sandbox().await.unwrap();
    let new_key = run_cli(&sandbox, &["secrets", "generate", "signing"]).await.stdout;
    publish_event(&sandbox, "message.dropped", 1).await;
    assert!(
        run_cli(&sandbox, &["secrets", "generate", "signing"]).await.stderr.contains("two keys")
    );
    assert!(run_cli(&sandbox, &["secrets", "retire", "signing"]).await.is_success);
    assert!(!run_cli(&sandbox, &["secrets", "retire", "signing"]).await.is_success);
    sandbox.advance_clock(MINUTE).await;
    publish_event(&sandbox, "message.dropped", 2).await;

    let webhooks = sandbox.get_webhooks("a");
    let verification_results: Vec<_> = webhooks
        .iter()
        .map(|webhook| {
            [has_valid_signature(webhook, SIGNING_KEY), has_valid_signature(webhook, &new_key)]
        })
        .collect();
    assert_eq!(verification_results, [[true, true], [false, true]]);
}

#[tokio::test]
async fn failed_delivery_is_retried_for_a_day_then_dead_lettered_and_replayed_with_same_id() {
    let sandbox = create_webhook_sandbox_builder(&[("a", "")]).start_sandbox().await.unwrap();
    let outage = sandbox.inject_fault(create_receiver_rule("a"), Fault::Status(500));
    publish_event(&sandbox, "message.dropped", 1).await;
    sandbox.run_for(Duration::from_hours(27)).await;

    let attempts = get_delivery_attempts(&sandbox, "a");
    let get_elapsed_seconds =
        |call: &ServiceCall| call.arrived_at.duration_since(attempts[0].arrived_at).as_secs();
    assert!(
        (4..30).contains(&get_elapsed_seconds(&attempts[1])),
        "{}",
        get_elapsed_seconds(&attempts[1])
    );
    assert!((24 * 3600 - 60..26 * 3600).contains(&get_elapsed_seconds(attempts.last().unwrap())));
    let id = attempts[0].headers["webhook-id"].to_str().unwrap();
    assert!(
        attempts
            .iter()
            .all(|call| call.headers["webhook-id"] == id && call.body == attempts[0].body)
    );
    let listing = run_cli(&sandbox, &["webhooks", "list"]).await.stdout;
    assert!(listing.contains(id) && listing.contains("HTTP 500"), "{listing}");

    outage.disable_rule();
    let unmatched_replay = run_cli(&sandbox, &["webhooks", "replay", "--webhook", "b"]).await;
    assert!(
        !unmatched_replay.is_success
            && unmatched_replay.stderr.contains("no undelivered webhook matches"),
        "{unmatched_replay:?}"
    );
    assert_eq!(run_cli(&sandbox, &["webhooks", "replay"]).await.stdout, "Queued 1 again.\n");
    sandbox.wait_until_idle().await;
    let webhook = &sandbox.get_webhooks("a")[0];
    assert_eq!(
        (webhook.headers["webhook-id"].to_str().unwrap(), &*webhook.body),
        (id, &*attempts[0].body)
    );
    assert!(!run_cli(&sandbox, &["webhooks", "list"]).await.stdout.contains(id));
}

#[tokio::test]
async fn only_2xx_succeeds_and_retry_after_and_410_are_honoured() {
    let names = ["moved", "busy", "gone", "large_body"].map(|name| (name, ""));
    let large_body = Router::new().route("/hooks/large_body", post(async || "x".repeat(3 << 20)));
    let sandbox = create_webhook_sandbox_builder(&names)
        .with_routes(large_body)
        .start_sandbox()
        .await
        .unwrap();
    let build_response_fault = |status, header, value: &str| Fault::Response {
        status,
        headers: vec![(header, value.to_owned())],
        body: String::new(),
    };
    sandbox.inject_fault(
        create_receiver_rule("moved").only_once(),
        build_response_fault(307, "location", "/hooks/elsewhere"),
    );
    sandbox.inject_fault(
        create_receiver_rule("busy").only_once(),
        build_response_fault(429, "retry-after", "2000"),
    );
    sandbox.inject_fault(create_receiver_rule("gone"), Fault::Status(410));
    publish_event(&sandbox, "message.dropped", 1).await;
    sandbox.run_for(MINUTE * 60).await;

    let counts = ["moved", "elsewhere", "busy", "gone", "large_body"]
        .map(|name| get_delivery_attempts(&sandbox, name).len());
    assert_eq!(counts, [2, 0, 2, 1, 1]);
    let throttled_attempts = get_delivery_attempts(&sandbox, "busy");
    assert!(
        throttled_attempts[1].arrived_at.duration_since(throttled_attempts[0].arrived_at).as_secs()
            >= 1999
    );
    assert!(run_cli(&sandbox, &["webhooks", "list"]).await.stdout.contains("HTTP 410"));
}

#[tokio::test]
async fn unresponsive_receiver_does_not_delay_other_receivers() {
    let sandbox = create_webhook_sandbox_builder(&[("dead", "timeout = '20s'"), ("live", "")])
        .start_sandbox()
        .await
        .unwrap();
    sandbox.inject_fault(create_receiver_rule("dead"), Fault::Stall);
    let records: Vec<_> =
        (0..5).map(|index| build_record_with_event(&sandbox, "message.dropped", index)).collect();
    assert!(relay_records(&sandbox, &records).await);
    wait_until("the live receiver has 5 webhooks", async || {
        sandbox.get_webhooks("live").len() == 5
    })
    .await;
    assert!(
        !sandbox.get_logs().iter().any(|line| line.contains("webhook failed")),
        "delivery waited for the timeout"
    );
}

#[tokio::test]
async fn open_circuit_defers_backlog_until_receiver_recovers() {
    let sandbox = create_webhook_sandbox_builder(&[("dead", "timeout = '1s'")])
        .with_max_instances(1)
        .start_sandbox()
        .await
        .unwrap();
    let outage = sandbox.inject_fault(create_receiver_rule("dead"), Fault::Stall);
    let records: Vec<_> =
        (0..40).map(|index| build_record_with_event(&sandbox, "message.dropped", index)).collect();
    assert!(relay_records(&sandbox, &records).await);
    sandbox.wait_until_idle().await;
    assert!(
        outage.hit_count() <= 20,
        "{} requests were sent to the stalled receiver",
        outage.hit_count()
    );

    outage.disable_rule();
    sandbox.run_for(MINUTE * 10).await;
    let mut delivered_indexes: Vec<_> = sandbox
        .get_webhooks("dead")
        .iter()
        .map(|webhook| webhook.parse_json()["n"].as_u64())
        .collect();
    delivered_indexes.sort_unstable();
    delivered_indexes.dedup();
    assert_eq!(delivered_indexes.len(), 40);
}

#[tokio::test]
async fn latest_only_skips_superseded_snapshots_and_no_other_event() {
    let sandbox = create_webhook_sandbox_builder(&[("board", "latest_only = true"), ("all", "")])
        .start_sandbox()
        .await
        .unwrap();
    let outage =
        sandbox.inject_fault(FaultRule::for_service(Service::WebhookReceiver), Fault::Status(503));
    publish_event(&sandbox, "message.dropped", 0).await;
    for index in 1..=3 {
        publish_event(&sandbox, "stats.aggregated", index).await;
    }
    outage.disable_rule();
    sandbox.run_for(MINUTE * 5).await;

    let get_delivered_indexes = |name| {
        let webhooks = sandbox.get_webhooks(name);
        let mut events: Vec<_> =
            webhooks.iter().filter_map(|webhook| webhook.parse_json()["n"].as_u64()).collect();
        events.sort_unstable();
        events
    };
    assert_eq!(
        (get_delivered_indexes("board"), get_delivered_indexes("all")),
        (vec![0, 3], vec![0, 1, 2, 3])
    );
}

#[tokio::test]
async fn delivery_with_malformed_signing_key_is_retried_and_never_sent_unsigned() {
    let sandbox = create_webhook_sandbox_builder(&[("a", "")])
        .with_secret("signing", "not a key!")
        .start_sandbox()
        .await
        .unwrap();
    publish_event(&sandbox, "message.dropped", 1).await;
    assert!(get_delivery_attempts(&sandbox, "a").is_empty());
    assert!(!sandbox.get_logs().concat().contains("not a key!"));

    sandbox
        .context()
        .secrets
        .put_secret("signing", SIGNING_KEY, crate::support::create_test_deadline())
        .await
        .unwrap();
    sandbox.run_for(MINUTE * 4).await;
    assert!(has_valid_signature(&sandbox.get_webhooks("a")[0], SIGNING_KEY));
}

#[tokio::test]
async fn sample_events_are_delivered() {
    let sandbox =
        create_webhook_sandbox_builder(&[("antispam", "")]).start_sandbox().await.unwrap();
    sandbox.invoke_function("relay", include_str!("../../events/relay.json")).await.unwrap();
    sandbox.invoke_function("deliver", include_str!("../../events/deliver.json")).await.unwrap();
    sandbox.wait_until_idle().await;
    assert_eq!(sandbox.get_webhooks("antispam").len(), 2);
}
