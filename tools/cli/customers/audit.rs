//! The audit record of a command. It is written to the state table, whose stream the relay reads.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use shared::{
    AppContext,
    audit::{AuditRecord, Outcome},
    aws::dynamodb::keys::COMMAND_PREFIX,
    runtime::clock::Stopwatch,
};

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const ITEM_TTL: Duration = Duration::from_hours(1);

/// `detail` must contain no key or field value. The command has already completed, so a failed
/// write is only a warning.
pub async fn write_audit_record(
    context: &AppContext,
    outcome: impl Outcome,
    detail: &impl Serialize,
    stopwatch: Stopwatch,
) {
    let AppContext { state_table, clock, .. } = context;
    let record = AuditRecord::from_outcome(outcome, detail, clock.now(), stopwatch.elapsed());
    let ttl = (clock.now_millis() + ITEM_TTL).to_ttl();
    let item = json!({"v": 1, "record": record.to_json(), "ttl": ttl});
    let write = state_table.put_item(&*format!("{COMMAND_PREFIX}{}", record.id), &item);
    if let Err(error) = write.try_apply(clock.create_deadline(WRITE_TIMEOUT)).await {
        eprintln!(
            "warning: the audit record was not written: {error}. It needs dynamodb:PutItem on the \
             table {}, for the keys {COMMAND_PREFIX}*",
            state_table.name
        );
    }
}
