//! A message's item. A final message carries its audit record (a transactional outbox).

use serde::Serialize;
use shared::{
    Deadline,
    aws::{
        AwsError,
        dynamodb::{Table, WriteRequest, keys::MESSAGE_PREFIX},
    },
    runtime::time::{UnixMicros, UnixSeconds},
};

use crate::state::{message::Message, summary::build_audit_record};

#[derive(Serialize)]
struct MessageItem<'a> {
    #[serde(flatten)]
    message: &'a Message,
    #[serde(skip_serializing_if = "Option::is_none")]
    record: Option<String>,
    /// From this time the item counts as absent. A queued message has neither this nor a `ttl`.
    #[serde(rename = "until", skip_serializing_if = "Option::is_none")]
    expires_at: Option<UnixMicros>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl: Option<UnixSeconds>,
}

pub fn build_message_key(message_id: &str) -> String {
    format!("{MESSAGE_PREFIX}{message_id}")
}

pub async fn read_message(
    table: &Table,
    message_id: &str,
    deadline: Deadline,
) -> Result<Option<Message>, AwsError> {
    table.get_item(&*build_message_key(message_id), deadline).await
}

pub fn build_message_put<'a>(table: &'a Table, message: &Message) -> WriteRequest<'a> {
    let record = build_audit_record(message).map(|record| record.to_json());
    let expires_at = message.get_idempotency_expiry();
    let item = MessageItem { message, record, expires_at, ttl: expires_at.map(UnixMicros::to_ttl) };
    table.put_item(&*build_message_key(&message.id), &item)
}

/// As [`build_message_put`], on condition that the request id is not in use at `now`.
pub fn build_message_insert<'a>(
    table: &'a Table,
    message: &Message,
    now: UnixMicros,
) -> WriteRequest<'a> {
    let put = build_message_put(table, message);
    put.with_condition("attribute_not_exists(pk) OR #until <= :now").bind_value(":now", now)
}
