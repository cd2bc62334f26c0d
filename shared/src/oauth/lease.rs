//! A lease that lets one instance fetch a token, and shares the result with the others.
//!
//! A secret may be written only once in ten minutes, and its reads are eventually consistent. So the
//! lease item also holds the result: the error, or the token encrypted with a key derived from the
//! credentials.

use std::time::Duration;

use base64::prelude::*;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{criteria::TokenCriteria, error::TokenError, token::Token};
use crate::{
    AppContext, Deadline, Error,
    aws::{
        dynamodb::{
            Version, WriteResult,
            keys::{SECRET_WRITE_LOCK_PREFIX, TOKEN_LEASE_PREFIX},
        },
        secrets::Secret,
    },
    ids,
    runtime::time::{UnixMillis, UnixSeconds},
};

pub(super) const FETCH_TIMEOUT: Duration = Duration::from_secs(8);
/// The timeout of one request to a shared cache.
const CACHE_TIMEOUT: Duration = Duration::from_secs(3);
const LEASE_DURATION: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// More frequent writes exceed Secrets Manager's version quota. Includes 5 s for clock skew.
const MIN_SECRET_WRITE_INTERVAL: Duration = Duration::from_secs(605);

#[derive(Serialize, Deserialize)]
struct TokenLeaseItem {
    v: Version<1>,
    /// Unique for each write, so it also serves as the version for optimistic locking.
    owner: String,
    /// The end of the lease, or of the cooldown after a failure.
    #[serde(rename = "until")]
    expires_at: UnixMillis,
    #[serde(rename = "sealed")]
    encrypted_token: Option<String>,
    /// Whether the error is permanent, and its reason.
    failure: Option<(bool, String)>,
    ttl: UnixSeconds,
}

pub(super) enum LeaseResult {
    Acquired,
    Completed(Result<Token, TokenError>),
}

pub(super) struct TokenLease<'a> {
    context: &'a AppContext,
    criteria: &'a TokenCriteria<'a>,
    credentials: &'a Secret,
    key: String,
    owner: String,
}

impl<'a> TokenLease<'a> {
    pub fn new(
        context: &'a AppContext,
        criteria: &'a TokenCriteria<'a>,
        credentials: &'a Secret,
    ) -> Self {
        let key = format!("{TOKEN_LEASE_PREFIX}{}", criteria.credentials_fingerprint);
        Self { context, criteria, credentials, key, owner: ids::generate_random() }
    }

    /// Acquires the lease, or waits for its holder's result. Half of `deadline` is reserved for
    /// fetching a token without the lease, in case the holder crashed.
    pub async fn acquire_or_wait(&self, deadline: Deadline) -> LeaseResult {
        self.poll_lease(deadline, deadline.divide_by(2)).await.unwrap_or_else(|error| {
            tracing::warn!(%error, "token lease unavailable; fetching a token without it");
            LeaseResult::Acquired
        })
    }

    async fn poll_lease(
        &self,
        deadline: Deadline,
        poll_deadline: Deadline,
    ) -> Result<LeaseResult, Error> {
        let AppContext { state_table, clock, .. } = self.context;
        let mut expected_owner = String::new();
        loop {
            let new_item = self.build_item(clock.now_millis() + LEASE_DURATION);
            let put = state_table
                .put_item(&*self.key, &new_item)
                .bind_value(":expected_owner", &expected_owner)
                .bind_value(":now", clock.now_millis());
            let put = put.with_condition(
                "attribute_not_exists(pk) OR (#owner = :expected_owner AND #until < :now)",
            );
            let existing_item =
                match put.send_request::<TokenLeaseItem>(get_cache_deadline(deadline)).await? {
                    WriteResult::ConditionFailed(Some(existing_item))
                        if existing_item.owner != self.owner =>
                    {
                        existing_item
                    }
                    _ => return Ok(LeaseResult::Acquired),
                };
            let now = clock.now_millis();
            let token = existing_item
                .encrypted_token
                .and_then(|ciphertext| self.decrypt_token(&existing_item.owner, &ciphertext));
            if let Some(token) = token.filter(|token| self.criteria.is_fresh_match(token, now)) {
                return Ok(LeaseResult::Completed(Ok(token)));
            }
            match existing_item.failure {
                _ if existing_item.expires_at < now => expected_owner = existing_item.owner,
                Some((true, reason)) => {
                    return Ok(LeaseResult::Completed(Err(TokenError::Rejected(reason))));
                }
                Some((false, reason)) => {
                    return Ok(LeaseResult::Completed(Err(TokenError::Unavailable(reason))));
                }
                None => {
                    expected_owner.clear();
                    poll_deadline.try_sleep(POLL_INTERVAL).await?;
                }
            }
        }
    }

