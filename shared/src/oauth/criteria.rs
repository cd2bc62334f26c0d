//! The filter for cached tokens.

use super::{rejection::TokenRejection, token::Token};
use crate::runtime::time::UnixMillis;

/// Selects the cached tokens that a request may use.
pub(super) struct TokenCriteria<'a> {
    pub credentials_fingerprint: String,
    pub rejections: [Option<&'a TokenRejection>; 2],
}

impl TokenCriteria<'_> {
    pub fn is_fresh_match(&self, token: &Token, now: UnixMillis) -> bool {
        self.matches_token(token) && now < token.renew_at
    }

    pub fn matches_token(&self, token: &Token) -> bool {
        token.credentials_fingerprint == self.credentials_fingerprint
            && !self.rejections.iter().flatten().any(|rejection| rejection.excludes_token(token))
    }
}
