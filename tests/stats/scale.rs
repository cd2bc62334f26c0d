//! A tenant with the maximum skill count fits the size limits of DynamoDB, SQS and Lambda.

use super::*;

#[tokio::test]
async fn ten_thousand_skills_that_all_alert_fit_every_size_limit() {
    let get_id = |index: u32| u32::MAX - index;
    let build_activity_row = |index| {
        let name = ["a", "b", "c"]
            .map(|part| shared::ids::derive_from(&[part, &format!("{index}")]))
            .concat();
        json!({"skillId": get_id(index), "skillName": name, "campaignName": name, "queueCount": index + 1})
    };
    let build_summary_row =
        |index| json!({"skillId": get_id(index), "contactsHandled": 1_000_000_000});
    let (activity, summaries) =
        (0..10_000).map(|index| (build_activity_row(index), build_summary_row(index))).unzip();
    let rule = "[stats.alert.long_queue]\nfigure = 'waitCount'\nabove = 0";
    let sandbox = start_with_skills(rule, Skills::Rows { activity, summaries }).await;
    assert_eq!(run_poll(&sandbox).await["queues"], 10_000);

    let event = &get_webhooks(&sandbox, "stats.aggregated").await[0];
    assert_eq!(event["metrics"].as_object().unwrap().len(), 10_000);
    let get_max_body_size = |operation: &str, key: &str| {
        let calls = sandbox.get_calls().into_iter().filter(|call| call.operation == operation);
        calls.filter(|call| call.body.contains(key)).map(|call| call.body.len()).max().unwrap()
    };
    assert!(get_max_body_size("PutItem", "stats#head") < 400 * 1024);
    assert!(get_max_body_size("SendMessageBatch", "stats.aggregated") < 1 << 20);

    let limited_response = build_get(&sandbox, "/api/v1/stats?limit=50").send_request().await;
    assert_eq!(limited_response.json["data"]["counts"]["alerts"], 10_000);
    assert!(limited_response.text.len() < 100_000, "{}", limited_response.text.len());
    let full_response = build_get(&sandbox, "/api/v1/stats").send_request().await;
    assert_eq!(full_response.get_outcome(), (413, "too_large"));
}
