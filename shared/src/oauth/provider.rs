//! One instance's token cache, and its refresh after expiry or rejection.

use tokio::sync::Mutex;

use super::{
    criteria::TokenCriteria,
    error::{CallError, TokenError},
    grant::Grant,
    lease::{self, LeaseResult, TokenLease, get_cache_deadline},
    rejection::{RejectionOutcome, TokenRejection, is_token_rejected},
    token::Token,
};
use crate::{
    AppContext, Deadline,
    aws::{dynamodb::Version, secrets::Secret},
    http::{HttpRequest, HttpResponse, Idempotency},
    ids,
    runtime::time::UnixMillis,
};

pub struct TokenProvider<G> {
    context: AppContext,
    credentials_secret_name: String,
    grant: G,
    cache: Mutex<LocalCache>,
    /// A rejection that no refresh has followed yet. It applies to all of this instance's requests.
    pending_rejection: parking_lot::Mutex<Option<TokenRejection>>,
}

#[derive(Default)]
struct LocalCache {
    token: Option<Token>,
    failure: Option<CachedFailure>,
}

struct CachedFailure {
    credentials_fingerprint: String,
    expires_at: UnixMillis,
    error: TokenError,
}

impl<G: Grant> TokenProvider<G> {
    pub fn new(context: &AppContext, credentials_secret_name: &str, grant: G) -> Self {
        Self {
            context: context.clone(),
            credentials_secret_name: credentials_secret_name.to_owned(),
            grant,
            cache: Mutex::default(),
            pending_rejection: parking_lot::Mutex::default(),
        }
    }

    /// Returns a valid token. It is never the one in `rejection`, whichever instance recorded that.
    pub async fn get_token(
        &self,
        rejection: Option<&TokenRejection>,
        deadline: Deadline,
    ) -> Result<Token, TokenError> {
        let AppContext { secrets, clock, .. } = &self.context;
        if rejection.is_some_and(|rejection| !rejection.allows_refresh(clock.now_millis())) {
            let reason = "the server rejects even a new token (HTTP 401 or invalid_token)";
            return Err(TokenError::Rejected(reason.into()));
        }
        let credentials = secrets.get_secret(&self.credentials_secret_name, deadline).await?;

        // Holding the lock makes this instance's concurrent calls share one token request.
        let mut cache = deadline.run_future(self.cache.lock()).await?;
        let pending_rejection = self.pending_rejection.lock().clone();
        let criteria = TokenCriteria {
            credentials_fingerprint: self.derive_fingerprint(&credentials),
            rejections: [rejection, pending_rejection.as_ref()],
        };
        let token =
            self.get_or_refresh_token(&mut cache, &criteria, &credentials, deadline).await?;
        self.pending_rejection
            .lock()
            .take_if(|latest_rejection| Some(&*latest_rejection) == pending_rejection.as_ref());
        Ok(token)
    }

    /// Records that a server rejected `token`, for a request with an optional `previous_rejection`.
    pub fn record_rejection(
        &self,
        token: &Token,
        previous_rejection: Option<&TokenRejection>,
    ) -> RejectionOutcome {
        let now = self.context.clock.now_millis();
        if previous_rejection.is_some_and(|rejection| rejection.is_confirmed_by(token, now)) {
            return RejectionOutcome::Final;
        }
        let rejection = TokenRejection::new(token, now);
        if rejection.allows_refresh(now) {
            *self.pending_rejection.lock() = Some(rejection.clone());
        }
        RejectionOutcome::Retry(rejection)
    }

    /// [`Self::get_token`] for a request that retries within one invocation.
    pub async fn get_or_replace_token(
        &self,
        rejected_token: Option<&Token>,
        deadline: Deadline,
    ) -> Result<Token, TokenError> {
        let now = self.context.clock.now_millis();
        let rejection = rejected_token.map(|token| TokenRejection::new(token, now));
        self.get_token(rejection.as_ref(), deadline).await
    }

    /// Fetches a token without the shared caches, to test the credentials. Later calls use the token.
    pub async fn fetch_unshared_token(&self, deadline: Deadline) -> Result<Token, TokenError> {
        let credentials =
            self.context.secrets.get_secret(&self.credentials_secret_name, deadline).await?;
        let credentials_fingerprint = self.derive_fingerprint(&credentials);
        let criteria = TokenCriteria { credentials_fingerprint, rejections: [None; 2] };
        let token = self.fetch_token(&criteria, &credentials, deadline).await?;
        Ok(self.cache.lock().await.token.insert(token).clone())
    }

    /// Sends an authorized request. A rejected token causes one refresh and one retry.
    pub async fn send_request(
        &self,
        build_request: impl Fn(&Token) -> HttpRequest,
        idempotency: Idempotency,
        deadline: Deadline,
    ) -> Result<HttpResponse, CallError> {
        let http = &self.context.http;
        let token = self.get_token(None, deadline).await?;
        let response = http
            .send_with_retry(&token.authorize_request(build_request(&token)), idempotency, deadline)
            .await?;
        if !is_token_rejected(&response) {
            return Ok(response);
        }
        let token = self.get_or_replace_token(Some(&token), deadline).await?;
        Ok(http
            .send_with_retry(&token.authorize_request(build_request(&token)), idempotency, deadline)
            .await?)
    }

