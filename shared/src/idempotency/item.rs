//! The stored format. Its attribute names also appear in the expressions of `lock` and `recovery`.

use serde::{Deserialize, Serialize};

use crate::{
    api::ApiResponse,
    aws::dynamodb::{Table, Version, WriteRequest},
    runtime::time::{UnixMicros, UnixMillis, UnixSeconds},
};

pub(super) type ItemVersion = Version<1>;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct IdempotencyItem {
    pub v: ItemVersion,
    pub owner: String,
    #[serde(rename = "content")]
    pub payload_hash: String,
    /// After this time the item is treated as absent.
    #[serde(rename = "until")]
    pub expires_at: UnixMillis,
    /// An owner that has stored no response by this time is assumed to have crashed.
    #[serde(rename = "lease")]
    pub lease_expires_at: UnixMillis,
    #[serde(rename = "reply", skip_serializing_if = "Option::is_none")]
    pub response: Option<ApiResponse>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<String>,
    #[serde(rename = "will", skip_serializing_if = "Option::is_none")]
    pub crash_record: Option<String>,
    /// When crash recovery may commit `crash_record`. It is a key of the index that the sweep scans.
    #[serde(rename = "due", skip_serializing_if = "Option::is_none")]
    pub recover_at: Option<UnixMicros>,
    pub ttl: UnixSeconds,
}

impl IdempotencyItem {
    pub fn build_put<'a>(&self, table: &'a Table, key: &str) -> WriteRequest<'a> {
        table.put_item(key, self).with_version_guard(self.v)
    }
}
