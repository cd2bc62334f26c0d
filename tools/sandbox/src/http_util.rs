//! Lenient conversions for HTTP headers and status codes.

use http::{HeaderMap, StatusCode};

/// The value of the header `name`, or an empty string if it is missing.
pub(crate) fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub(crate) fn to_status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}
