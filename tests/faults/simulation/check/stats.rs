//! Statistics: correct or absent, published once, and monotonic across reads.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::{Value, json};
use shared::audit::Job;

use super::{
    super::history::{History, get_text},
    CheckReport, RequestTrace, ViolationKind,
};

const STALE_SECONDS: f64 = 90.0;
const SKEW_SECONDS: f64 = 0.1;

/// The expected total of the three skills. The third skill's `waitCount` is rejected.
fn is_correct_total(total: &Value) -> bool {
    let metrics = ["waitCount", "handledCount", "handleTime", "abandonRate", "agentCount"];
    json!(metrics.map(|name| &total[name])) == json!([7, 200, 120_000, 0.2, null])
}

pub(super) fn check_reads(trace: &RequestTrace, report: &mut CheckReport) {
    let mut add_violation =
        |kind, description: String| report.add_violation(kind, &[], description);
    let mut reads = Vec::new();
    for exchange in trace.exchanges.iter().filter(|exchange| exchange.is_success()) {
        let (response, completed_at) = (exchange.parse_json(), exchange.completed_at);
        let data = &response["data"];
        let taken_at: Timestamp = get_text(&data["takenAt"]).parse().unwrap_or_default();
        let is_rejected = response["status"] == "partial" && data["rejected"][0]["queueId"] == "3";
        if !is_correct_total(&data["total"]) || !is_rejected {
            add_violation(
                ViolationKind::WrongResult,
                format!("at {completed_at} the total was {}", data["total"]),
            );
        }
        let get_overdue_seconds =
            |now: Timestamp| now.duration_since(taken_at).as_secs_f64() - STALE_SECONDS;
        let is_stale_correct = match data["stale"] == true {
            true => get_overdue_seconds(exchange.completed_at) >= -SKEW_SECONDS,
            false => get_overdue_seconds(exchange.sent_at) <= SKEW_SECONDS,
        };
        if !is_stale_correct {
            add_violation(
                ViolationKind::WrongResult,
                format!("at {completed_at}, `stale` is wrong for the snapshot of {taken_at}"),
            );
        }
        reads.push((exchange, taken_at));
    }
    for (later_read, taken_at) in &reads {
        if reads.iter().any(|(earlier_read, earlier_taken_at)| {
            earlier_read.completed_at < later_read.sent_at && earlier_taken_at > taken_at
        }) {
            add_violation(
                ViolationKind::OutOfOrder,
                format!("at {} the snapshot regressed to {taken_at}", later_read.sent_at),
            );
        }
    }
}

pub(super) fn check_slots(history: &History, report: &mut CheckReport) {
    let mut slots = HashSet::new();
    for record in history.records.iter().filter(|record| record.job == Job::Stats && record.ok) {
        let slot = get_text(&record.detail["slot"]);
        report.check_condition(
            slots.insert(slot),
            ViolationKind::Duplicate,
            slot,
            "this slot was published again",
        );
        let is_correct = is_correct_total(&record.detail["total"]);
        report.check_condition(
            is_correct,
            ViolationKind::WrongResult,
            slot,
            "this slot's total is wrong",
        );
    }
}
