//! The attributes of the tenant item that stop every instance: the circuit breaker, CXone's
//! `Retry-After`, and the operator's pause flag.

use std::time::Duration;

use shared::{
    AppContext, Deadline,
    aws::{AwsError, dynamodb::WriteRequest},
    runtime::time::UnixMicros,
};

use super::tenant_limiter::{TenantLimiter, build_tenant_update};

const CLOSE_CIRCUIT: &str = "REMOVE #failures, #failing_since, #probe_at";

impl TenantLimiter<'_> {
    /// Stops all sends until `throttled_until`. Slots that are reserved meanwhile start there.
    pub async fn set_throttle(&mut self, throttled_until: UnixMicros, deadline: Deadline) {
        let update = build_tenant_update(self.context, "#resting_until = :until");
        let update = update
            .with_condition("NOT (#resting_until > :until)")
            .bind_value(":until", throttled_until);
        self.send_health_update(update, deadline).await;
    }

    /// Adds `failure_count` consecutive failures. If the circuit is then open, the next probe is
    /// after `probe_delay`.
    pub(crate) async fn record_failure(
        &mut self,
        failure_count: u32,
        probe_delay: Duration,
        deadline: Deadline,
    ) {
        let now = self.now();
        let update = build_tenant_update(
            self.context,
            "#probe_at = :probe_at, #failing_since = if_not_exists(#failing_since, :now) \
             ADD #failures :count",
        );
        let update = update.bind_value(":probe_at", now + probe_delay).bind_value(":now", now);
        self.send_health_update(update.bind_value(":count", failure_count), deadline).await;
    }

    /// Closes the circuit. Makes no call if no failure is recorded.
    pub(crate) async fn record_success(&mut self, deadline: Deadline) {
        if self.state.failing_since.is_some() {
            let update = build_tenant_update(self.context, CLOSE_CIRCUIT);
            self.send_health_update(update, deadline).await;
        }
    }

    /// The message's outcome must still be stored, so an error here is only logged.
    async fn send_health_update(&mut self, update: WriteRequest<'_>, deadline: Deadline) {
        if let Err(error) = self.send_update(update, deadline).await {
            tracing::warn!(%error, "circuit breaker or throttle update failed");
        }
    }
}

/// Stops all sends until [`resume_sending`]. Messages are still accepted, and still expire.
pub async fn pause_sending(context: &AppContext, deadline: Deadline) -> Result<(), AwsError> {
    let update = build_tenant_update(context, "#paused_since = if_not_exists(#paused_since, :now)");
    update.bind_value(":now", context.clock.now_micros()).try_apply(deadline).await.map(drop)
}

/// Ends a pause, and closes the circuit.
pub async fn resume_sending(context: &AppContext, deadline: Deadline) -> Result<(), AwsError> {
    let update = build_tenant_update(context, &format!("{CLOSE_CIRCUIT}, #paused_since"));
    update.try_apply(deadline).await.map(drop)
}
