//! No interval has more sends than its limit allows, also while the tenant's limit changes.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{
    super::{dispatch_log::SendAttempt, history::History},
    CheckReport, ViolationKind,
};

/// The highest burst of any deployment.
const TENANT_BURST: f64 = 5.0;
const CONVERSATION_BURST: f64 = 2.0;
pub(super) const CONVERSATION_RATE: f64 = 2.0;
const SLACK_SECONDS: f64 = 0.5;

/// Each rate in sends per second, with the time from which it applies, in ascending order.
type RateSchedule = [(Timestamp, f64)];

pub(super) fn check_rate_limits(history: &History, report: &mut CheckReport) {
    let mut attempts: Vec<_> = (history.dispatch.attempts.iter())
        .filter_map(|attempt| {
            Some(SendAttempt { timestamp: attempt.started_at?, ..attempt.clone() })
        })
        .collect();
    attempts.sort_by_key(|attempt| attempt.timestamp);
    check_limit("the tenant", &attempts, TENANT_BURST, &build_tenant_schedule(history), report);
    let mut threads = HashMap::<_, Vec<_>>::new();
    for attempt in attempts {
        threads.entry(attempt.thread.clone()).or_default().push(attempt);
    }
    let schedule = [(Timestamp::UNIX_EPOCH, CONVERSATION_RATE)];
    for attempts in threads.values() {
        check_limit("a conversation", attempts, CONVERSATION_BURST, &schedule, report);
    }
}

/// A higher rate applies from its deployment. The bucket refills at the previous rate until a new
/// instance converts it, and an old instance may convert it back. So a lower rate applies from the
/// first send of a new instance after the last tenant update of an old one.
fn build_tenant_schedule(history: &History) -> Vec<(Timestamp, f64)> {
    let log = &history.dispatch;
    let mut schedule = vec![(Timestamp::UNIX_EPOCH, f64::from(history.config.tenant_rate))];
    for deployment in &log.deployments {
        let (mut start, rate) = (deployment.timestamp, f64::from(deployment.tenant_rate));
        if schedule.last().is_some_and(|(_, previous_rate)| rate < *previous_rate) {
            let overlap_end = (log.instances.iter())
                .filter(|(number, _)| **number <= deployment.last_old_instance)
                .map(|(_, instance)| instance.last_tenant_update_at)
                .fold(start, Ord::max);
            let new_sends = (log.attempts.iter())
                .filter(|attempt| attempt.instance > Some(deployment.last_old_instance))
                .filter_map(|attempt| attempt.started_at);
            start = new_sends.filter(|time| *time >= overlap_end).min().unwrap_or(overlap_end);
        }
        schedule.retain(|(previous_start, _)| *previous_start < start);
        schedule.push((start, rate));
    }
    schedule
}

fn get_rate(schedule: &RateSchedule, time: Timestamp) -> f64 {
    schedule.iter().rfind(|(start, _)| *start <= time).map_or(0.0, |(_, rate)| *rate)
}

/// The tokens that `schedule` refills from `start` to `end`.
fn count_refills(schedule: &RateSchedule, start: Timestamp, end: Timestamp) -> f64 {
    let ends = schedule.iter().skip(1).map(|(next_start, _)| *next_start).chain([end]);
    let refills = schedule.iter().zip(ends).map(|((rate_start, rate), rate_end)| {
        rate * start.max(*rate_start).duration_until(end.min(rate_end)).as_secs_f64().max(0.0)
    });
    refills.sum()
}

/// Checks every interval in one pass: the worst-case interval that ends at an attempt starts after
/// the last point at which the bucket was full.
fn check_limit(
    scope: &str,
    attempts: &[SendAttempt],
    burst: f64,
    schedule: &RateSchedule,
    report: &mut CheckReport,
) {
    let mut first_index = 0;
    for (last_index, last_attempt) in attempts.iter().enumerate() {
        let (first_attempt, count) =
            (&attempts[first_index], (last_index - first_index + 1) as f64);
        let refills = count_refills(schedule, first_attempt.timestamp, last_attempt.timestamp);
        let max_rate = get_rate(schedule, first_attempt.timestamp)
            .max(get_rate(schedule, last_attempt.timestamp));
        if count > burst + refills + max_rate * SLACK_SECONDS {
            let seconds =
                first_attempt.timestamp.duration_until(last_attempt.timestamp).as_secs_f64();
            let description = format!("{scope} had {count} sends in {seconds:.3} s");
            report.add_violation(
                ViolationKind::OverLimit,
                &[&first_attempt.id, &last_attempt.id],
                description,
            );
            first_index = last_index;
        } else if count - 1.0 < refills {
            first_index = last_index;
        }
    }
}
