//! The AWS JSON protocol.

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::http_util::to_status_code;

/// A response in the AWS JSON protocol.
#[derive(Clone)]
pub(crate) struct AwsResponse {
    pub(super) status: u16,
    /// SQS repeats its error codes in a header, which SDKs prefer.
    pub(super) query_error: Option<HeaderValue>,
    pub(super) body: Bytes,
}

impl AwsResponse {
    pub(super) fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self { status, query_error: None, body: body.into() }
    }

    pub(super) fn from_json(body: &Value) -> Self {
        Self::new(200, body.to_string())
    }

    pub fn from_error(status: u16, error_type: &str, message: &str) -> Self {
        Self::new(status, json!({ "__type": error_type, "message": message }).to_string())
    }

    pub(super) async fn from_http(response: http::Response<impl hyper::body::Body>) -> Self {
        let (parts, body) = response.into_parts();
        Self {
            status: parts.status.as_u16(),
            query_error: parts.headers.get(QUERY_ERROR_HEADER).cloned(),
            body: body.collect().await.map(|body| body.to_bytes()).unwrap_or_default(),
        }
    }

    pub(super) fn into_json(self) -> Result<Value, Self> {
        match self.status {
            200 => Ok(serde_json::from_slice(&self.body).unwrap_or_default()),
            _ => Err(self),
        }
    }

    /// For the sandbox's setup calls: converts an error response to an error that names `resource`.
    pub(super) fn require_success(self, resource: &str) -> anyhow::Result<Value> {
        self.into_json().map_err(|response| {
            anyhow::anyhow!("{resource}: {}", String::from_utf8_lossy(&response.body))
        })
    }
}

const QUERY_ERROR_HEADER: &str = "x-amzn-query-error";

impl IntoResponse for AwsResponse {
    fn into_response(self) -> Response {
        let mut headers = HeaderMap::new();
        headers.insert("content-type", HeaderValue::from_static("application/x-amz-json-1.0"));
        if let Some(error) = self.query_error {
            headers.insert(QUERY_ERROR_HEADER, error);
        }
        (to_status_code(self.status), headers, self.body).into_response()
    }
}

/// The `x-amz-target` header, from which the emulators' routers resolve the operation.
pub(crate) fn build_target_header(target: String) -> HeaderMap {
    let name = http::HeaderName::from_static("x-amz-target");
    HeaderValue::try_from(target).map(|value| (name, value)).into_iter().collect()
}
