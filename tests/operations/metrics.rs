use std::time::Duration;

use serde_json::json;
use shared::audit::{AuditRecord, Job};

use crate::{
    notify::{build_audit_record, relay_records},
    support::{build_get, build_post, start_sandbox},
};

#[tokio::test]
async fn metrics_cover_the_window_in_one_query() {
    let sandbox = start_sandbox("").await;
    let mut records: Vec<_> = (1..=100)
        .map(|latency_ms| build_audit_record(&sandbox, Job::Lookup, "found", latency_ms))
        .collect();
    records.extend(
        ["sent", "sent", "sent", "dropped"]
            .map(|outcome| build_audit_record(&sandbox, Job::Dispatch, outcome, 8)),
    );
    let old_record = build_audit_record(&sandbox, Job::Lookup, "timeout", 2000);
    records.push(AuditRecord { time: old_record.time - Duration::from_mins(30), ..old_record });
    assert!(relay_records(&sandbox, &records).await);

    let last_hour_metrics = build_get(&sandbox, "/api/v1/metrics").send_request().await.json;
    assert_eq!(
        last_hour_metrics["data"]["lookup"]["outcomes"],
        json!({"found": 100, "timeout": 1})
    );
    sandbox.take_calls();
    let data = &build_get(&sandbox, "/api/v1/metrics?minutes=10").send_request().await.json["data"];
    assert_eq!(sandbox.get_calls().iter().filter(|call| call.has_resource("audit")).count(), 1);

    let latency = &data["lookup"]["latencyMs"];
    assert_eq!((&data["lookup"]["total"], &latency["mean"]), (&json!(100), &json!(50.5)));
    for (name, expected) in [("p50", 50.0), ("p95", 95.0), ("p99", 99.0)] {
        assert!((latency[name].as_f64().unwrap() / expected - 1.0).abs() <= 0.02, "{latency}");
    }
    let dispatch = ["successRate", "totalProcessed", "droppedMessages", "latencySamples"];
    assert_eq!(json!(dispatch.map(|name| &data["dispatch"][name])), json!([0.75, 4, 1, 4]));
    assert_eq!((&data["stats"]["total"], &data["stats"]["successRate"]), (&json!(0), &json!(null)));

    for minutes in ["0", "1441", "soon"] {
        let response =
            build_get(&sandbox, &format!("/api/v1/metrics?minutes={minutes}")).send_request().await;
        assert_eq!(response.get_outcome(), (400, "bad_request"));
    }
}

#[tokio::test]
async fn metrics_include_chain_step_yield_and_latency() {
    let sandbox = start_sandbox(
        "[action.crm]\nurl = '{sandbox}/crm/customers/1'\ntimeout = '9s'\n\
         [action.lost]\nurl = '{sandbox}/nowhere'\ntimeout = '9s'\n\
         [chain.pop]\nsteps = ['crm', 'lost']\ntimeout = '20s'",
    )
    .await;
    let chain =
        build_post(&sandbox, "/api/v1/chains", json!({"chain": "pop"})).send_request().await.json;
    sandbox.wait_until_idle().await;
    let fanout =
        &build_get(&sandbox, "/api/v1/metrics").send_request().await.json["data"]["fanout"];
    assert_eq!((&fanout["steps"], &fanout["stepYield"]), (&json!(2), &json!(0.5)), "{chain}");
    let [reported_mean, chain_mean] =
        [&fanout["stepLatencyMs"], &chain["metrics"]["avg_latency_ms"]];
    assert!((reported_mean.as_f64().unwrap() - chain_mean.as_f64().unwrap()).abs() < 0.01);
}
