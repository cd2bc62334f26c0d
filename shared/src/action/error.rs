//! The errors of an action.

use std::time::Duration;

use super::input::InputError;
use crate::{
    http::{StatusCode, TransportError},
    oauth::TokenError,
};

/// The message contains no secret, no input and no value from the response.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ActionError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Authentication(#[from] TokenError),
    #[error(transparent)]
    Transport(#[from] TransportError),
    #[error("the response was HTTP {}{detail}", .status.as_u16())]
    Status { status: StatusCode, detail: String },
    /// A 2xx response that reports a failure, or does not have the configured shape.
    #[error("{0}")]
    InvalidResponse(String),
    #[error("not sent: timed out waiting for a concurrency permit")]
    PermitTimeout,
    #[error("not sent: timed out during authentication")]
    AuthenticationTimeout,
    #[error("not sent: the host's rate limit lasts for another {} s", .0.as_secs() + 1)]
    RateLimited(Duration),
    #[error("not sent: the circuit breaker is open for up to 10 s after 5 consecutive failures")]
    CircuitOpen,
}

impl ActionError {
    pub fn is_timeout(&self) -> bool {
        matches!(
            self,
            Self::Transport(TransportError::TimedOut)
                | Self::PermitTimeout
                | Self::AuthenticationTimeout
        )
    }
}
