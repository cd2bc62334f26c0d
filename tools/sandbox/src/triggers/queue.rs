//! The SQS event source mapping.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::{
    call::Service,
    clock::BusyGuard,
    json::JsonExt,
    template::{account::REGION, parse_queue_name},
    triggers::trigger::Trigger,
};

/// The maximum number of batches in flight if the template sets no `MaximumConcurrency`.
const DEFAULT_MAX_CONCURRENCY: u64 = 16;

struct QueuePoller {
    trigger: Trigger,
    queue: String,
}

pub(super) fn start_poller(trigger: Trigger) {
    let queue = parse_queue_name(trigger.properties["Queue"].as_text()).to_owned();
    let max_concurrency = trigger.properties["ScalingConfig"]["MaximumConcurrency"].parse_u64();
    let permits =
        Arc::new(Semaphore::new(max_concurrency.unwrap_or(DEFAULT_MAX_CONCURRENCY) as usize));
    let subscription = trigger.state.notifier.subscribe(&queue);
    let poller = Arc::new(QueuePoller { trigger, queue });
    tokio::spawn(async move {
        loop {
            let _busy_guard = subscription.wait_for_change().await;
            while poller.trigger.is_enabled()
                && let Ok(permit) = permits.clone().try_acquire_owned()
                && let batch = poller.receive_batch().await
                && !batch.is_empty()
            {
                let (poller, busy_guard) = (poller.clone(), poller.trigger.state.clock.mark_busy());
                tokio::spawn(async move {
                    let _busy_guard = poller.process_batch(busy_guard, &batch).await;
                    drop(permit);
                    poller.trigger.state.notifier.notify_resource(&poller.queue);
                });
            }
        }
    });
}

impl QueuePoller {
    async fn receive_batch(&self) -> Vec<Value> {
        let batch_size = self.trigger.get_batch_size(10).min(10);
        let request = json!({ "MaxNumberOfMessages": batch_size, "AttributeNames": ["All"] });
        let response = self.call_queue("ReceiveMessage", request).await;
        response["Messages"].as_list().iter().map(|message| self.build_record(message)).collect()
    }

    async fn process_batch(&self, busy_guard: BusyGuard, batch: &[Value]) -> BusyGuard {
        let event = json!({ "Records": batch }).to_string();
        let (busy_guard, response) = self
            .trigger
            .deliver_event(busy_guard, Service::QueueDelivery, &self.queue, event)
            .await;
        let ids: Vec<_> = batch.iter().map(|record| record["messageId"].as_text()).collect();
        for (record, has_failed) in
            batch.iter().zip(self.trigger.get_failure_flags(response.as_deref(), &ids))
        {
            if !has_failed {
                self.call_queue(
                    "DeleteMessage",
                    json!({ "ReceiptHandle": record["receiptHandle"] }),
                )
                .await;
            }
        }
        busy_guard
    }

    async fn call_queue(&self, operation: &str, request: Value) -> Value {
        self.trigger.state.aws.queues.call_as_poller(operation, &self.queue, request).await
    }

    fn build_record(&self, message: &Value) -> Value {
        json!({
            "messageId": message["MessageId"],
            "receiptHandle": message["ReceiptHandle"],
            "body": message["Body"],
            "attributes": message["Attributes"],
            "messageAttributes": {},
            "md5OfBody": message["MD5OfBody"],
            "eventSource": "aws:sqs",
            "eventSourceARN": self.trigger.properties["Queue"],
            "awsRegion": REGION,
        })
    }
}
