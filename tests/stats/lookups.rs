//! A lookup never returns a field's default in place of an unknown metric.

use super::*;
use crate::support::build_post;

const LOOKUPS: &str = "
    [lookup.waiting]
    key = 'queueId'
    source = 'stats'
    timeout = '20s'
    fields.value = { type = 'integer', column = 'waitCount' }
    [lookup.longestWait]
    key = 'queueId'
    source = 'stats'
    timeout = '20s'
    fields.value = { type = 'integer', column = 'waitTime' }
    [lookup.serviceLevel]
    key = 'queueId'
    source = 'stats'
    timeout = '20s'
    fields.value = { type = 'number', column = 'serviceLevel', default = 0.5 }
";

async fn send_lookup(sandbox: &Sandbox, lookup: &str, queue_id: u64) -> Value {
    let body = json!({"lookup": lookup, "queueId": queue_id});
    build_post(sandbox, "/api/v1/cxone/eds/lookup", body).send_request().await.json
}

async fn assert_unknown(sandbox: &Sandbox, lookup: &str, queue_id: u64, expected_message: &str) {
    let response = send_lookup(sandbox, lookup, queue_id).await;
    assert_eq!(response["status"], "error", "{response}");
    let text = response.to_string();
    assert!(text.contains("source_failed") && text.contains(expected_message), "{text}");
}

#[tokio::test]
async fn rejected_metric_is_an_error_and_other_metrics_are_returned() {
    let skill =
        Skill { waiting_count: 40, longest_wait: Duration::from_hours(25), ..build_skill(1) };
    let sandbox = start_with_skills(LOOKUPS, Skills::Fixed(vec![skill])).await;
    run_poll(&sandbox).await;
    assert_eq!(send_lookup(&sandbox, "waiting", 1).await["data"]["value"], 40);
    assert_unknown(&sandbox, "longestWait", 1, "waitTime is unknown").await;
}

#[tokio::test]
async fn unreported_metric_is_an_error_and_rate_over_no_contacts_is_the_default() {
    let activity = vec![json!({"skillId": 1, "queueCount": 9}), json!({"skillId": 3})];
    let summaries = vec![
        json!({"skillId": 1, "contactsWithinSLA": 0, "contactsOutOfSLA": 0}),
        json!({"skillId": 2, "contactsHandled": 7}),
    ];
    let sandbox = start_with_skills(LOOKUPS, Skills::Rows { activity, summaries }).await;
    assert_eq!(run_poll(&sandbox).await["outcome"], "success");
    for (lookup, queue_id) in
        [("waiting", 2), ("waiting", 3), ("longestWait", 1), ("serviceLevel", 3)]
    {
        assert_unknown(&sandbox, lookup, queue_id, "did not report it").await;
    }
    let response = send_lookup(&sandbox, "serviceLevel", 1).await;
    assert_eq!((&response["status"], &response["data"]["value"]), (&json!("success"), &json!(0.5)));
}

#[tokio::test]
async fn failed_summary_fails_only_lookups_of_daily_metrics() {
    let sandbox = start_with_skills(LOOKUPS, build_skills(1..=1)).await;
    sandbox.inject_fault(match_cxone("Summary"), Fault::Status(404));
    run_poll(&sandbox).await;
    assert_eq!(send_lookup(&sandbox, "waiting", 1).await["data"]["value"], 4);
    assert_unknown(&sandbox, "serviceLevel", 1, "serviceLevel is unknown").await;
}

#[tokio::test]
async fn missing_queue_is_an_error_for_an_hour_and_then_not_found() {
    let sandbox = start_with_skills(LOOKUPS, build_skills(1..=2)).await;
    run_poll(&sandbox).await;
    set_skills(&sandbox, [build_skill(1)]);
    run_next_poll(&sandbox).await;
    assert_unknown(&sandbox, "waiting", 2, "not listed the queue since 2027-03-02T15:01").await;
    assert_eq!(get_column(&get_stats(&sandbox).await["queues"], "queueId"), json!(["1"]));

    sandbox.advance_clock(60 * MINUTE).await;
    run_next_poll(&sandbox).await;
    assert_eq!(send_lookup(&sandbox, "waiting", 2).await["data"]["found"], false);
}

#[tokio::test]
async fn rate_of_an_idle_queue_is_the_default_unless_the_summary_listed_it_earlier() {
    let sandbox = start_with_skills(LOOKUPS, build_skills(1..=2)).await;
    run_poll(&sandbox).await;
    let activity = [(1, 0), (2, 0), (3, 0), (4, 40)]
        .map(|(id, wait_count)| json!({"skillId": id, "queueCount": wait_count}));
    let summaries = vec![json!({"skillId": 1, "contactsHandled": 7})];
    let skills = Skills::Rows { activity: activity.into(), summaries };
    sandbox.get_cxone().update_tenant(|tenant| tenant.skills = skills);
    for _ in 0..2 {
        run_next_poll(&sandbox).await;
        assert_eq!(send_lookup(&sandbox, "serviceLevel", 3).await["data"]["value"], 0.5);
        for queue_id in [2, 4] {
            assert_unknown(&sandbox, "serviceLevel", queue_id, "did not report it").await;
        }
    }
}
