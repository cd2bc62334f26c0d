//! Messages, conversations, the tenant limiter and wake-ups.

use jiff::Timestamp;
use sandbox::{Fault, FaultRule, Service};

use super::*;

/// Exceeds the drain time of every captured queue.
const DRAIN_DURATION: Duration = Duration::from_secs(120);

fn get_sent_texts(sandbox: &Sandbox) -> Vec<String> {
    sandbox.get_cxone().get_messages().into_iter().map(|message| message.text).collect()
}

async fn drain_queues(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run_for(DRAIN_DURATION).await;
    get_sent_texts(sandbox)
}

fn get_send_times(sandbox: &Sandbox) -> Vec<Timestamp> {
    get_calls(sandbox, "Outbound").into_iter().map(|call| call.arrived_at).collect()
}

fn get_limiter_time(scenario: &Scenario, attribute: &str) -> Timestamp {
    let microseconds = &scenario.get_values("tenant_limiter.v1")[0][attribute]["N"];
    Timestamp::from_microsecond(microseconds.as_str().unwrap().parse().unwrap()).unwrap()
}

async fn get_message_status(sandbox: &Sandbox, message_id: &Value) -> Value {
    let path = format!("/api/v1/messages/{}", message_id.as_str().unwrap());
    build_get(sandbox, &path).send_request().await.json["data"].take()
}

#[tokio::test]
async fn duplicate_of_final_message_returns_its_status_and_sends_nothing() {
    let scenario = Scenario::from_fixtures("dispatch/final");
    let sandbox = scenario.start_sandbox().await;
    let mut statuses = Vec::new();
    for exchange in scenario.observations.as_array().unwrap() {
        let expected = parse_json_text(&exchange["response"])["data"].take();
        let response = resend_request(&sandbox, exchange).await;
        assert_json_includes(&response.json["data"], &expected);
        assert_json_includes(
            &get_message_status(&sandbox, &expected["messageId"]).await,
            &expected,
        );
        statuses.push(format!("{} {}", response.status_code, response.get_outcome().1));
    }
    let expected_statuses = [
        "200 ",
        "422 validation_failed",
        "502 api_error_404",
        "504 outcome_unknown",
        "410 expired",
        "429 queue_depth_exceeded",
    ];
    assert_eq!(statuses, expected_statuses);
    assert_eq!(drain_queues(&sandbox).await, [""; 0]);
    assert_eq!(read_audit_records(&sandbox, &[]).await.len(), expected_statuses.len());
}

#[tokio::test]
async fn queued_messages_are_sent_once_in_order_at_conversation_rate() {
    let scenario = Scenario::from_fixtures("dispatch/queued");
    let sandbox = scenario.start_sandbox().await;
    let queued_exchanges = &scenario.observations.as_array().unwrap()[2..];
    assert_eq!(resend_request(&sandbox, &queued_exchanges[0]).await.status_code, 202);
    assert_eq!(send_message(&sandbox, "thread", "6").await.get_outcome().1, "queue_depth_exceeded");
    sandbox.run_for(Duration::from_secs(15)).await;
    assert_eq!(send_message(&sandbox, "thread", "7").await.status_code, 202);

    assert_eq!(drain_queues(&sandbox).await, ["3 urgent", "4 Ça va? 👍🏽", "5", "7"]);
    for (exchange, sent_message) in queued_exchanges.iter().zip(sandbox.get_cxone().get_messages())
    {
        let acceptance_data = parse_json_text(&exchange["response"])["data"].take();
        assert!(
            sent_message.received_at
                >= acceptance_data["expectedAt"].as_str().unwrap().parse().unwrap()
        );
        assert_eq!((&*sent_message.channel, &*sent_message.conversation), ("chat", "thread"));
        assert_eq!(
            get_message_status(&sandbox, &acceptance_data["messageId"]).await["state"],
            "sent"
        );
    }
    let records = read_audit_records(&sandbox, &["--request-id", "3 urgent"]).await;
    let expected =
        json!([{"outcome": "sent", "caller": "sandbox", "detail": {"flags": ["urgent"]}}]);
    assert_json_includes(&json!(records), &expected);
}

