//! Detects a rejected access token, and decides whether the request gets another attempt.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::token::Token;
use crate::{
    http::{HttpResponse, header},
    runtime::time::UnixMillis,
};

/// The maximum age at which a token is classified as new. If a server rejects a new token that
/// replaced a rejected one, another refresh is unlikely to succeed.
const NEW_TOKEN_AGE: Duration = Duration::from_secs(30);

/// Whether the server rejected the request's token, and so did not process the request: a 401, or a
/// 400 or 403 with the `invalid_token` challenge of RFC 6750.
pub fn is_token_rejected(response: &HttpResponse) -> bool {
    match response.status.as_u16() {
        401 => true,
        400 | 403 => (response.headers.get_all(header::WWW_AUTHENTICATE).iter())
            .any(|value| has_invalid_token_error(&String::from_utf8_lossy(value.as_bytes()))),
        _ => false,
    }
}

/// Servers separate a challenge's parameters with commas or with spaces, so both are accepted.
fn has_invalid_token_error(challenges: &str) -> bool {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_separator = |character: char| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        !is_quoted && matches!(character, ',' | '=' | ' ' | '\t')
    };
    let challenges = challenges.to_ascii_lowercase();
    let words: Vec<_> = (challenges.split(is_separator).filter(|word| !word.is_empty()))
        .skip_while(|word| *word != "bearer")
        .collect();
    words.array_windows().any(|[name, value]| {
        *name == "error" && matches!(*value, "invalid_token" | "\"invalid_token\"")
    })
}

/// Identifies a token that a server rejected. It holds no secret, so it can be stored with a queued
/// request, and the instance that retries the request avoids the same token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenRejection {
    token_id: String,
    token_expires_at_ms: UnixMillis,
    rejected_at_ms: UnixMillis,
    /// If the token was itself a replacement, it is not refreshed before this time.
    refresh_after_ms: UnixMillis,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RejectionOutcome {
    /// Send again, with the token that `TokenProvider::get_token` returns for this rejection.
    Retry(TokenRejection),
    /// The server rejected a different, new token too, so the token is not the cause.
    Final,
}

impl TokenRejection {
    pub(super) fn new(token: &Token, now: UnixMillis) -> Self {
        Self {
            token_id: token.derive_id(),
            token_expires_at_ms: token.expires_at,
            rejected_at_ms: now,
            refresh_after_ms: token
                .replaced_at
                .map_or(UnixMillis::EPOCH, |time| time + NEW_TOKEN_AGE),
        }
    }

    pub(super) fn allows_refresh(&self, now: UnixMillis) -> bool {
        now >= self.refresh_after_ms
    }

    /// Also excludes older tokens: the secret lags, so it may hold one that was rejected earlier.
    pub(super) fn excludes_token(&self, token: &Token) -> bool {
        token.expires_at < self.token_expires_at_ms || token.derive_id() == self.token_id
    }

    /// Whether a later rejection of `token` is final. A token that is no longer new at `now` proves
    /// nothing: it may have been revoked together with the first, or by an unrelated revocation.
    pub(super) fn is_confirmed_by(&self, token: &Token, now: UnixMillis) -> bool {
        let is_new = token.issued_at.is_some_and(|time| time > now - NEW_TOKEN_AGE);
        is_new && token.derive_id() != self.token_id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn invalid_token_error_is_found_only_as_a_bearer_parameter() {
        for (challenges, expected) in [
            (r#"Bearer error="invalid_token""#, true),
            (r#"bearer realm="a, b",ERROR = invalid_token"#, true),
            (r#"Bearer realm="api" error="invalid_token" error_description="expiré""#, true),
            (r#"Basic realm="a \" b", Bearer error="invalid_token""#, true),
            (r#"Bearer error="insufficient_scope", error_description="not invalid_token""#, false),
            (r#"Bearer error_description="no \" error=invalid_token here""#, false),
            (r#"Basic error="invalid_token""#, false),
            ("Bearer", false),
            ("", false),
        ] {
            assert_eq!(has_invalid_token_error(challenges), expected, "{challenges}");
        }
    }
}
