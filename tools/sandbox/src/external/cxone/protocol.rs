//! Request parsing and error responses, shared by the CXone routes.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::http_util::get_header;

pub(crate) type HandlerResult = Result<Response, CxoneError>;

/// An error response. The reason is sent in both a header and the body.
pub(crate) struct CxoneError(pub StatusCode, pub &'static str);

impl IntoResponse for CxoneError {
    fn into_response(self) -> Response {
        let Self(status, reason) = self;
        let body = Json(json!({ "error": reason, "error_description": status.canonical_reason() }));
        (status, [("icStatusDescription", reason)], body).into_response()
    }
}

pub(crate) fn build_bad_request(reason: &'static str) -> CxoneError {
    CxoneError(StatusCode::BAD_REQUEST, reason)
}

pub(crate) fn parse_json_body(headers: &HeaderMap, body: &str) -> Result<Value, CxoneError> {
    if !get_header(headers, "content-type").starts_with("application/json") {
        return Err(CxoneError(StatusCode::UNSUPPORTED_MEDIA_TYPE, "expected JSON"));
    }
    serde_json::from_str(body)
        .ok()
        .filter(Value::is_object)
        .ok_or(build_bad_request("expected JSON"))
}

pub(crate) fn generate_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}
