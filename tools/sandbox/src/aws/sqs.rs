//! SQS, emulated by rustack and driven by the sandbox's clock.
//!
//! The emulator's timers use real time, so none is used. A message is enqueued when its delay
//! expires. A received message gets the maximum visibility timeout, and is made visible again when
//! its actual timeout expires on the sandbox's clock.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use rustack_sqs_core::{config::SqsConfig, handler::RustackSqsHandler, provider::RustackSqs};
use rustack_sqs_http::{
    dispatch::SqsHandler, response::error_to_response, router::resolve_operation,
};
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use crate::{
    aws::{
        response::{AwsResponse, build_target_header},
        sqs_validation::{ValidationError, check_batch, check_message},
    },
    change_notifier::ChangeNotifier,
    clock::SimulatedClock,
    json::JsonExt,
    template::{Template, account::ACCOUNT_ID, parse_queue_name},
};

const DEFAULT_VISIBILITY_TIMEOUT_SECONDS: u64 = 30;
const MAX_VISIBILITY_TIMEOUT_SECONDS: u64 = 43_200;

pub(crate) struct SqsEmulator {
    emulator: RustackSqsHandler,
    queues: HashMap<String, Arc<QueueState>>,
    /// The redelivery task of each in-flight message, keyed by receipt handle.
    in_flight: Mutex<HashMap<String, AbortHandle>>,
    clock: Arc<SimulatedClock>,
    notifier: Arc<ChangeNotifier>,
}

struct QueueState {
    name: String,
    url: String,
    visibility_timeout_seconds: u64,
    delayed_count: AtomicUsize,
}

impl SqsEmulator {
    pub async fn from_template(
        template: &Template,
        endpoint: &str,
        clock: &Arc<SimulatedClock>,
        notifier: &Arc<ChangeNotifier>,
    ) -> anyhow::Result<Arc<Self>> {
        let mut sqs = Self {
            emulator: RustackSqsHandler::new(Arc::new(RustackSqs::new(SqsConfig::default()))),
            queues: HashMap::new(),
            in_flight: Mutex::default(),
            clock: clock.clone(),
            notifier: notifier.clone(),
        };
        // A dead-letter queue must exist before the queue that references it.
        let mut definitions: Vec<_> = template.iter_properties("AWS::SQS::Queue").collect();
        definitions.sort_by_key(|queue| queue.get("RedrivePolicy").is_some());
        for properties in definitions {
            let name = properties["QueueName"].to_plain_string();
            let redrive = properties
                .get("RedrivePolicy")
                .map(|policy| ("RedrivePolicy", policy.to_plain_string()));
            let request = json!({ "QueueName": name, "Attributes": Value::from_iter(redrive) });
            sqs.call_emulator("CreateQueue", &request).await.require_success(&name)?;
            let queue = QueueState {
                url: format!("{endpoint}/{ACCOUNT_ID}/{name}"),
                name: name.clone(),
                visibility_timeout_seconds: properties["VisibilityTimeout"]
                    .parse_u64()
                    .unwrap_or(DEFAULT_VISIBILITY_TIMEOUT_SECONDS),
                delayed_count: AtomicUsize::new(0),
            };
            sqs.queues.insert(name, Arc::new(queue));
        }
        Ok(Arc::new(sqs))
    }

    /// Calls `queue` on behalf of Lambda's poller, bypassing the call log and fault injection.
    pub async fn call_as_poller(
        self: &Arc<Self>,
        operation: &str,
        queue: &str,
        mut request: Value,
    ) -> Value {
        request["QueueUrl"] = json!(self.queues.get(queue).map(|queue| &queue.url));
        self.call_operation(operation, request).await.into_json().unwrap_or_default()
    }

    pub(super) async fn call_operation(
        self: &Arc<Self>,
        operation: &str,
        request: Value,
    ) -> AwsResponse {
        let name =
            parse_queue_name(request.get("QueueUrl").unwrap_or(&request["QueueName"]).as_text());
        let Some(queue) = self.queues.get(name) else {
            return self.call_emulator(operation, &request).await;
        };
        let response = match operation {
            "GetQueueUrl" => Ok(json!({ "QueueUrl": queue.url })),
            "SendMessage" => self.send_message(queue, &request).await.map_err(to_error_response),
            "SendMessageBatch" => {
                self.send_batch(queue, get_batch_entries(&request)).await.map_err(to_error_response)
            }
            "ReceiveMessage" => self.receive_messages(queue, request).await,
            "GetQueueAttributes" => self.get_attributes(queue, &request).await,
            "DeleteMessage" | "DeleteMessageBatch" => {
                for entry in get_batch_entries(&request) {
                    self.cancel_redelivery(entry["ReceiptHandle"].as_text());
                }
                return self.call_emulator(operation, &request).await;
            }
            "ChangeMessageVisibility" | "ChangeMessageVisibilityBatch" => Err(to_error_response((
                "UnsupportedOperation",
                "the sandbox does not support changing message visibility",
            ))),
            _ => return self.call_emulator(operation, &request).await,
        };
        response.map_or_else(|error| error, |response| AwsResponse::from_json(&response))
    }

