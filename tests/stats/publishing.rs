//! Each slot is published once, and the latest-snapshot pointer advances monotonically.

use futures::future::join_all;

use super::*;
use crate::support::wait_until;

fn match_head_writes() -> FaultRule {
    FaultRule::for_service(Service::DynamoDb).with_operation("PutItem").with_body_text("stats#head")
}

#[tokio::test]
async fn duplicate_tick_on_many_instances_publishes_once() {
    let sandbox = create_builder("").with_instance_count(3).start_sandbox().await.unwrap();
    let time = sandbox.now();
    let ticks = join_all([(); 5].map(|()| run_tick(&sandbox, time))).await;
    assert_eq!(ticks.iter().filter(|polls| polls[0]["outcome"] == "success").count(), 1);

    let call_count = count_calls(&sandbox, "Activity");
    assert_eq!(run_tick(&sandbox, time).await[0]["outcome"], "replay");
    assert_eq!(count_calls(&sandbox, "Activity"), call_count);
    assert_eq!(get_webhooks(&sandbox, "stats.aggregated").await.len(), 1);
    assert_eq!(get_outcomes(&sandbox).await, ["success"]);
}

#[tokio::test]
async fn in_flight_webhook_is_delivered_once_when_clock_advances() {
    let sandbox = create_builder("").start_sandbox().await.unwrap();
    let fault = sandbox.inject_fault(
        FaultRule::for_service(Service::WebhookReceiver),
        Fault::SlowResponse(Duration::from_secs(1)),
    );
    run_poll(&sandbox).await;
    wait_until("the delivery starts", async || fault.hit_count() == 1).await;
    sandbox.advance_clock(MINUTE).await;
    assert_eq!(get_webhooks(&sandbox, "stats.aggregated").await.len(), 1);
}

#[tokio::test]
async fn delayed_tick_does_not_replace_newer_snapshot() {
    let sandbox = start_with_skills("", build_skills(1..=2)).await;
    let missed_slot = sandbox.now();
    run_next_poll(&sandbox).await;
    sandbox.get_cxone().update_tenant(|tenant| tenant.skills = build_skills(1..=3));
    assert_eq!(run_tick(&sandbox, missed_slot).await[0]["outcome"], "replay");
    assert_eq!(get_stats(&sandbox).await["counts"]["queues"], 2);
}

#[tokio::test]
async fn poll_superseded_during_write_is_discarded() {
    let sandbox = start_with_skills("", build_skills(1..=2)).await;
    let freeze =
        sandbox.inject_fault(match_head_writes().only_once(), Fault::FreezeBefore(30 * MINUTE));
    let publish_later_slot = async {
        wait_until("the first poll writes", async || freeze.hit_count() == 1).await;
        sandbox.get_cxone().update_tenant(|tenant| tenant.skills = build_skills(1..=3));
        let later_polls = run_tick(&sandbox, sandbox.now() + MINUTE).await;
        sandbox.jump_clock(30 * MINUTE);
        later_polls
    };
    let event = json!({"time": sandbox.now()}).to_string();
    let (_, later_polls) =
        tokio::join!(sandbox.invoke_function("stats", &event), publish_later_slot);
    assert_eq!(later_polls[0]["outcome"], "success");
    assert_eq!(get_outcomes(&sandbox).await, ["success"]);
    assert_eq!(get_stats(&sandbox).await["counts"]["queues"], 3);
}

#[tokio::test]
async fn write_with_lost_response_publishes_once() {
    let sandbox = create_builder("").start_sandbox().await.unwrap();
    let fault = sandbox.inject_fault(match_head_writes().only_once(), Fault::LoseResponse);
    assert_eq!(run_poll(&sandbox).await["outcome"], "success");
    assert_eq!((fault.hit_count(), get_outcomes(&sandbox).await), (1, vec!["success".to_owned()]));
}

#[tokio::test]
async fn crash_before_publishing_lets_retry_publish_slot() {
    let sandbox = create_builder("").start_sandbox().await.unwrap();
    sandbox.inject_fault(match_head_writes().only_once(), Fault::KillBefore);
    assert!(sandbox.fire_schedules("stats").await.is_err());
    assert_eq!(
        build_get(&sandbox, "/api/v1/stats").send_request().await.get_outcome(),
        (404, "not_found")
    );
    assert_eq!(run_poll(&sandbox).await["outcome"], "success");
}

#[tokio::test]
async fn future_dated_tick_does_not_block_polling() {
    let sandbox = create_builder("").start_sandbox().await.unwrap();
    run_tick(&sandbox, "2030-01-01T00:00:00Z".parse().unwrap()).await;
    sandbox.advance_clock(3 * MINUTE).await;
    assert_eq!(run_next_poll(&sandbox).await["outcome"], "success");
}

#[tokio::test]
async fn tick_polls_next_slot_after_interval_and_reuses_summary() {
    let sandbox = start_with_skills("every = '5s'", build_skills(1..=1)).await;
    let time = sandbox.now();
    // The tick sleeps in real time between slots, so it is cancelled after two polls.
    tokio::select! {
        polls = run_tick(&sandbox, time) => panic!("the tick ended early: {polls}"),
        () = wait_until("two polls", async || sandbox.get_webhooks("bi").len() >= 2) => {}
    }
    let timestamps = sandbox
        .get_webhooks("bi")
        .into_iter()
        .map(|webhook| webhook.parse_json()["timestamp"].take());
    let last_timestamp =
        timestamps.map(|time| serde_json::from_value::<jiff::Timestamp>(time).unwrap()).max();
    assert!(last_timestamp >= Some(time + Duration::from_millis(4_999)), "{last_timestamp:?}");
    assert_eq!(count_calls(&sandbox, "Summary"), 1);
    assert!(
        sandbox
            .get_webhooks("bi")
            .iter()
            .all(|webhook| webhook.parse_json()["total"]["handledCount"] == 92)
    );
}

#[tokio::test]
async fn multi_minute_slot_is_published_once() {
    let sandbox = create_builder("every = '3m'").start_sandbox().await.unwrap();
    let mut outcomes = Vec::new();
    for _ in 0..4 {
        outcomes.push(run_next_poll(&sandbox).await["outcome"].take());
    }
    assert_eq!(outcomes, ["success", "replay", "success", "replay"]);
}

#[tokio::test]
async fn alerts_and_history_continue_across_instances() {
    let sandbox = create_builder(LONG_WAIT).start_sandbox().await.unwrap();
    let mut alert_counts = Vec::new();
    for seconds in [60, 130, 115, 200, 10, 10, 10] {
        let skill = Skill { longest_wait: Duration::from_secs(seconds), ..build_skill(1) };
        sandbox.get_cxone().update_tenant(|tenant| tenant.skills = Skills::Fixed(vec![skill]));
        sandbox.stop_idle_instances();
        run_next_poll(&sandbox).await;
        sandbox.wait_until_idle().await;
        alert_counts.push(get_stats(&sandbox).await["counts"]["alerts"].take());
    }
    assert_eq!(alert_counts, [0, 1, 1, 1, 1, 0, 0]);
    let alerts = Value::from(get_webhooks(&sandbox, "stats.alert").await);
    assert_eq!(get_column(&alerts, "state"), json!(["firing", "cleared"]));
    assert_eq!(get_column(&alerts, "value"), json!([130_000.0, 10_000.0]));
    let history = build_get(&sandbox, "/api/v1/stats?history=true").send_request().await.json;
    let waits = get_column(&get_column(&history["data"]["history"], "total"), "waitTime");
    assert_eq!(waits, json!([60_000, 130_000, 115_000, 200_000, 10_000, 10_000, 10_000]));
}