    async fn get_or_refresh_token(
        &self,
        cache: &mut LocalCache,
        criteria: &TokenCriteria<'_>,
        credentials: &Secret,
        deadline: Deadline,
    ) -> Result<Token, TokenError> {
        let clock = &self.context.clock;
        cache.token.take_if(|token| !criteria.matches_token(token));
        let now = clock.now_millis();
        let result = match (&cache.token, &cache.failure) {
            (Some(token), _) if now < token.renew_at => return Ok(token.clone()),
            (_, Some(failure))
                if failure.credentials_fingerprint == criteria.credentials_fingerprint
                    && now < failure.expires_at =>
            {
                Err(failure.error.clone())
            }
            _ => {
                // If renewal fails, half of the deadline remains for using the unexpired token.
                let deadline = if cache.token.is_some() { deadline.divide_by(2) } else { deadline };
                let fetch =
                    self.fetch_shared_token(criteria, credentials, &mut cache.token, deadline);
                let result = Box::pin(fetch).await;
                cache.failure = result.as_ref().err().map(|error| CachedFailure {
                    credentials_fingerprint: criteria.credentials_fingerprint.clone(),
                    expires_at: clock.now_millis() + error.get_cooldown(),
                    error: error.clone(),
                });
                result
            }
        };
        match result {
            Ok(token) => Ok(cache.token.insert(token).clone()),
            Err(error) => cache
                .token
                .clone()
                .filter(|token| clock.now_millis() < token.expires_at)
                .ok_or(error),
        }
    }

    /// A stored token that is due for renewal is left in `fallback`, in case renewal fails.
    async fn fetch_shared_token(
        &self,
        criteria: &TokenCriteria<'_>,
        credentials: &Secret,
        fallback: &mut Option<Token>,
        deadline: Deadline,
    ) -> Result<Token, TokenError> {
        let AppContext { secrets, clock, .. } = &self.context;
        let name = self.derive_token_secret_name();
        // An unreadable secret, or one of a newer format, is neither used nor overwritten.
        let read_result = (secrets.read_uncached(&name, get_cache_deadline(deadline)).await)
            .and_then(|secret| {
                Version::<1>::check_json(secret.as_ref().map_or("", Secret::expose_secret))?;
                Ok(secret)
            })
            .inspect_err(|error| tracing::warn!(%error, name, "token secret not read"));
        let token = read_result
            .as_ref()
            .ok()
            .and_then(|secret| secret.as_ref()?.parse_json("a token").ok());
        match token.filter(|token: &Token| criteria.matches_token(token)) {
            Some(token) if clock.now_millis() < token.renew_at => return Ok(token),
            Some(token) if fallback.is_none() => *fallback = Some(token),
            _ => {}
        }
        let lease = TokenLease::new(&self.context, criteria, credentials);
        match lease.acquire_or_wait(deadline).await {
            LeaseResult::Completed(result) => result,
            LeaseResult::Acquired => {
                let result = self.fetch_token(criteria, credentials, deadline).await;
                lease.publish_result(&result, get_cache_deadline(deadline)).await;
                if let (Ok(token), Ok(secret)) = (&result, read_result) {
                    let (secret_exists, deadline) =
                        (secret.is_some(), get_cache_deadline(deadline));
                    lease::store_token_secret(&self.context, &name, secret_exists, token, deadline)
                        .await;
                }
                result
            }
        }
    }

    async fn fetch_token(
        &self,
        criteria: &TokenCriteria<'_>,
        credentials: &Secret,
        deadline: Deadline,
    ) -> Result<Token, TokenError> {
        let AppContext { clock, metrics, .. } = &self.context;
        let stopwatch = clock.start_stopwatch();
        let deadline = deadline.with_timeout(lease::FETCH_TIMEOUT);
        let result = self.grant.fetch_token(&self.context, credentials, deadline).await;
        let outcome = if result.is_ok() { "success" } else { "failed" };
        metrics.record_request("signin", outcome, result.is_err(), stopwatch.elapsed());
        let token = result.inspect_err(|error| {
            tracing::error!(%error, secret = self.credentials_secret_name, "authentication failed");
        })?;
        Ok(Token {
            credentials_fingerprint: criteria.credentials_fingerprint.clone(),
            replaced_at: criteria
                .rejections
                .iter()
                .any(Option::is_some)
                .then(|| clock.now_millis()),
            ..token
        })
    }

    fn derive_fingerprint(&self, credentials: &Secret) -> String {
        ids::derive_from(&[&self.grant.get_cache_key(), &credentials.version])
    }

    /// Separate from the credentials' secret, so that functions need no permission to write that.
    fn derive_token_secret_name(&self) -> String {
        let settings_hash = ids::derive_from(&[&self.grant.get_cache_key()]);
        format!("tokens/{}.{}", self.credentials_secret_name, &settings_hash[..8])
    }
}