    async fn call_emulator(&self, operation: &str, request: &Value) -> AwsResponse {
        let response = async {
            let operation =
                resolve_operation(&build_target_header(format!("AmazonSQS.{operation}")))?;
            self.emulator.handle_operation(operation, request.to_string().into()).await
        };
        AwsResponse::from_http(
            response.await.unwrap_or_else(|error| error_to_response(&error, "sandbox")),
        )
        .await
    }

    async fn send_message(
        self: &Arc<Self>,
        queue: &Arc<QueueState>,
        entry: &Value,
    ) -> Result<Value, ValidationError> {
        check_message(entry)?;
        let message = json!({ "QueueUrl": queue.url, "MessageBody": entry["MessageBody"] });
        if let Some(delay @ 1..) = entry["DelaySeconds"].parse_u64() {
            queue.delayed_count.fetch_add(1, SeqCst);
            let (sqs, queue) = (self.clone(), queue.clone());
            let timer = self.clock.create_timer_after(Duration::from_secs(delay));
            tokio::spawn(async move {
                let _busy_guard = timer.wait_for_expiry().await;
                sqs.call_emulator("SendMessage", &message).await;
                queue.delayed_count.fetch_sub(1, SeqCst);
                sqs.notifier.notify_resource(&queue.name);
            });
        } else {
            let result = self.call_emulator("SendMessage", &message).await.into_json();
            result.map_err(|_| ("InvalidParameterValue", "the message is malformed"))?;
            self.notifier.notify_resource(&queue.name);
        }
        // A delayed message has no id yet, and no sender reads the id.
        Ok(json!({ "MessageId": shared::ids::generate_random() }))
    }

    async fn send_batch(
        self: &Arc<Self>,
        queue: &Arc<QueueState>,
        entries: &[Value],
    ) -> Result<Value, ValidationError> {
        check_batch(entries)?;
        let (mut successful_entries, mut failed_entries) = (Vec::new(), Vec::new());
        for entry in entries {
            let id = &entry["Id"];
            match self.send_message(queue, entry).await {
                Ok(send_output) => successful_entries
                    .push(json!({ "Id": id, "MessageId": send_output["MessageId"] })),
                Err((code, reason)) => failed_entries.push(
                    json!({ "Id": id, "Code": code, "Message": reason, "SenderFault": true }),
                ),
            }
        }
        Ok(json!({ "Successful": successful_entries, "Failed": failed_entries }))
    }

    async fn receive_messages(
        self: &Arc<Self>,
        queue: &Arc<QueueState>,
        mut request: Value,
    ) -> Result<Value, AwsResponse> {
        let visibility_timeout_seconds =
            request["VisibilityTimeout"].parse_u64().unwrap_or(queue.visibility_timeout_seconds);
        request["VisibilityTimeout"] =
            json!(visibility_timeout_seconds.max(MAX_VISIBILITY_TIMEOUT_SECONDS));
        let response = self.call_emulator("ReceiveMessage", &request).await.into_json()?;
        for message in response["Messages"].as_list() {
            self.schedule_redelivery(
                queue,
                message["ReceiptHandle"].as_text(),
                visibility_timeout_seconds,
            );
        }
        Ok(response)
    }

    fn schedule_redelivery(
        self: &Arc<Self>,
        queue: &Arc<QueueState>,
        receipt_handle: &str,
        delay_seconds: u64,
    ) {
        let timer = self.clock.create_timer_after(Duration::from_secs(delay_seconds));
        let (sqs, queue, owned_handle) = (self.clone(), queue.clone(), receipt_handle.to_owned());
        let mut in_flight = self.in_flight.lock();
        let redelivery = tokio::spawn(async move {
            let _busy_guard = timer.wait_for_expiry().await;
            sqs.in_flight.lock().remove(&owned_handle);
            let request = json!({ "QueueUrl": queue.url, "ReceiptHandle": owned_handle, "VisibilityTimeout": 0 });
            sqs.call_emulator("ChangeMessageVisibility", &request).await;
            sqs.notifier.notify_resource(&queue.name);
        });
        in_flight.insert(receipt_handle.to_owned(), redelivery.abort_handle());
    }

    /// Cancels the redelivery of the message with `receipt_handle`.
    fn cancel_redelivery(&self, receipt_handle: &str) {
        if let Some(redelivery) = self.in_flight.lock().remove(receipt_handle) {
            redelivery.abort();
        }
    }

    async fn get_attributes(
        &self,
        queue: &QueueState,
        request: &Value,
    ) -> Result<Value, AwsResponse> {
        let mut response = self.call_emulator("GetQueueAttributes", request).await.into_json()?;
        if let Some(count) = response.pointer_mut("/Attributes/ApproximateNumberOfMessagesDelayed")
        {
            *count = json!(queue.delayed_count.load(SeqCst).to_string());
        }
        Ok(response)
    }
}

/// The entries of a batch, or the request itself.
fn get_batch_entries(request: &Value) -> &[Value] {
    request.get("Entries").map_or(std::slice::from_ref(request), JsonExt::as_list)
}

fn to_error_response((code, reason): ValidationError) -> AwsResponse {
    AwsResponse::from_error(400, code, reason)
}
