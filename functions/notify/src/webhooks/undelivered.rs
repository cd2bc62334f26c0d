//! Dead letters: deliveries that failed permanently, stored in the audit table until replayed.

use std::time::Duration;

use aws_sdk_dynamodb::types::AttributeValue::S;
use futures::{Stream, TryStreamExt, future::ready};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use shared::{
    AppContext, Deadline, Error,
    aws::{
        AwsError,
        dynamodb::{Version, keys::DEAD_LETTER_PARTITION},
        sqs::Queue,
    },
    runtime::time::UnixSeconds,
};

use super::delivery::Delivery;
use crate::audit::format::format_sortable_time;

pub struct DeadLetter {
    pub delivery: Delivery,
    /// The error of the last attempt.
    pub last_error: String,
    failed_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct DeadLetterItem {
    /// Absent in items of release 0.2.0.
    #[serde(default)]
    v: Version<1>,
    /// As JSON, since DynamoDB's maps would reorder the body.
    delivery: String,
    #[serde(rename = "why")]
    last_error: String,
    #[serde(rename = "kept")]
    failed_at: Timestamp,
    ttl: UnixSeconds,
}

fn build_sort_key(delivery: &Delivery) -> String {
    format!("{}#{}", format_sortable_time(delivery.time), delivery.id)
}

pub(super) async fn store_dead_letter(
    context: &AppContext,
    delivery: Delivery,
    last_error: &str,
    retention: Duration,
    deadline: Deadline,
) -> Result<(), Error> {
    let item = DeadLetterItem {
        v: Version,
        delivery: serde_json::to_string(&delivery)?,
        last_error: last_error.to_owned(),
        failed_at: context.clock.now(),
        ttl: (context.clock.now_millis() + retention).to_ttl(),
    };
    let put =
        context.audit_table.put_item((DEAD_LETTER_PARTITION, &*build_sort_key(&delivery)), &item);
    put.with_version_guard(item.v).try_apply(deadline).await?;
    Ok(())
}

/// Streams the unexpired dead letters, oldest event first.
pub fn stream_dead_letters(
    context: &AppContext,
) -> impl Stream<Item = Result<DeadLetter, AwsError>> + use<> {
    let query = (context.audit_table.client.query().key_condition_expression("pk = :pk"))
        .expression_attribute_values(":pk", S(DEAD_LETTER_PARTITION.into()))
        .consistent_read(true);
    let now = UnixSeconds::from(context.clock.now());
    let items = context
        .audit_table
        .query_items(query)
        .try_filter(move |item: &DeadLetterItem| ready(item.ttl > now));
    items.and_then(|DeadLetterItem { delivery, last_error, failed_at, .. }| {
        let delivery =
            serde_json::from_str(&delivery).map_err(|error| AwsError::Format(error.to_string()));
        ready(delivery.map(|delivery| DeadLetter { delivery, last_error, failed_at }))
    })
}

impl DeadLetter {
    /// Enqueues the delivery under its original id. Then deletes this dead letter, unless a newer
    /// failure has replaced it.
    pub async fn replay_delivery(
        self,
        context: &AppContext,
        queue: &Queue,
        deadline: Deadline,
    ) -> Result<(), AwsError> {
        let delivery = self.delivery.reset_retries(context.clock.now());
        queue.send_message(&delivery, &delivery.webhook, Duration::ZERO, deadline).await?;
        let delete =
            context.audit_table.delete_item((DEAD_LETTER_PARTITION, &*build_sort_key(&delivery)));
        delete
            .with_condition("#kept = :kept")
            .bind_value(":kept", self.failed_at)
            .try_apply(deadline)
            .await
            .map(drop)
    }
}
