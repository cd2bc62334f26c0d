//! The webhook queue.

use aws_sdk_sqs::types::SendMessageBatchRequestEntry;
use futures::future::try_join_all;
use shared::{
    AppContext, Deadline, Error, aws,
    aws::{sqs, sqs::Queue},
};

use super::delivery::Delivery;

const MAX_BATCH_MESSAGES: usize = 10;
const MAX_BATCH_BYTES: usize = 256 * 1024;

pub fn open_webhook_queue(context: &AppContext) -> Result<Queue, Error> {
    context.open_queue("SWITCHBOARD_WEBHOOK_QUEUE")
}

/// Sends `deliveries` in as few calls as SQS allows. After an error, some may have been enqueued.
pub async fn enqueue_deliveries(
    queue: &Queue,
    deliveries: &[Delivery],
    deadline: Deadline,
) -> Result<(), Error> {
    let (mut batches, mut batch_bytes) = (Vec::<Vec<_>>::new(), 0);
    for (index, delivery) in deliveries.iter().enumerate() {
        let body = sqs::serialize_body(delivery)?;
        let message_bytes = body.len();
        let entry = SendMessageBatchRequestEntry::builder().id(index.to_string());
        let entry = entry.message_body(body).message_group_id(&delivery.webhook).build()?;
        batch_bytes += message_bytes;
        match batches.last_mut() {
            Some(batch) if batch.len() < MAX_BATCH_MESSAGES && batch_bytes <= MAX_BATCH_BYTES => {
                batch.push(entry)
            }
            _ => {
                batches.push(vec![entry]);
                batch_bytes = message_bytes;
            }
        }
    }
    let requests = batches.into_iter().map(|batch| {
        let request = queue.client.send_message_batch().queue_url(&queue.url);
        aws::await_operation(deadline, request.set_entries(Some(batch)).send())
    });
    match try_join_all(requests).await?.iter().flat_map(|output| &output.failed).next() {
        Some(failure) => Err(format!("SQS rejected a webhook delivery: {}", failure.code).into()),
        None => Ok(()),
    }
}
