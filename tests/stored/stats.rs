//! Snapshots and their pointer. A snapshot's overview holds the history and the alert state.

use std::io::Write;

use base64::prelude::*;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use sandbox::cxone::{Skill, Skills};

use super::*;

/// Polls a minute later, with one queue whose longest wait is `wait_seconds`.
pub async fn run_next_poll(sandbox: &Sandbox, wait_seconds: u64) {
    let skill = Skill {
        id: 1,
        name: "Skill 1".into(),
        campaign_id: 40,
        campaign: "Care".into(),
        media_type: 4,
        agent_count: 12,
        waiting_count: 4,
        longest_wait: Duration::from_secs(wait_seconds),
        ..Skill::default()
    };
    sandbox.get_cxone().update_tenant(|tenant| tenant.skills = Skills::Fixed(vec![skill]));
    sandbox.advance_clock(Duration::from_secs(60)).await;
    // Tests assert on what the poll stored, logged and sent.
    let _ = sandbox.invoke_function("stats", &json!({"time": sandbox.now()}).to_string()).await;
}

async fn get_stats(sandbox: &Sandbox) -> Value {
    build_get(sandbox, "/api/v1/stats?history=true").send_request().await.json["data"].take()
}

#[tokio::test]
async fn stored_snapshot_and_last_failure_are_served_unchanged() {
    for name in ["stats/alert_firing", "stats/poll_failed"] {
        let scenario = Scenario::from_fixtures(name);
        let response =
            resend_request(&scenario.start_sandbox().await, &scenario.observations[0]).await;
        let mut expected = parse_json_text(&scenario.observations[0]["response"]);
        expected["data"].as_object_mut().unwrap().retain(|field, _| field != "ageMs");
        assert_json_includes(&response.json, &expected);
    }
}

#[tokio::test]
async fn published_slot_is_not_polled_again() {
    let sandbox = Scenario::from_fixtures("stats/alert_firing").start_sandbox().await;
    sandbox.invoke_function("stats", &json!({"time": sandbox.now()}).to_string()).await.unwrap();
    assert_eq!(get_calls(&sandbox, "Activity").len(), 0);
}

#[tokio::test]
async fn firing_alert_and_history_continue_without_second_notification() {
    let sandbox = Scenario::from_fixtures("stats/alert_firing").start_sandbox().await;
    // Below the threshold but above the clearing level, so only stored state keeps it firing.
    run_next_poll(&sandbox, 115).await;
    let history = [60_000, 130_000, 115_000].map(|wait| json!({"total": {"waitTime": wait}}));
    let expected = json!({"counts": {"alerts": 1}, "history": history});
    assert_json_includes(&get_stats(&sandbox).await, &expected);
    assert_eq!(get_webhook_bodies(&sandbox, "operations").await, json!([]));
}

#[tokio::test]
async fn recovering_alert_clears_on_stored_schedule() {
    let sandbox = Scenario::from_fixtures("stats/alert_recovering").start_sandbox().await;
    assert_eq!(get_stats(&sandbox).await["counts"]["alerts"], 1);
    run_next_poll(&sandbox, 10).await;
    let expected = json!([{"alert": "long_wait", "state": "cleared"}]);
    assert_json_includes(&get_webhook_bodies(&sandbox, "operations").await, &expected);
}

#[tokio::test]
async fn pending_alert_fires_on_stored_schedule() {
    let rule = "[stats.alert.sustained]\nfigure = 'waitTime'\nabove = '30s'\nfire_after = '90s'";
    let scenario = Scenario::from_fixtures("stats/alert_pending");
    let sandbox = scenario.create_builder(rule).start_sandbox().await.unwrap();
    scenario.load_entries(&sandbox).await;
    assert_eq!(get_stats(&sandbox).await["counts"]["alerts"], 0);
    run_next_poll(&sandbox, 60).await;
    let expected = json!([{"alert": "sustained", "state": "firing"}]);
    assert_json_includes(&get_webhook_bodies(&sandbox, "operations").await, &expected);
}

#[tokio::test]
async fn lookup_finds_queues_in_every_stored_shard() {
    let sandbox = Scenario::from_fixtures("stats/sharded").start_sandbox().await;
    assert_eq!(get_stats(&sandbox).await["counts"]["queues"], 260);
    for queue_id in (1..=260).step_by(20) {
        let response = send_lookup(&sandbox, json!({"lookup": "queue", "queueId": queue_id})).await;
        let expected = json!({"found": true, "waiting": queue_id % 7 + 3});
        assert_json_includes(&response.json["data"], &expected);
    }
}

/// Version 1 lists a rejected queue in the overview, and in no shard.
#[tokio::test]
async fn lookup_of_rejected_queue_is_an_error_and_of_unlisted_queue_is_not_found() {
    let mut scenario = Scenario::from_fixtures("stats/sharded");
    for entry in scenario.entries.iter_mut().filter(|entry| entry.format == "snapshot_overview.v1")
    {
        let encoded_overview = &mut entry.value["gzip"]["B"];
        let bytes = BASE64_STANDARD.decode(encoded_overview.as_str().unwrap()).unwrap();
        let mut overview: Value = serde_json::from_reader(GzDecoder::new(&bytes[..])).unwrap();
        overview["rejected"] =
            json!([{"queueId": "900", "name": "Callbacks", "reason": "waitTime is out of bounds"}]);
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(overview.to_string().as_bytes()).unwrap();
        *encoded_overview = BASE64_STANDARD.encode(encoder.finish().unwrap()).into();
    }
    let sandbox = scenario.start_sandbox().await;
    let response = send_lookup(&sandbox, json!({"lookup": "queue", "queueId": 900})).await;
    assert_eq!(response.get_outcome(), (502, "source_failed"));
    assert!(response.text.contains("waitCount is unknown"), "{}", response.text);
    let response = send_lookup(&sandbox, json!({"lookup": "queue", "queueId": 901})).await;
    assert_eq!(response.json["data"]["found"], false);
}
