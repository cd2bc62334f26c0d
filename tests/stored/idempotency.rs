//! Idempotency items of lookups and chains.

use sandbox::Service;

use super::*;

/// Exceeds every captured lease plus the sweep's recovery delay.
const LEASE_EXPIRY: Duration = Duration::from_secs(120);

fn count_step_requests(sandbox: &Sandbox) -> usize {
    let is_step = |call: &&ServiceCall| {
        matches!(call.service, Service::HttpSource | Service::WebhookReceiver)
    };
    sandbox.get_calls().iter().filter(is_step).count()
}

fn get_record(scenario: &Scenario, attribute: &str) -> Value {
    parse_json_text(&scenario.get_values("idempotency.v1")[0][attribute]["S"])
}

#[tokio::test]
async fn duplicate_request_returns_stored_response() {
    let scenario = Scenario::from_fixtures("idempotency/answered");
    let sandbox = scenario.start_sandbox().await;
    // The lookup is last, and its idempotency window is the shortest.
    for exchange in scenario.observations.as_array().unwrap().iter().rev() {
        let response = resend_request(&sandbox, exchange).await;
        assert_eq!(
            (response.status_code, &*response.text),
            (200, exchange["response"].as_str().unwrap())
        );
    }
    assert_eq!(count_step_requests(&sandbox), 0);
    assert_eq!(read_audit_records(&sandbox, &[]).await.len(), 3);
}

#[tokio::test]
async fn stored_request_id_with_another_payload_is_rejected() {
    for name in ["idempotency/answered", "idempotency/locked"] {
        let scenario = Scenario::from_fixtures(name);
        let sandbox = scenario.start_sandbox().await;
        let mut exchange = scenario.observations[0].clone();
        exchange["body"]["data"]["customerId"] = "008".into();
        assert_eq!(
            resend_request(&sandbox, &exchange).await.get_outcome(),
            (422, "request_id_reused")
        );
        assert_eq!(count_step_requests(&sandbox), 0);
    }
}

#[tokio::test]
async fn idempotent_chain_runs_again_after_stored_failure_or_expired_lock() {
    for name in ["idempotency/failed", "idempotency/locked"] {
        let scenario = Scenario::from_fixtures(name);
        let sandbox = scenario.start_sandbox().await;
        if name.ends_with("locked") {
            sandbox.advance_clock(LEASE_EXPIRY).await;
        }
        assert_eq!(
            resend_request(&sandbox, &scenario.observations[0]).await.get_outcome(),
            (200, "")
        );
        assert_eq!(count_step_requests(&sandbox), 1);
    }
}

#[tokio::test]
async fn record_of_request_without_id_reaches_audit_trail() {
    let scenario = Scenario::from_fixtures("idempotency/record_only");
    let records = read_audit_records(&scenario.start_sandbox().await, &[]).await;
    assert_json_includes(&json!(records), &json!([get_record(&scenario, "record")]));
}

#[tokio::test]
async fn crashed_non_idempotent_chain_never_runs_again() {
    for (name, attribute) in
        [("idempotency/crash_record", "will"), ("idempotency/crash_record_committed", "record")]
    {
        let scenario = Scenario::from_fixtures(name);
        let sandbox = scenario.start_sandbox().await;
        sandbox.advance_clock(LEASE_EXPIRY).await;
        let response = resend_request(&sandbox, &scenario.observations[0]).await;
        assert_eq!(
            (response.get_outcome(), count_step_requests(&sandbox)),
            ((504, "step_failed"), 0)
        );
        let records = read_audit_records(&sandbox, &[]).await;
        assert_json_includes(&json!(records), &json!([get_record(&scenario, attribute)]));
    }
}

#[tokio::test]
async fn sweep_commits_crash_record_only_after_lease_expires() {
    let scenario = Scenario::from_fixtures("idempotency/crash_record");
    let sandbox = scenario.start_sandbox().await;
    for expected in [json!([]), json!([get_record(&scenario, "will")])] {
        sandbox.fire_schedules("drain").await.unwrap();
        assert_json_includes(&json!(read_audit_records(&sandbox, &[]).await), &expected);
        sandbox.advance_clock(LEASE_EXPIRY).await;
    }
}
