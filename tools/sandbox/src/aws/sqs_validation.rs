//! SQS's request validation, most of which the emulator lacks.

use std::collections::HashSet;

use serde_json::Value;

use crate::json::JsonExt;

const MAX_DELAY_SECONDS: u64 = 900;
/// The emulator's limit, which is below that of SQS.
const MAX_BODY_BYTES: usize = 256 << 10;

/// An SQS error code and its message.
pub(super) type ValidationError = (&'static str, &'static str);

pub(super) fn check_message(message: &Value) -> Result<(), ValidationError> {
    let reject_parameter = |reason| Err(("InvalidParameterValue", reason));
    let body = message["MessageBody"].as_text();
    let is_valid_body_char =
        |character| matches!(character, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    let is_valid_group_id = |id: &str| {
        (1..=128).contains(&id.len()) && id.chars().all(|character| character.is_ascii_graphic())
    };
    let is_valid_delay =
        |delay: &Value| delay.as_u64().is_some_and(|delay| delay <= MAX_DELAY_SECONDS);
    if !body.chars().all(is_valid_body_char) {
        Err(("InvalidMessageContents", "MessageBody contains invalid characters"))
    } else if body.is_empty() || body.len() > MAX_BODY_BYTES {
        reject_parameter("MessageBody must be 1 byte to 256 KiB")
    } else if !message.get("DelaySeconds").is_none_or(is_valid_delay) {
        reject_parameter("DelaySeconds must be from 0 to 900")
    } else if !message["MessageGroupId"].as_str().is_none_or(is_valid_group_id) {
        reject_parameter("MessageGroupId must be 1 to 128 letters, digits and punctuation marks")
    } else if message["MessageAttributes"].iter_entries().next().is_some() {
        reject_parameter("the sandbox does not support MessageAttributes")
    } else {
        Ok(())
    }
}

pub(super) fn check_batch(entries: &[Value]) -> Result<(), ValidationError> {
    let ids: HashSet<_> = entries.iter().map(|entry| entry["Id"].as_text()).collect();
    let is_valid_id_char =
        |character: char| character.is_ascii_alphanumeric() || character == '-' || character == '_';
    if entries.is_empty() {
        Err(("EmptyBatchRequest", "Entries is empty"))
    } else if entries.len() > 10 {
        Err(("TooManyEntriesInBatchRequest", "Entries has more than 10 elements"))
    } else if ids.len() < entries.len() {
        Err(("BatchEntryIdsNotDistinct", "Entries contains a duplicate Id"))
    } else if !ids.iter().all(|id| (1..=80).contains(&id.len()) && id.chars().all(is_valid_id_char))
    {
        Err(("InvalidBatchEntryId", "Id must be 1 to 80 letters, digits, hyphens and underscores"))
    } else if entries.iter().map(|entry| entry["MessageBody"].as_text().len()).sum::<usize>()
        > 1 << 20
    {
        Err(("BatchRequestTooLong", "the message bodies exceed 1 MiB in total"))
    } else {
        Ok(())
    }
}
