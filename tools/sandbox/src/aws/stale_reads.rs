//! Simulates eventually consistent reads.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    aws::{
        dynamodb::{DynamoDbEmulator, is_write},
        response::AwsResponse,
        secrets::SecretsEmulator,
    },
    call::{CallTarget, ServiceCall},
};

/// The period after a write in which a read can return the previous value.
const STALE_READ_WINDOW: SignedDuration = SignedDuration::from_secs(10);

/// For each recently written item or secret, the read response from before that write.
#[derive(Default)]
pub(crate) struct StaleReadCache(Mutex<HashMap<ItemKey, (Timestamp, AwsResponse)>>);

/// Resource name, partition key and sort key.
pub(crate) type ItemKey = (String, Option<String>, Option<String>);

fn build_item_key(target: &CallTarget) -> ItemKey {
    (target.resource.clone(), target.key.clone(), target.sort_key.clone())
}

impl StaleReadCache {
    pub async fn record_previous_values(
        &self,
        dynamodb: &DynamoDbEmulator,
        secrets: &SecretsEmulator,
        call: &ServiceCall,
    ) {
        for target in &call.targets {
            let previous_response = match call.operation.as_str() {
                "PutSecretValue" | "CreateSecret" => {
                    secrets
                        .call_operation("GetSecretValue", &json!({ "SecretId": target.resource }))
                        .await
                }
                operation if is_write(operation) => {
                    dynamodb.call_operation("GetItem", dynamodb.build_get_request(target))
                }
                _ => return,
            };
            let mut cache = self.0.lock();
            if cache.len() == cache.capacity() {
                cache.retain(|_, (written_at, _)| {
                    call.arrived_at.duration_since(*written_at) < STALE_READ_WINDOW
                });
            }
            cache.insert(build_item_key(target), (call.arrived_at, previous_response));
        }
    }

    pub fn get_stale_response(&self, call: &ServiceCall, request: &Value) -> Option<AwsResponse> {
        let (written_at, previous_response) =
            self.0.lock().get(&build_item_key(call.targets.first()?))?.clone();
        let is_known_version = |version: &Value| {
            previous_response
                .clone()
                .into_json()
                .is_ok_and(|secret| secret["VersionId"] == *version)
        };
        (call.arrived_at.duration_since(written_at) < STALE_READ_WINDOW).then(|| {
            match request.get("VersionId") {
                Some(version) if !is_known_version(version) => {
                    AwsResponse::from_error(400, "ResourceNotFoundException", "no such version")
                }
                _ => previous_response.clone(),
            }
        })
    }
}
