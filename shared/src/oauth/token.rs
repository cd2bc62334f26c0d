//! An access token, in the form in which it is cached and stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    aws::dynamodb::Version,
    http::{HeaderValue, HttpRequest, Url, header},
    ids,
    runtime::time::UnixMillis,
};

/// Has no `Debug`, so it cannot be logged by accident.
#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    pub(super) v: Version<1>,
    #[serde(rename = "access")]
    pub(super) access_token: String,
    /// Absent from tokens that release 0.2.0 stored.
    pub(super) issued_at: Option<UnixMillis>,
    pub(super) renew_at: UnixMillis,
    pub(super) expires_at: UnixMillis,
    /// Identifies the credentials and settings that the token came from.
    #[serde(rename = "source")]
    pub(super) credentials_fingerprint: String,
    /// When it was issued, if that was to replace a rejected token.
    pub(super) replaced_at: Option<UnixMillis>,
    /// Base URLs discovered with the token.
    pub hosts: BTreeMap<String, Url>,
}

impl Token {
    pub fn authorize_request(&self, request: HttpRequest) -> HttpRequest {
        match HeaderValue::try_from(format!("Bearer {}", self.access_token)) {
            Ok(bearer) => request.with_header(header::AUTHORIZATION, bearer),
            Err(_) => request,
        }
    }

    /// Includes the expiry, since some endpoints issue the same access token again.
    pub(super) fn derive_id(&self) -> String {
        ids::derive_from(&[&self.access_token, &self.expires_at.to_string()])[..16].to_owned()
    }
}
