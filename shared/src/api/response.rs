//! The envelope: `{"status", "data"}`, and `"error"` when there is one.

use std::borrow::Cow;

use http::{Response, header};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ApiError;

/// NICE's size limit for a response to Studio's REST action.
pub const STUDIO_SIZE_LIMIT: usize = 32_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApiResponse {
    #[serde(rename = "http")]
    pub status_code: u16,
    pub body: String,
    /// The `outcome` property of the request's metrics.
    #[serde(skip)]
    pub(super) outcome: Cow<'static, str>,
}

#[derive(Serialize)]
struct Envelope<'a, Data> {
    status: &'a str,
    data: Data,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Value>,
}

impl ApiResponse {
    pub fn success(data: impl Serialize) -> Self {
        Self::new(200, "success".into(), Envelope { status: "success", data, error: None })
    }

    pub fn partial(data: impl Serialize) -> Self {
        Self::new(200, "partial".into(), Envelope { status: "partial", data, error: None })
    }

    /// HTTP 202: the request was accepted, and is processed asynchronously.
    pub fn accepted(data: impl Serialize) -> Self {
        Self { status_code: 202, ..Self::success(data) }
    }

    fn new(
        status_code: u16,
        outcome: Cow<'static, str>,
        envelope: Envelope<impl Serialize>,
    ) -> Self {
        let body = serde_json::to_string(&envelope).expect("data has only string keys");
        Self { status_code, body, outcome }
    }

    /// Adds the top-level field `name` to the envelope.
    pub fn add_envelope_field(mut self, name: &str, value: &Value) -> Self {
        self.body.pop();
        self.body += &format!(",{}:{value}}}", Value::from(name));
        self
    }

    /// Fails if the body reaches [`STUDIO_SIZE_LIMIT`]. A body is never truncated.
    pub fn check_studio_size_limit(self) -> Result<Self, ApiError> {
        if self.body.len() >= STUDIO_SIZE_LIMIT {
            return Err(ApiError::too_large("the response is larger than Studio's limit of 32 KB"));
        }
        Ok(self)
    }

    /// Marks the response as a cached response to a duplicate request, for the metrics.
    pub fn into_replay(self) -> Self {
        Self { outcome: "replay".into(), ..self }
    }

    /// Error statuses trip a CXone circuit breaker that blocks all of a tenant's Studio REST calls,
    /// so a script can request soft errors, which have status 200.
    pub(super) fn into_http_response(self, use_soft_errors: bool) -> Response<String> {
        let is_soft = use_soft_errors && ![401, 403].contains(&self.status_code);
        let mut response = Response::builder()
            .status(if is_soft { 200 } else { self.status_code })
            .header(header::CONTENT_TYPE, "application/json; charset=utf-8")
            .header(header::CACHE_CONTROL, "no-store")
            .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
        if self.status_code == 401 {
            response = response.header(header::WWW_AUTHENTICATE, "Bearer");
        }
        response.body(self.body).expect("status codes and headers are valid")
    }
}

impl ApiError {
    pub fn with_data(self, data: impl Serialize) -> ApiResponse {
        let error = Some(json!({"code": self.code, "message": self.message}));
        ApiResponse::new(self.status_code, self.code, Envelope { status: "error", data, error })
    }
}

impl From<ApiError> for ApiResponse {
    fn from(error: ApiError) -> Self {
        error.with_data(json!({}))
    }
}
