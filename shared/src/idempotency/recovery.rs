//! Crash recovery: a request whose instance crashed still gets its audit record and its webhooks.

use futures::{StreamExt, stream};

use super::item::ItemVersion;
use crate::{
    AppContext, Deadline,
    aws::{AwsError, dynamodb::keys::IDEMPOTENCY_PREFIX},
};

const MAX_CONCURRENCY: usize = 32;

/// Commits the crash record of each idempotency item in `overdue_keys`, and ignores the other keys.
/// Tries every item, and returns the first error.
pub async fn recover_crashed_requests(
    context: &AppContext,
    overdue_keys: &[&str],
    deadline: Deadline,
) -> Result<(), AwsError> {
    let commits: Vec<_> = (overdue_keys.iter())
        .filter(|key| key.starts_with(IDEMPOTENCY_PREFIX))
        .map(|key| commit_crash_record(context, key, deadline))
        .collect();
    let results: Vec<_> = stream::iter(commits).buffer_unordered(MAX_CONCURRENCY).collect().await;
    results.into_iter().collect()
}

/// Moves the crash record at `key` to the outbox attribute, if its `recover_at` has passed. The
/// item keeps its expired lease, so a duplicate request still takes it over.
async fn commit_crash_record(
    context: &AppContext,
    key: &str,
    deadline: Deadline,
) -> Result<(), AwsError> {
    let update = (context.state_table.update_item(key, "SET #record = #will REMOVE #will, #due"))
        .with_version_guard(ItemVersion::default())
        .with_condition("#due < :now")
        .bind_value(":now", context.clock.now_micros());
    update.try_apply(deadline).await.map(drop)
}
