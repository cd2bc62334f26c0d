//! Backward compatibility of stored formats. These tests use only the routes, the
//! event sources and the command, so they do not depend on how the code represents a format.

mod audit;
mod customers;
mod dispatch;
mod idempotency;
mod newer_versions;
mod scenario;
mod secrets;
mod stats;
mod tokens;
mod webhooks;

use std::{fs, time::Duration};

use sandbox::{Sandbox, ServiceCall};
use scenario::{Scenario, list_files, read_fixture_files};
use serde_json::{Value, json};

use crate::support::{self, TestResponse, build_get, build_post};

#[test]
fn every_fixture_file_and_scenario_is_used_by_a_test() {
    let sources = list_files("tests/stored").into_iter();
    // newer_versions.rs is excluded: it does not test reading the captured version.
    let sources = sources.filter(|path| !path.ends_with("newer_versions.rs"));
    let source: String = sources.map(|path| fs::read_to_string(path).unwrap()).collect();

    for (format, file) in read_fixture_files() {
        assert!(!file.scenarios.is_empty(), "{format}.json has no scenario");
        for (name, capture) in file.scenarios {
            assert!(!capture.entries.is_empty(), "{format}.json has no entry in {name}");
            assert!(source.contains(&format!("{name:?}")), "no test reads {name} of {format}.json");
        }
    }
    for path in list_files("tests/fixtures/stored") {
        let name = path.file_name().unwrap().to_str().unwrap();
        let is_included = source.contains(&format!("fixtures/stored/{name}\""));
        assert!(name.ends_with(".json") || is_included, "no test includes {name}");
    }
}

#[test]
fn architecture_page_lists_every_stored_format() {
    let page = include_str!("../../docs/architecture.md");
    for name in read_fixture_files().into_keys() {
        let (format, _) = name.rsplit_once(".v").unwrap();
        assert!(page.contains(&format!("\n| `{format}` |")), "no row for {format}");
    }
}

/// Sends a captured request again.
async fn resend_request(sandbox: &Sandbox, exchange: &Value) -> TestResponse {
    let path = exchange["path"].as_str().unwrap();
    let request = match exchange.get("body") {
        Some(body) => build_post(sandbox, path, body.clone()),
        None => build_get(sandbox, path),
    };
    match exchange["requestId"].as_str() {
        Some(request_id) => request.with_request_id(request_id).send_request().await,
        None => request.send_request().await,
    }
}

fn parse_json_text(text: &Value) -> Value {
    serde_json::from_str(text.as_str().unwrap()).unwrap()
}

/// As `assert_eq`, except that objects in `actual` may have additional fields.
#[track_caller]
fn assert_json_includes(actual: &Value, expected: &Value) {
    fn find_mismatch(actual: &Value, expected: &Value, path: &str) -> Option<String> {
        match (actual, expected) {
            (Value::Object(_), Value::Object(fields)) => fields.iter().find_map(|(name, field)| {
                find_mismatch(&actual[name], field, &format!("{path}.{name}"))
            }),
            (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
                let mut pairs = actual.iter().zip(expected).enumerate();
                pairs.find_map(|(index, (actual, expected))| {
                    find_mismatch(actual, expected, &format!("{path}[{index}]"))
                })
            }
            _ if actual == expected => None,
            _ if actual.is_number() && actual.as_f64() == expected.as_f64() => None,
            _ => Some(format!("{path} is {actual}, expected {expected}")),
        }
    }
    if let Some(mismatch) = find_mismatch(actual, expected, "$") {
        panic!("{mismatch}, in {actual}");
    }
}

/// Runs the command, asserts that it succeeds, and returns its standard output.
async fn run_command(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let output = support::run_cli(sandbox, arguments).await;
    assert!(output.is_success, "{arguments:?}: {}", output.stderr);
    output.stdout
}

async fn read_audit_records(sandbox: &Sandbox, filters: &[&str]) -> Vec<Value> {
    sandbox.wait_until_idle().await;
    let lines = run_command(sandbox, &[&["audit", "--format", "jsonl"], filters].concat()).await;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

async fn send_message(sandbox: &Sandbox, thread_id: &str, text: &str) -> TestResponse {
    let body = json!({"channelId": "chat", "threadId": thread_id, "text": text});
    build_post(sandbox, "/api/v1/messages", body).with_request_id(text).send_request().await
}

async fn send_lookup(sandbox: &Sandbox, fields: Value) -> TestResponse {
    build_post(sandbox, "/api/v1/cxone/eds/lookup", json!({"data": fields})).send_request().await
}

fn get_calls(sandbox: &Sandbox, operation: &str) -> Vec<ServiceCall> {
    sandbox.get_calls().into_iter().filter(|call| call.operation == operation).collect()
}

async fn get_webhook_bodies(sandbox: &Sandbox, receiver: &str) -> Value {
    sandbox.wait_until_idle().await;
    sandbox.get_webhooks(receiver).iter().map(|webhook| webhook.parse_json()).collect()
}
