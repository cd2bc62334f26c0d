//! The HTTP endpoint that serves DynamoDB, SQS and Secrets Manager.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::Request;
use serde_json::Value;

use crate::{
    aws::{
        fault_responses::disable_conditions, partial_batch::process_partial_batch,
        response::AwsResponse,
    },
    call::{Service, ServiceCall},
    endpoints::{interceptor::intercept_call, server::ConnectionReset},
    fault::Fault,
    http_util::get_header,
    json::JsonExt,
    state::SandboxState,
    template::parse_queue_name,
};

pub(crate) async fn handle_aws_request(
    state: Arc<SandboxState>,
    request: Request<Bytes>,
) -> Result<Response, ConnectionReset> {
    let target = get_header(request.headers(), "x-amz-target");
    let (service, operation) = match target.split_once('.') {
        Some(("DynamoDB_20120810", operation)) => (Service::DynamoDb, operation),
        Some(("AmazonSQS", operation)) => (Service::Sqs, operation),
        Some(("secretsmanager", operation)) => (Service::SecretsManager, operation),
        _ => {
            return Ok(
                AwsResponse::from_error(400, "UnknownOperationException", target).into_response()
            );
        }
    };
    let body = String::from_utf8_lossy(request.body());
    let Ok(input @ Value::Object(_)) = serde_json::from_str(&body) else {
        return Ok(AwsResponse::from_error(
            400,
            "SerializationException",
            "request body is not a JSON object",
        )
        .into_response());
    };
    let call = ServiceCall::new(state.clock.now(), service, operation, &body)
        .with_instance_tag(get_header(request.headers(), "authorization"));
    let call = match service {
        Service::DynamoDb => {
            ServiceCall { targets: state.aws.dynamodb.extract_targets(operation, &input), ..call }
        }
        Service::Sqs => call.with_resource(parse_queue_name(
            input.get("QueueUrl").unwrap_or(&input["QueueName"]).as_text(),
        )),
        _ => call.with_resource(input.get("SecretId").unwrap_or(&input["Name"]).as_text()),
    };
    intercept_call(state.clone(), call, |call| async move {
        execute_call(&state, &call, input).await.into_response()
    })
    .await
}

async fn execute_call(state: &SandboxState, call: &ServiceCall, mut input: Value) -> AwsResponse {
    let aws = &state.aws;
    if let Err(denial) = aws.iam.authorize_call(call) {
        return AwsResponse::from_error(400, "AccessDeniedException", &denial);
    }
    if state.faults.has_fault(&Fault::StaleRead) {
        aws.stale_reads.record_previous_values(&aws.dynamodb, &aws.secrets, call).await;
    }
    match call.fault {
        Some(Fault::Unprocessed) => return process_partial_batch(aws, call, input).await,
        Some(Fault::IgnoreConditions) => disable_conditions(&mut input),
        Some(Fault::StaleRead)
            if let Some(stale_response) = aws.stale_reads.get_stale_response(call, &input) =>
        {
            return stale_response;
        }
        _ => {}
    }
    aws.call_operation(call.service, &call.operation, input).await
}
