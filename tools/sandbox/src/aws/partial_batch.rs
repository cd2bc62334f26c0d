//! Simulates batch calls that succeed only in part.

use serde_json::{Value, json};

use crate::{
    aws::{
        AwsEmulators,
        fault_responses::{build_status_error, build_throttling_error},
        response::AwsResponse,
    },
    call::{Service, ServiceCall},
    json::JsonExt,
};

/// Applies the first half of a batch, and returns the second half as unprocessed.
pub(crate) async fn process_partial_batch(
    aws: &AwsEmulators,
    call: &ServiceCall,
    mut request: Value,
) -> AwsResponse {
    let (field, unprocessed_batch) = if call.service == Service::Sqs {
        let entry_failures = split_off_second_half(&mut request["Entries"]).into_iter();
        let entry_failures = entry_failures.map(
            |entry| json!({ "Id": entry["Id"], "Code": "InternalError", "SenderFault": false }),
        );
        let entry_failures: Value = entry_failures.collect();
        if request["Entries"].as_list().is_empty() {
            return AwsResponse::from_json(&json!({ "Successful": [], "Failed": entry_failures }));
        }
        ("Failed", entry_failures)
    } else {
        let mut unprocessed_batch = request["RequestItems"].clone();
        let Some(tables) = request["RequestItems"].as_object_mut() else {
            return build_status_error(500);
        };
        let is_read = call.operation == "BatchGetItem";
        let json_pointer = if is_read { "/Keys" } else { "" };
        tables.retain(|table, batch| {
            let (Some(processed_items), Some(unprocessed_items)) = (
                batch.pointer_mut(json_pointer),
                unprocessed_batch[table].pointer_mut(json_pointer),
            ) else {
                return true;
            };
            *unprocessed_items = json!(split_off_second_half(processed_items));
            !processed_items.as_list().is_empty()
        });
        // DynamoDB returns a throttling error if it can process no item of a batch.
        if tables.is_empty() {
            return build_throttling_error(call);
        }
        (if is_read { "UnprocessedKeys" } else { "UnprocessedItems" }, unprocessed_batch)
    };
    match aws.call_operation(call.service, &call.operation, request).await.into_json() {
        Ok(mut response) => {
            match &mut response[field] {
                Value::Array(failed_entries) => {
                    failed_entries.extend_from_slice(unprocessed_batch.as_list())
                }
                field_value => *field_value = unprocessed_batch,
            }
            AwsResponse::from_json(&response)
        }
        Err(error) => error,
    }
}

fn split_off_second_half(list: &mut Value) -> Vec<Value> {
    list.as_array_mut().map(|items| items.split_off(items.len() / 2)).unwrap_or_default()
}
