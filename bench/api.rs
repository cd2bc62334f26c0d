//! A client for the sandbox's API.

use std::time::Duration;

use sandbox::Sandbox;
use serde_json::Value;
use shared::http::{HttpRequest, HttpResponse, Method};

/// Posts `body` with a valid key and a new request id.
pub async fn post_json(sandbox: &Sandbox, path: &str, body: Value) -> anyhow::Result<HttpResponse> {
    let request = HttpRequest::new(Method::POST, format!("{}{path}", sandbox.api_url()).parse()?)
        .with_json(&body)
        .with_header("x-api-key".parse()?, sandbox.api_key().parse()?)
        .with_header("x-cxone-request-id".parse()?, shared::ids::generate_random().parse()?);
    let context = sandbox.context();
    Ok(context
        .http
        .send_once(&request, context.clock.create_deadline(Duration::from_secs(600)))
        .await?)
}