#[tokio::test]
async fn sweep_recovers_stored_conversation_whose_wakeup_was_lost() {
    let scenario = Scenario::from_fixtures("dispatch/queued").without_format("wakeup.v1");
    let sandbox = scenario.start_sandbox().await;
    assert_eq!(drain_queues(&sandbox).await, [""; 0]);
    sandbox.fire_schedules("drain").await.unwrap();
    assert_eq!(drain_queues(&sandbox).await, ["3 urgent", "4 Ça va? 👍🏽", "5"]);
}

#[tokio::test]
async fn idle_conversation_keeps_its_text_hashes_and_bucket() {
    let sandbox = Scenario::from_fixtures("dispatch/idle").start_sandbox().await;
    let duplicate_response = send_message(&sandbox, "thread", "Hello again").await;
    assert_eq!(
        (duplicate_response.status_code, &duplicate_response.json["data"]["rule"]),
        (422, &json!("flood"))
    );
    assert_eq!(send_message(&sandbox, "thread", "3").await.status_code, 202);
}

#[tokio::test]
async fn message_under_expired_send_lease_becomes_unknown_and_is_not_resent() {
    let scenario = Scenario::from_fixtures("dispatch/leased");
    let sandbox = scenario.start_sandbox().await;
    sandbox.run_for(Duration::from_secs(60)).await;
    sandbox.fire_schedules("drain").await.unwrap();
    assert_eq!(drain_queues(&sandbox).await, ["2"]);
    let response = resend_request(&sandbox, &scenario.observations[0]).await;
    assert_eq!(response.get_outcome(), (504, "outcome_unknown"));
}

#[tokio::test]
async fn stored_pause_queues_messages_until_resume() {
    let sandbox = Scenario::from_fixtures("dispatch/paused").start_sandbox().await;
    assert_eq!(send_message(&sandbox, "thread", "2").await.status_code, 202);
    assert_eq!(drain_queues(&sandbox).await, [""; 0]);
    run_command(&sandbox, &["resume"]).await;
    assert_eq!(drain_queues(&sandbox).await, ["1", "2"]);
}

#[tokio::test]
async fn stored_throttle_and_open_breaker_delay_every_conversation() {
    for (name, attribute, expected_texts) in [
        ("dispatch/throttled", "resting_until", &["1", "new"][..]),
        ("dispatch/breaker_open", "probe_at", &["1", "2", "3", "new"]),
        ("dispatch/retry_reserved", "resting_until", &["6", "7", "8", "new"]),
    ] {
        let scenario = Scenario::from_fixtures(name);
        let sandbox = scenario.start_sandbox().await;
        assert_eq!(send_message(&sandbox, "new", "new").await.status_code, 202, "{name}");
        let mut texts = drain_queues(&sandbox).await;
        texts.sort();
        assert_eq!(texts, expected_texts, "{name}");
        assert!(get_send_times(&sandbox)[0] >= get_limiter_time(&scenario, attribute), "{name}");
    }
}

#[tokio::test]
async fn reserved_slots_are_served_in_order_before_new_message() {
    let scenario = Scenario::from_fixtures("dispatch/reserved");
    let sandbox = scenario.start_sandbox().await;
    assert_eq!(send_message(&sandbox, "new", "new").await.status_code, 202);
    assert_eq!(drain_queues(&sandbox).await, ["6", "7", "8", "new"]);
    assert!(get_send_times(&sandbox)[3] >= get_limiter_time(&scenario, "booked"));
}

#[tokio::test]
async fn message_stored_after_401_is_retried_and_dropped_only_if_401_persists() {
    let scenario = Scenario::from_fixtures("dispatch/unauthorized");
    assert_eq!(drain_queues(&scenario.start_sandbox().await).await, ["1"]);

    let sandbox = scenario.start_sandbox().await;
    sandbox.inject_fault(
        FaultRule::for_service(Service::Cxone).with_operation("Outbound"),
        Fault::Status(401),
    );
    sandbox.run_for(DRAIN_DURATION).await;
    assert_eq!(send_message(&sandbox, "thread", "1").await.get_outcome(), (502, "api_error_401"));
}
