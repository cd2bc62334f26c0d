//! Invokes a function at start-up, and at each multiple of its schedule's rate.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::{call::Service, json::JsonExt, triggers::trigger::Trigger};

pub(super) fn start_scheduler(trigger: Trigger) {
    let Some(rate_seconds) = parse_rate_seconds(&trigger.properties) else { return };
    let trigger = Arc::new(trigger);
    let clock = trigger.state.clock.clone();
    let mut timer = clock.create_timer(clock.now());
    tokio::spawn(async move {
        loop {
            let busy_guard = timer.wait_for_expiry().await;
            // After a jump, only the latest tick fires.
            let tick = get_last_tick(clock.now(), rate_seconds);
            timer = clock.create_timer(tick + jiff::SignedDuration::from_secs(rate_seconds));
            if trigger.is_enabled() {
                let trigger = trigger.clone();
                tokio::spawn(async move {
                    let event = build_event(&trigger.properties, tick);
                    trigger.deliver_event(busy_guard, Service::ScheduleDelivery, "", event).await;
                });
            }
        }
    });
}

/// The event of a schedule's latest tick.
pub(crate) fn build_latest_event(schedule: &Value, now: Timestamp) -> String {
    build_event(schedule, get_last_tick(now, parse_rate_seconds(schedule).unwrap_or(60)))
}

fn get_last_tick(now: Timestamp, rate_seconds: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH
        + jiff::SignedDuration::from_secs(now.as_second() / rate_seconds * rate_seconds)
}

fn build_event(schedule: &Value, tick: Timestamp) -> String {
    let input = schedule["Input"].as_str().unwrap_or("{}");
    input.replace("<aws.scheduler.scheduled-time>", &tick.to_string())
}

/// Supports rates in minutes only. Other schedules fire only through `Sandbox::fire_schedules`.
fn parse_rate_seconds(schedule: &Value) -> Option<i64> {
    let expression = schedule["ScheduleExpression"].as_text().strip_prefix("rate(")?;
    let minutes: i64 = expression.split_once(" minute")?.0.parse().ok()?;
    (minutes > 0).then_some(minutes * 60)
}
