//! The sandbox's unit tests, which use a stub function whose behaviour is set by its event.

mod aws;
mod cxone;
mod lambda;

use std::time::Duration;

use aws_sdk_dynamodb::types::AttributeValue;
use serde_json::{Value, json};
use shared::{
    AppContext, Deadline, Error,
    http::{HttpRequest, HttpResponse, Method},
    runtime::handler::{Function, Handler, InitFuture},
};

use crate::{InvocationError, Sandbox, SandboxBuilder, Service, Stack, json::JsonExt};

const TABLE: &str = "switchboard-state";
const MINUTE: Duration = Duration::from_secs(60);

struct StubFunction(AppContext);

fn init_stub(context: AppContext) -> InitFuture {
    Box::pin(async move { Ok(Handler::new(&context, StubFunction(context.clone()))) })
}

impl Function for StubFunction {
    type Event = Value;
    type Response = Value;

    async fn handle_event(&self, event: Value, deadline: Deadline) -> Result<Value, Error> {
        if let Some(key) = event["put"].as_str() {
            put_item(&self.0, key).await?;
        }
        if let Some(url) = event["call"].as_str() {
            self.0.http.send_once(&HttpRequest::new(Method::POST, url.parse()?), deadline).await?;
        }
        if event["hang"] == true {
            std::future::pending::<()>().await;
        }
        let poison_records = event["Records"]
            .as_list()
            .iter()
            .filter(|record| record.to_string().contains("poison"));
        let failures = poison_records.map(|record| {
            json!({ "itemIdentifier": record.get("messageId").unwrap_or(&record["dynamodb"]["SequenceNumber"]) })
        });
        let failures: Value = failures.collect();
        Ok(json!({ "event": event, "now": self.0.clock.now(), "batchItemFailures": failures }))
    }
}

fn create_stub_builder() -> SandboxBuilder {
    let stack = Stack::new(include_str!("template.yaml"), &[("stub", init_stub)]);
    Sandbox::builder(stack).with_schedules(false)
}

async fn invoke_stub(sandbox: &Sandbox, event: Value) -> Result<Value, InvocationError> {
    let response = sandbox.invoke_function("stub", &event.to_string()).await?;
    Ok(serde_json::from_str(&response).unwrap())
}

fn to_string_attribute(value: &str) -> AttributeValue {
    AttributeValue::S(value.to_owned())
}

async fn put_item(context: &AppContext, key: &str) -> Result<(), Error> {
    context
        .aws
        .dynamodb
        .put_item()
        .table_name(TABLE)
        .item("pk", to_string_attribute(key))
        .send()
        .await?;
    Ok(())
}

async fn has_item(sandbox: &Sandbox, key: &str, is_consistent: bool) -> bool {
    let read = sandbox
        .context()
        .aws
        .dynamodb
        .get_item()
        .table_name(TABLE)
        .key("pk", to_string_attribute(key));
    read.consistent_read(is_consistent).send().await.unwrap().item.is_some()
}

fn create_test_deadline(sandbox: &Sandbox) -> Deadline {
    sandbox.context().clock.create_deadline(MINUTE)
}

async fn send_request(sandbox: &Sandbox, call: HttpRequest) -> HttpResponse {
    sandbox.context().http.send_once(&call, create_test_deadline(sandbox)).await.unwrap()
}

fn parse_body(response: &HttpResponse) -> Value {
    serde_json::from_slice(&response.body).unwrap()
}

/// The events that `service` has delivered.
fn get_delivered_events(sandbox: &Sandbox, service: Service) -> Vec<Value> {
    let calls = sandbox.get_calls().into_iter().filter(|call| call.service == service);
    calls.map(|call| serde_json::from_str(&call.body).unwrap()).collect()
}