    pub async fn publish_result(&self, result: &Result<Token, TokenError>, deadline: Deadline) {
        let AppContext { state_table, clock, .. } = self.context;
        // A new owner, so that an instance which read only the lease cannot replace its result.
        let mut item =
            TokenLeaseItem { owner: ids::generate_random(), ..self.build_item(UnixMillis::EPOCH) };
        match result {
            Ok(token) => {
                item.encrypted_token = self.encrypt_token(&item.owner, token);
                item.ttl = token.expires_at.to_ttl();
            }
            Err(error) => {
                item.expires_at = clock.now_millis() + error.get_cooldown();
                item.failure = Some(error.to_stored());
            }
        }
        if let Err(error) = state_table
            .put_item(&*self.key, &item)
            .with_version_guard(Version::<1>)
            .try_apply(deadline)
            .await
        {
            tracing::warn!(%error, "token request result not written to the lease item");
        }
    }

    fn build_item(&self, expires_at: UnixMillis) -> TokenLeaseItem {
        let ttl = (self.context.clock.now_millis() + MIN_SECRET_WRITE_INTERVAL).to_ttl();
        TokenLeaseItem {
            v: Version,
            owner: self.owner.clone(),
            expires_at,
            encrypted_token: None,
            failure: None,
            ttl,
        }
    }

    /// Each owner's key encrypts one token, so a fixed nonce is never used twice.
    fn derive_cipher(&self, owner: &str) -> Option<(LessSafeKey, Nonce)> {
        let key = UnboundKey::new(
            &AES_256_GCM,
            &ids::compute_digest(&[owner, self.credentials.expose_secret()]),
        );
        Some((LessSafeKey::new(key.ok()?), Nonce::assume_unique_for_key([0; 12])))
    }

    fn encrypt_token(&self, owner: &str, token: &Token) -> Option<String> {
        let (key, nonce) = self.derive_cipher(owner)?;
        let mut bytes = serde_json::to_vec(token).ok()?;
        key.seal_in_place_append_tag(nonce, Aad::empty(), &mut bytes).ok()?;
        Some(BASE64_STANDARD.encode(bytes))
    }

    fn decrypt_token(&self, owner: &str, ciphertext: &str) -> Option<Token> {
        let (key, nonce) = self.derive_cipher(owner)?;
        let mut bytes = BASE64_STANDARD.decode(ciphertext).ok()?;
        serde_json::from_slice(key.open_in_place(nonce, Aad::empty(), &mut bytes).ok()?).ok()
    }
}

/// Writes the token to its secret, unless any instance did so in the last ten minutes.
pub(super) async fn store_token_secret(
    context: &AppContext,
    name: &str,
    secret_exists: bool,
    token: &Token,
    deadline: Deadline,
) {
    let AppContext { state_table, secrets, clock, .. } = context;
    let write = async {
        let (expires_at, owner) =
            (clock.now_millis() + MIN_SECRET_WRITE_INTERVAL, ids::generate_random());
        let write_lock =
            json!({"v": 1, "until": expires_at, "owner": owner, "ttl": expires_at.to_ttl()});
        let put = state_table
            .put_item(&*format!("{SECRET_WRITE_LOCK_PREFIX}{name}"), &write_lock)
            .with_version_guard(Version::<1>);
        let put =
            put.with_condition("attribute_not_exists(pk) OR #until < :now OR #owner = :owner");
        if put
            .bind_value(":now", clock.now_millis())
            .bind_value(":owner", owner)
            .try_apply(deadline)
            .await?
        {
            let text = serde_json::to_string(token)?;
            match secret_exists {
                true => secrets.put_secret(name, &text, deadline).await?,
                false => secrets.create_secret(name, &text, deadline).await?,
            }
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = write.await {
        tracing::warn!(%error, "token not stored in its secret");
    }
}

pub(super) fn get_cache_deadline(deadline: Deadline) -> Deadline {
    deadline.divide_by(5).with_timeout(CACHE_TIMEOUT)
}
