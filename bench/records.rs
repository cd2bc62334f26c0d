//! Synthetic lookup audit records, as DynamoDB stream events for the relay.

use std::time::Duration;

use jiff::Timestamp;
use sandbox::Sandbox;
use serde_json::{Value, json};
use shared::{
    audit::{AuditRecord, LookupOutcome, RequestOrigin},
    ids,
};

pub fn build_stream_event(timestamps: impl Iterator<Item = Timestamp>) -> Value {
    let build_stream_record = |time: Timestamp| {
        let latency = Duration::from_micros(fastrand::u64(5_000..40_000));
        let origin = RequestOrigin {
            caller: Some("studio".into()),
            request_id: Some(ids::generate_random()),
            contact_id: Some(time.as_second().to_string()),
        };
        let detail = json!({"lookup": "customer", "source": "table"});
        let record = AuditRecord {
            origin,
            ..AuditRecord::from_outcome(LookupOutcome::Found, &detail, time, latency)
        };
        json!({"dynamodb": {"NewImage": {"record": {"S": record.to_json()}}}})
    };
    json!({"Records": Value::from_iter(timestamps.map(build_stream_record))})
}

/// Appends `count` audit records, spaced by `interval` and ending at the current time.
pub async fn fill_audit_trail(
    sandbox: &Sandbox,
    count: usize,
    interval: Duration,
) -> anyhow::Result<()> {
    let now = sandbox.now();
    for batch in Vec::from_iter((0..count as u32).map(|index| now - interval * index)).chunks(99) {
        sandbox
            .invoke_function("relay", &build_stream_event(batch.iter().copied()).to_string())
            .await?;
    }
    Ok(())
}
