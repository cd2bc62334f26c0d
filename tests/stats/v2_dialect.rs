//! The `v2` dialect, whose queues are listed and fetched individually.

use super::*;

const UUID: &str = "a1b2c3d4-e5f6-7890-abcd-ef123456789";

/// Four queues with identical metrics, and `extra_queues` in the list.
async fn start_with_four_queues(table: &str, extra_queues: &str) -> Sandbox {
    let ids = [0, 1, 2, 3].map(|index| format!("{UUID}{index}"));
    let id_list = ids.each_ref().map(|id| format!("'{id}'")).join(", ");
    let cxone = "[cxone]\ndialect = 'v2'\napi_url = '{sandbox}'";
    let build_response = |id: String| {
        let stats = json!({
            "agentCount": 12, "waitCount": 4, "waitTime": 145_000, "abandonCount": 2,
            "abandonRate": 0.08, "handledCount": 87, "handleTime": 234_000, "queueId": id,
        });
        (id, stats)
    };
    let builder =
        create_builder(&format!("queues = [{id_list}, {extra_queues}]\n{table}\n{cxone}"));
    builder
        .with_tenant(|tenant| tenant.v2_queues = ids.map(build_response).into())
        .start_sandbox()
        .await
        .unwrap()
}

#[tokio::test]
async fn four_queues_of_87_give_a_sum_of_348_in_the_webhook() {
    let sandbox = start_with_four_queues("", "").await;
    run_poll(&sandbox).await;
    let event = &get_webhooks(&sandbox, "stats.aggregated").await[0];
    assert_eq!(event["aggregated_sum"].to_string(), "348.0");
    assert_eq!([&event["directive"], &event["status"]], ["SUM_HANDLED", "SUCCESS"]);
    let metrics = json!({
        format!("{UUID}0"): 87, format!("{UUID}1"): 87, format!("{UUID}2"): 87, format!("{UUID}3"): 87,
        "p90_waitTime": 145_000, "p95_waitTime": 145_000, "outlier_count": 0,
    });
    assert_eq!(event["metrics"], metrics);
    let headers = &sandbox.get_webhooks("bi")[0].headers;
    assert_eq!(headers["x-stat-aggregate-source"], "CXONE_REALTIME");
    assert_eq!(headers["x-aggregation-trigger"], "AUTO_UPDATE");

    let data = get_stats(&sandbox).await;
    assert_eq!(data["takenAt"], event["timestamp"]);
    assert_eq!(data["total"]["abandonRate"], 0.08);
    assert_eq!(data["total"].get("serviceLevel"), None);
}

#[tokio::test]
async fn failed_queue_is_rejected_and_labels_define_groups() {
    let extra_queues = "'gone', { id = 501, name = 'Billing', labels = { site = 'Leeds' } }";
    let sandbox = start_with_four_queues("group_by = ['site']", extra_queues).await;
    assert_eq!(run_poll(&sandbox).await["outcome"], "partial");
    let data = get_stats(&sandbox).await;
    let reason = "CXone returned HTTP 404 for queue stats";
    assert_eq!(data["rejected"], json!([{"queueId": "gone", "name": "gone", "reason": reason}]));
    assert_eq!(data["groups"][1]["waitCount"], 16);
    assert_eq!(data["groups"][1]["incomplete"][0], "waitCount");
    assert_eq!(get_column(&data["groups"], "name"), json!(["Leeds", "other"]));
    assert_eq!(get_webhooks(&sandbox, "stats.aggregated").await[0]["depth"], 1);
}

#[tokio::test]
async fn concurrency_limits_parallel_requests() {
    let sandbox = start_with_four_queues("concurrency = 2", "").await;
    let delay = Duration::from_millis(500);
    sandbox.inject_fault(
        FaultRule::for_service(Service::Cxone).with_operation("QueueStats"),
        Fault::Delay(delay),
    );
    run_poll(&sandbox).await;
    let fetches = sandbox.get_calls().into_iter().filter(|call| call.operation == "QueueStats");
    let start_times: Vec<_> = fetches.map(|call| call.arrived_at).collect();
    assert_eq!(start_times.len(), 4);
    assert!(start_times.windows(3).all(|window| window[2] >= window[0] + delay), "{start_times:?}");
}

#[tokio::test]
async fn status_403_aborts_poll_and_names_scope() {
    let sandbox = start_with_four_queues("concurrency = 1", "").await;
    sandbox.inject_fault(
        FaultRule::for_service(Service::Cxone).with_operation("QueueStats"),
        Fault::Status(403),
    );
    let reason = run_poll(&sandbox).await["reason"].to_string();
    assert!(reason.contains("interactions:queue:view"), "{reason}");
    assert_eq!(count_calls(&sandbox, "QueueStats"), 1);
}
