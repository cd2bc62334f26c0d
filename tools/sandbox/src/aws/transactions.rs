//! Idempotency of transactions by `ClientRequestToken`. dynoxide implements it too, but scans every
//! token on each call.

use std::{collections::HashMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{aws::response::AwsResponse, clock::SimulatedClock};

const IDEMPOTENCY_WINDOW: SignedDuration = SignedDuration::from_mins(10);

pub(super) struct TransactionCache {
    clock: Arc<SimulatedClock>,
    responses: Mutex<HashMap<String, (Timestamp, AwsResponse)>>,
}

impl TransactionCache {
    pub fn new(clock: &Arc<SimulatedClock>) -> Self {
        Self { clock: clock.clone(), responses: Mutex::default() }
    }

    /// Applies `request`, or returns the cached response if its token is within the idempotency
    /// window.
    pub fn apply_idempotently(
        &self,
        mut request: Value,
        apply: impl FnOnce(Value) -> AwsResponse,
    ) -> AwsResponse {
        let token =
            request.as_object_mut().and_then(|members| members.remove("ClientRequestToken"));
        let Some(Value::String(token)) = token else { return apply(request) };
        let (mut responses, now) = (self.responses.lock(), self.clock.now());
        let is_within_window =
            |applied_at: &Timestamp| now.duration_since(*applied_at) < IDEMPOTENCY_WINDOW;
        if let Some((_, response)) =
            responses.get(&token).filter(|(applied_at, _)| is_within_window(applied_at))
        {
            return response.clone();
        }
        if responses.len() == responses.capacity() {
            responses.retain(|_, (applied_at, _)| is_within_window(applied_at));
        }
        let response = apply(request);
        if response.status == 200 {
            responses.insert(token, (now, response.clone()));
        }
        response
    }
}
