//! The errors of token requests and of authorized requests.

use std::time::Duration;

use crate::{aws::secrets::SecretError, http::TransportError, runtime::clock::TimedOut};

#[derive(Clone, Debug, thiserror::Error)]
pub enum TokenError {
    #[error(transparent)]
    Credentials(#[from] SecretError),
    #[error("authentication was rejected: {0}")]
    Rejected(String),
    #[error("authentication is unavailable: {0}")]
    Unavailable(String),
}

impl TokenError {
    /// Classifies an HTTP error `status`. `hint` is appended to `reason` for a permanent error.
    pub(crate) fn from_status(status: u16, reason: String, hint: &str) -> Self {
        match status {
            408 | 429 | 500.. => Self::Unavailable(reason),
            _ => Self::Rejected(format!("{reason}; {hint}")),
        }
    }

    /// The duration for which the error is cached before any instance retries the same credentials.
    pub(super) fn get_cooldown(&self) -> Duration {
        Duration::from_secs(if matches!(self, Self::Unavailable(_)) { 2 } else { 60 })
    }

    /// The stored form: whether the error is permanent, and its reason.
    pub(super) fn to_stored(&self) -> (bool, String) {
        match self {
            Self::Credentials(error) => (true, error.to_string()),
            Self::Rejected(reason) => (true, reason.clone()),
            Self::Unavailable(reason) => (false, reason.clone()),
        }
    }
}

impl From<TimedOut> for TokenError {
    fn from(_: TimedOut) -> Self {
        TransportError::TimedOut.into()
    }
}

impl From<TransportError> for TokenError {
    fn from(error: TransportError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Token(#[from] TokenError),
    #[error(transparent)]
    Http(#[from] TransportError),
}
