//! Tombstones: the hashes of forgotten customers' ids and keys, which imports exclude.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use shared::aws::dynamodb::{Version, keys::TOMBSTONE_PARTITION};

use super::table::CustomerTable;

#[derive(Serialize, Deserialize)]
pub struct Tombstone {
    v: Version<1>,
    pk: String,
    /// The hash of an id or a key.
    #[serde(rename = "sk")]
    pub hash: String,
    /// Other customers have this key too, so it does not identify a row.
    #[serde(rename = "shared")]
    is_shared: bool,
    /// The hash of the argument of `forget`.
    #[serde(rename = "by")]
    pub requested_key: String,
}

impl Tombstone {
    pub fn new(hash: &str, is_shared: bool, requested_key: &str) -> Self {
        let (pk, requested_key) = (TOMBSTONE_PARTITION.into(), requested_key.into());
        Self { v: Version, pk, hash: hash.into(), is_shared, requested_key }
    }
}

/// Maps each tombstone's hash to `is_shared`.
pub struct TombstoneSet(HashMap<String, bool>);

impl TombstoneSet {
    pub async fn read_all(customers: &CustomerTable) -> anyhow::Result<Self> {
        let tombstones = customers.query_partition::<Tombstone>(TOMBSTONE_PARTITION).await?;
        let pairs = tombstones.into_iter().map(|tombstone| (tombstone.hash, tombstone.is_shared));
        Ok(Self(pairs.collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, hash: &str) -> bool {
        self.0.contains_key(hash)
    }

    /// Whether a row that has the id or key `hash` is a forgotten customer's.
    pub fn identifies_customer(&self, hash: &str) -> bool {
        self.0.get(hash) == Some(&false)
    }
}
