//! API Gateway events whose client-controlled parts would make `lambda_http` panic.

use sandbox::Sandbox;
use serde_json::{Value, json};

use super::{CONFIG, LOOKUP_PATH};
use crate::support::start_sandbox;

const METRICS_PATH: &str = "/api/v1/metrics";

/// The same request as an HTTP API event and as a REST API event.
fn build_events(sandbox: &Sandbox, method: &str, path: &str) -> [Value; 2] {
    let headers = json!({"x-api-key": sandbox.api_key()});
    let http = json!({"method": method, "sourceIp": "127.0.0.1"});
    [
        json!({"version": "2.0", "rawPath": path, "headers": headers, "requestContext": {"http": http}}),
        json!({
            "httpMethod": method, "path": path, "headers": headers,
            "requestContext": {"httpMethod": method, "stage": "prod"},
        }),
    ]
}

/// Returns the status code and the parsed body.
async fn send_event(sandbox: &Sandbox, function: &str, event: &Value) -> (u64, Value) {
    let response = sandbox.invoke_function(function, &event.to_string()).await.unwrap();
    let response: Value = serde_json::from_str(&response).unwrap();
    let body = serde_json::from_str(response["body"].as_str().unwrap()).unwrap();
    (response["statusCode"].as_u64().unwrap(), body)
}

#[tokio::test]
async fn unusual_query_parameter_does_not_affect_the_others() {
    let sandbox = start_sandbox("").await;
    for text in ["", "a b", "%", "%zz", "%ff", "#", "é", "\u{0}\n\u{7f}", "<\"`{|}\\>", "&&=&==?"]
    {
        let [mut http_event, mut rest_event] = build_events(&sandbox, "GET", METRICS_PATH);
        http_event["rawQueryString"] = format!("{text}={text}&minutes=7").into();
        rest_event["queryStringParameters"] = json!({text: text, "minutes": "7"});
        for event in [http_event, rest_event] {
            let (status_code, body) = send_event(&sandbox, "console", &event).await;
            assert_eq!((status_code, &body["data"]["minutes"]), (200, &json!(7)), "{event}");
        }
    }
}

#[tokio::test]
async fn host_and_forwarded_protocol_are_ignored() {
    let sandbox = start_sandbox("").await;
    for text in ["", "a b", "[", "a:99999", "://", "a/b?c#d", "é", "user@"] {
        for mut event in build_events(&sandbox, "GET", METRICS_PATH) {
            event["headers"]["Host"] = text.into();
            event["headers"]["X-Forwarded-Proto"] = text.into();
            event["requestContext"]["domainName"] = text.into();
            assert_eq!(send_event(&sandbox, "console", &event).await.0, 200, "{event}");
        }
    }
}

#[tokio::test]
async fn path_with_any_character_is_not_found() {
    let sandbox = start_sandbox("").await;
    let characters = ('\u{0}'..='\u{7f}').chain(['é', '\u{ffff}']);
    for path in characters.map(|character| format!("/{character}x{character}")) {
        for event in build_events(&sandbox, "GET", &path) {
            assert_eq!(send_event(&sandbox, "console", &event).await.0, 404, "{event}");
        }
    }
}

#[tokio::test]
async fn oversized_path_or_query_is_rejected() {
    let sandbox = start_sandbox("").await;
    // Percent-encoded, the first length fits in a URI and the second does not.
    for (length, expected_status) in [(6_000, 200), (22_000, 413)] {
        let [mut http_event, mut rest_event] = build_events(&sandbox, "GET", METRICS_PATH);
        http_event["rawQueryString"] = format!("a={}", "<".repeat(length)).into();
        rest_event["queryStringParameters"] = json!({"a": "<".repeat(length)});
        for event in [http_event, rest_event] {
            assert_eq!(send_event(&sandbox, "console", &event).await.0, expected_status);
        }
    }
    for event in build_events(&sandbox, "GET", &format!("/{}", "<".repeat(22_000))) {
        assert_eq!(send_event(&sandbox, "console", &event).await.0, 413);
    }
}

#[tokio::test]
async fn base64_body_is_decoded_or_rejected() {
    let sandbox = start_sandbox(CONFIG).await;
    for (encoded_body, expected_status, expected_text) in [
        // customerId=1001
        ("Y3VzdG9tZXJJZD0xMDAx", 200, r#""found":true"#),
        ("customerId=1001", 400, "not base64"),
        ("Y", 400, "not base64"),
        ("/w==", 400, "not UTF-8"),
    ] {
        for mut event in build_events(&sandbox, "POST", LOOKUP_PATH) {
            event["body"] = encoded_body.into();
            event["isBase64Encoded"] = true.into();
            let (status_code, body) = send_event(&sandbox, "lookup", &event).await;
            assert_eq!(status_code, expected_status, "{body}");
            assert!(body.to_string().contains(expected_text), "{body}");
        }
    }
}
