//! API errors, each with its HTTP status and error code.

use std::{borrow::Cow, fmt::Display};

use crate::aws::AwsError;

/// An error response without its `data`. `message` is returned to the caller: it names the cause,
/// and contains no secret or customer data.
#[derive(Clone, Debug)]
pub struct ApiError {
    pub status_code: u16,
    pub code: Cow<'static, str>,
    pub message: String,
}

impl ApiError {
    pub fn new(
        status_code: u16,
        code: impl Into<Cow<'static, str>>,
        message: impl Display,
    ) -> Self {
        Self { status_code, code: code.into(), message: message.to_string() }
    }

    pub fn bad_request(message: impl Display) -> Self {
        Self::new(400, "bad_request", message)
    }

    pub fn missing_field(field: &str) -> Self {
        Self::bad_request(format!("the field {field} is required"))
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(404, "not_found", message)
    }

    pub fn too_large(message: impl Display) -> Self {
        Self::new(413, "too_large", message)
    }

    pub fn request_id_reused() -> Self {
        Self::new(422, "request_id_reused", "this request id was already used with other content")
    }

    pub fn timeout(message: impl Display) -> Self {
        Self::new(504, "timeout", message)
    }

    /// An internal error. `cause` is logged, and not returned to the caller.
    pub fn internal(cause: impl Display) -> Self {
        tracing::error!(%cause, "request failed");
        Self::new(500, "internal", "internal error; the function's log has the cause")
    }
}

impl From<AwsError> for ApiError {
    fn from(error: AwsError) -> Self {
        match error {
            AwsError::TimedOut => Self::timeout(error),
            _ => Self::internal(error),
        }
    }
}
