//! A value that a successful report omits never lowers a total without marking it incomplete.

use super::*;

/// An activity row with a longest wait of one minute.
fn build_activity_row(skill_id: Value, wait_count: u64) -> Value {
    json!({
        "skillId": skill_id, "mediaTypeId": 4, "queueCount": wait_count,
        "serverTime": "2027-03-02T15:00:00Z", "earliestQueueTime": "2027-03-02T14:59:00Z",
    })
}

fn set_rows(sandbox: &Sandbox, activity: Vec<Value>, summary_ids: &[u64]) {
    let build_row = |id| json!({"skillId": id, "mediaTypeId": 4, "contactsHandled": 7});
    let summaries = summary_ids.iter().map(build_row).collect();
    sandbox
        .get_cxone()
        .update_tenant(|tenant| tenant.skills = Skills::Rows { activity, summaries });
}

#[tokio::test]
async fn totals_are_incomplete_until_the_values_of_a_queue_return() {
    let [busy_row, other_row] =
        [(1, 40), (2, 3)].map(|(id, wait_count)| build_activity_row(json!(id), wait_count));
    let expected_summary_only_queues =
        json!([{"queueId": "1", "name": "1", "figures": ["waitCount", "waitTime"]}]);
    let (live_metrics, all_metrics) =
        (json!(["waitCount", "waitTime"]), json!(["waitCount", "waitTime", "handledCount"]));
    let sandbox = start_with_skills("", build_skills(1..=1)).await;
    for (extra_row, summary_ids, outcome, incomplete_metrics, missing_queues) in [
        (None, &[1, 2][..], "success", &live_metrics, &expected_summary_only_queues),
        (None, &[2], "success", &all_metrics, &json!([{"queueId": "1", "name": "1"}])),
        (
            Some(build_activity_row(Value::Null, 40)),
            &[1, 2],
            "partial",
            &live_metrics,
            &expected_summary_only_queues,
        ),
    ] {
        set_rows(&sandbox, vec![busy_row.clone(), other_row.clone()], &[1, 2]);
        run_next_poll(&sandbox).await;
        let data = get_stats(&sandbox).await;
        assert_eq!(data["live"], json!({"waitCount": 43, "waitTime": 60_000, "handledCount": 14}));
        assert_eq!(data["missing"], json!([]));

        set_rows(&sandbox, extra_row.into_iter().chain([other_row.clone()]).collect(), summary_ids);
        for _ in 0..2 {
            sandbox.stop_idle_instances();
            assert_eq!(run_next_poll(&sandbox).await["outcome"], outcome);
            let data = get_stats(&sandbox).await;
            for total in [&data["total"], &data["live"], &data["inbound"], &data["groups"][0]] {
                assert_eq!(
                    (&total["waitCount"], &total["incomplete"]),
                    (&json!(3), incomplete_metrics)
                );
            }
            assert_eq!(&data["missing"], missing_queues);
        }
    }
}

#[tokio::test]
async fn totals_are_complete_after_a_queue_has_been_missing_for_an_hour() {
    let sandbox = start_with_skills("", build_skills(1..=2)).await;
    run_poll(&sandbox).await;
    set_skills(&sandbox, [build_skill(1)]);
    run_next_poll(&sandbox).await;
    sandbox.advance_clock(60 * MINUTE).await;
    run_next_poll(&sandbox).await;
    let data = get_stats(&sandbox).await;
    assert_eq!((data["live"].get("incomplete"), &data["missing"]), (None, &json!([])));
}

#[tokio::test]
async fn row_without_an_id_makes_the_totals_of_its_report_incomplete() {
    let sandbox = start_with_skills("", build_skills(1..=1)).await;
    let activity = vec![build_activity_row(json!(1), 3), build_activity_row(Value::Null, 40)];
    set_rows(&sandbox, activity, &[1]);
    run_poll(&sandbox).await;
    assert_eq!(get_stats(&sandbox).await["live"]["incomplete"], json!(["waitCount", "waitTime"]));
}

#[tokio::test]
async fn waiting_contacts_without_a_queue_time_make_the_longest_wait_incomplete() {
    let sandbox = start_with_skills("", build_skills(1..=1)).await;
    let row = json!({"skillId": 2, "queueCount": 40, "earliestQueueTime": null});
    set_rows(&sandbox, vec![build_activity_row(json!(1), 3), row], &[1, 2]);
    run_poll(&sandbox).await;
    let data = get_stats(&sandbox).await;
    assert_eq!(data["live"]["incomplete"], json!(["waitTime"]));
    assert_eq!(data["missing"], json!([{"queueId": "2", "name": "2", "figures": ["waitTime"]}]));
}
