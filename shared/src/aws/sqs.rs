//! Sending to SQS, and reporting which messages of a batch failed.

use std::{collections::HashMap, time::Duration};

use aws_lambda_events::sqs::SqsBatchResponse;
use futures::future::join_all;
use serde::{Deserialize, Serialize};

use crate::{Deadline, Error, aws, aws::AwsError};

/// The maximum `DelaySeconds` of SQS.
pub const MAX_DELAY: Duration = Duration::from_secs(900);

#[derive(Clone)]
pub struct Queue {
    pub client: aws_sdk_sqs::Client,
    pub url: String,
}

impl Queue {
    pub fn new(client: aws_sdk_sqs::Client, url: &str) -> Self {
        Self { client, url: url.to_owned() }
    }

    /// Sends `message` as JSON, with `delay` rounded down to whole seconds. SQS fair queuing
    /// prevents one `group` from starving the others; a group is at most 128 visible ASCII
    /// characters.
    pub async fn send_message(
        &self,
        message: &impl Serialize,
        group: &str,
        delay: Duration,
        deadline: Deadline,
    ) -> Result<(), AwsError> {
        let request =
            self.client.send_message().queue_url(&self.url).message_body(serialize_body(message)?);
        let request =
            request.message_group_id(group).delay_seconds(delay.min(MAX_DELAY).as_secs() as i32);
        aws::await_operation(deadline, request.send()).await.map(drop)
    }
}

/// Serialises `message` as an SQS message body.
pub fn serialize_body(message: &impl Serialize) -> Result<String, AwsError> {
    let json =
        serde_json::to_string(message).map_err(|error| AwsError::Format(error.to_string()))?;
    // These are the only characters that SQS rejects and JSON does not escape.
    Ok(json.replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff"))
}

/// An SQS event. Only the fields in use are parsed, so an unexpected attribute cannot fail the
/// batch.
#[derive(Deserialize)]
pub struct SqsBatch {
    #[serde(rename = "Records")]
    records: Vec<SqsMessage>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SqsMessage {
    pub message_id: String,
    pub body: String,
    #[serde(default)]
    pub attributes: HashMap<String, String>,
}

/// Handles the messages of `event` concurrently. SQS redelivers only those that failed.
pub async fn handle_batch<Task: Future<Output = Result<(), Error>>>(
    event: SqsBatch,
    handle_message: impl Fn(SqsMessage) -> Task,
) -> SqsBatchResponse {
    let ids: Vec<_> = event.records.iter().map(|message| message.message_id.clone()).collect();
    let results = join_all(event.records.into_iter().map(handle_message)).await;
    let mut response = SqsBatchResponse::default();
    for (id, result) in ids.into_iter().zip(results) {
        if let Err(error) = result {
            tracing::error!(%error, id, "queued message failed; SQS will redeliver it");
            response.add_failure(id);
        }
    }
    response
}
