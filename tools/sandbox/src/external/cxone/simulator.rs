//! The CXone simulator's state.

use std::{collections::HashMap, sync::Arc, time::Duration};

use axum::extract::State;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{
    bounded_log::BoundedLog,
    clock::SimulatedClock,
    external::cxone::{
        rate_limiter::{MessageRateLimiter, ReceivedMessage},
        skills::Skill,
        tenant::{Credentials, Tenant},
    },
};

#[derive(Clone, Debug)]
pub struct ReceivedTokenRequest {
    /// `password`, `access_key` or `client_credentials`.
    pub grant: &'static str,
    /// The issued access token, or `None` if the request was rejected.
    pub token: Option<String>,
}

pub(crate) type TokenStore = HashMap<String, IssuedToken>;

pub(crate) struct IssuedToken {
    pub(super) expires_at: Timestamp,
    pub(super) scope: Option<String>,
}

pub struct Cxone {
    pub(super) url: String,
    pub(super) clock: Arc<SimulatedClock>,
    pub(super) tenant: Mutex<Tenant>,
    pub(super) updated_at: Mutex<Timestamp>,
    pub(super) tokens: Mutex<TokenStore>,
    pub(super) rate_limiter: Mutex<MessageRateLimiter>,
    pub(super) token_requests: BoundedLog<ReceivedTokenRequest>,
    pub(super) messages: BoundedLog<ReceivedMessage>,
}

impl Cxone {
    pub(crate) fn new(
        url: &str,
        clock: &Arc<SimulatedClock>,
        tenant: Tenant,
        log_capacity: usize,
    ) -> Self {
        Self {
            url: url.to_owned(),
            clock: clock.clone(),
            tenant: Mutex::new(tenant),
            updated_at: Mutex::new(clock.now()),
            tokens: Mutex::default(),
            rate_limiter: Mutex::default(),
            token_requests: BoundedLog::new(log_capacity),
            messages: BoundedLog::new(log_capacity),
        }
    }

    pub fn update_tenant(&self, update: impl FnOnce(&mut Tenant)) {
        update(&mut self.tenant.lock());
        *self.updated_at.lock() = self.clock.now();
    }

    pub fn get_credentials(&self) -> Credentials {
        self.tenant.lock().credentials.clone()
    }

    /// Every token request, including rejected ones.
    pub fn get_token_requests(&self) -> Vec<ReceivedTokenRequest> {
        self.token_requests.get_entries()
    }

    /// The accepted outbound messages, in order.
    pub fn get_messages(&self) -> Vec<ReceivedMessage> {
        self.messages.get_entries()
    }

    /// Returns the accepted messages and clears the message log.
    pub fn take_messages(&self) -> Vec<ReceivedMessage> {
        self.messages.take_entries()
    }
}

pub(crate) type SimulatorState = State<Arc<Cxone>>;

impl Cxone {
    /// The skills' current state, with totals since midnight UTC. Empty for [`Skills::Rows`].
    pub fn get_skills(&self) -> Vec<Skill> {
        let now = self.clock.now();
        let midnight = now - Duration::from_secs(now.as_second().rem_euclid(86_400).unsigned_abs());
        self.tenant.lock().skills.generate_window(midnight, now)
    }
}
