//! AWS error responses and failure modes that the emulators do not produce.

use serde_json::{Value, json};

use crate::{
    aws::response::AwsResponse,
    call::{Service, ServiceCall},
};

pub(crate) fn build_throttling_error(call: &ServiceCall) -> AwsResponse {
    let error_type = match call.service {
        // SDKs do not retry a cancelled transaction.
        _ if call.operation == "TransactWriteItems" => {
            return build_cancellation_error(
                call,
                "ThrottlingError",
                "Throughput exceeds the current capacity",
            );
        }
        Service::DynamoDb => "ProvisionedThroughputExceededException",
        Service::Sqs => "RequestThrottled",
        _ => "ThrottlingException",
    };
    AwsResponse::from_error(400, error_type, "Rate exceeded")
}

pub(crate) fn build_status_error(status: u16) -> AwsResponse {
    let error_type = match status {
        503 => "ServiceUnavailable",
        500.. => "InternalServerError",
        _ => "AccessDeniedException",
    };
    AwsResponse::from_error(status, error_type, "injected")
}

pub(crate) fn build_conflict_error(call: &ServiceCall) -> AwsResponse {
    const CONFLICT_MESSAGE: &str = "Transaction is ongoing for the item";
    if call.operation != "TransactWriteItems" {
        return AwsResponse::from_error(400, "TransactionConflictException", CONFLICT_MESSAGE);
    }
    build_cancellation_error(call, "TransactionConflict", CONFLICT_MESSAGE)
}

/// A `TransactionCanceledException` that attributes `code` to the first item.
fn build_cancellation_error(call: &ServiceCall, code: &str, message: &str) -> AwsResponse {
    let mut reasons = vec![json!({ "Code": code, "Message": message })];
    reasons.resize(call.targets.len(), json!({ "Code": "None" }));
    let body = json!({
        "__type": "TransactionCanceledException",
        "Message": "Transaction cancelled, please refer cancellation reasons for specific reasons",
        "CancellationReasons": reasons,
    });
    AwsResponse::new(400, body.to_string())
}

/// Makes every condition expression true. Removing one would leave its attribute names unused,
/// which DynamoDB rejects.
pub(crate) fn disable_conditions(request: &mut Value) {
    match request {
        Value::Array(actions) => actions.iter_mut().for_each(disable_conditions),
        Value::Object(members) => match members.get_mut("ConditionExpression") {
            Some(Value::String(condition)) => *condition += " OR attribute_not_exists(never_set)",
            _ => members.values_mut().for_each(disable_conditions),
        },
        _ => {}
    }
}
