//! Serializes a stack's imports and erasures, with a lease that expires soon after a crash.

use std::time::Duration;

use anyhow::{bail, ensure};
use serde::Deserialize;
use shared::{
    aws::dynamodb::{Version, WriteResult, keys::IMPORT_LOCK_KEY},
    ids,
};

use super::table::CustomerTable;

const LOCK_KEY: (&str, &str) = (IMPORT_LOCK_KEY, IMPORT_LOCK_KEY);
const LEASE_DURATION: Duration = Duration::from_secs(30);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const ACQUIRE_TIMEOUT: Duration = Duration::from_hours(1);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct ImportLock<'a> {
    customers: &'a CustomerTable,
    owner: String,
    /// Increases with every acquisition, so it also numbers generations.
    pub fencing_token: u64,
}

#[derive(Deserialize)]
struct LockItem {
    #[serde(rename = "number")]
    fencing_token: u64,
}

/// Acquires the lock and runs `task`, which is cancelled if the lease is lost.
pub async fn run_with_lock<T>(
    customers: &CustomerTable,
    task: impl AsyncFnOnce(&ImportLock) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let lock = ImportLock::acquire_lock(customers).await?;
    let heartbeat = async {
        loop {
            customers.clock.sleep_for(RENEWAL_INTERVAL).await;
            lock.renew_lease().await?;
        }
    };
    let result = tokio::select! { result = task(&lock) => result, error = heartbeat => error };
    // If the release fails, the lease expires.
    let release = customers
        .table
        .update_item(LOCK_KEY, "REMOVE #owner, #lease")
        .with_condition("#owner = :owner");
    let deadline = customers.clock.create_deadline(RELEASE_TIMEOUT);
    let _ = release.bind_value(":owner", &lock.owner).try_apply(deadline).await;
    result
}

impl<'a> ImportLock<'a> {
    async fn acquire_lock(customers: &'a CustomerTable) -> anyhow::Result<Self> {
        let CustomerTable { table, clock } = customers;
        let (owner, acquire_deadline) =
            (ids::generate_random(), clock.create_deadline(ACQUIRE_TIMEOUT));
        let mut has_notified = false;
        loop {
            let result = customers.retry_with_backoff(|deadline| {
                let expression = "SET v = :one, #owner = :owner, #lease = :lease ADD #number :one";
                (table.update_item(LOCK_KEY, expression))
                    .with_condition(
                        "attribute_not_exists(#lease) OR #lease < :now OR #owner = :owner",
                    )
                    .with_version_guard(Version::<1>)
                    .bind_value(":one", 1)
                    .bind_value(":owner", &owner)
                    .bind_value(":lease", clock.now_millis() + LEASE_DURATION)
                    .bind_value(":now", clock.now_millis())
                    .send_request(deadline)
            });
            if let WriteResult::Applied(Some(LockItem { fencing_token })) = result.await? {
                return Ok(Self { customers, owner, fencing_token });
            } else if !std::mem::replace(&mut has_notified, true) {
                eprintln!(
                    "Waiting for another import or erasure. If it crashed, its lock expires in 30 s."
                );
            }
            if acquire_deadline.try_sleep(POLL_INTERVAL).await.is_err() {
                bail!("another import has held the lock for an hour; nothing was written");
            }
        }
    }

    pub async fn renew_lease(&self) -> anyhow::Result<()> {
        let CustomerTable { table, clock } = self.customers;
        let is_renewed = self.customers.retry_with_backoff(|deadline| {
            (table.update_item(LOCK_KEY, "SET #lease = :lease").with_condition("#owner = :owner"))
                .bind_value(":lease", clock.now_millis() + LEASE_DURATION)
                .bind_value(":owner", &self.owner)
                .try_apply(deadline)
        });
        ensure!(
            is_renewed.await?,
            "the lease expired and another import acquired the lock; run this command again"
        );
        Ok(())
    }
}
