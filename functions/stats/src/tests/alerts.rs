use std::collections::HashSet;

use jiff::Timestamp;
use shared::{
    cxone::queues::QueueSample,
    stats::{Metric, MetricValue, QueueStats},
};

use super::parse_settings;
use crate::{
    alerts::evaluate_alerts, events::take_alert_events, gaps::track_gaps,
    validate::validate_samples,
};

const LONG_QUEUE: &str = "[stats.alert.long_queue]\nfigure = 'waitCount'\nabove = 20\n";
/// Out of bounds, so the queue's metrics are rejected.
const INVALID: i64 = -1;
/// The queue is in neither report.
const MISSING: i64 = -2;
/// The queue is missing from the summary only.
const NO_SUMMARY: i64 = -3;

/// Each value is a queue's `waitCount`, and its `serviceLevel` as a percentage.
fn build_samples(values: &[i64]) -> Vec<QueueSample> {
    let build_sample = |(index, &value): (usize, &i64)| {
        let labels = [("campaign".into(), ["Care", "Sales"][index % 2].into())].into();
        let mut queue = QueueStats { queue_id: index.to_string(), labels, ..QueueStats::default() };
        queue.metrics[Metric::AgentCount] = MetricValue::new(1.0);
        if value != NO_SUMMARY {
            queue.metrics[Metric::WaitCount] = MetricValue::new(value as f64);
            queue.metrics[Metric::ServiceLevel] = MetricValue::from_ratio(value as f64, 100.0);
        }
        QueueSample { queue, ..QueueSample::default() }
    };
    values.iter().enumerate().filter(|(_, value)| **value != MISSING).map(build_sample).collect()
}

/// The alert events of polls one minute apart from midnight, each with its rules and queue values.
fn run_scenario<'a>(polls: impl IntoIterator<Item = (&'a str, &'a [i64])>) -> Vec<String> {
    let (mut queues, mut states, mut events) = (Vec::new(), Vec::new(), Vec::new());
    let mut previous_time = Timestamp::UNIX_EPOCH;
    for (minute, (rules, values)) in polls.into_iter().enumerate() {
        let now = Timestamp::from_second(60 * minute as i64).unwrap();
        let settings = parse_settings(rules);
        let samples = validate_samples(build_samples(values), &settings).unwrap();
        queues = track_gaps(&settings, &samples, queues.iter(), previous_time, now);
        states = evaluate_alerts(&settings, &queues, &states, now);
        previous_time = now;
        for event in take_alert_events(&mut states, now) {
            let [subject, state] =
                ["subject", "state"].map(|key| event.body[key].as_str().unwrap());
            events.push(format!("{subject} {state} at {minute}"));
        }
    }
    events
}

fn run_polls<const N: usize>(rules: &str, polls: &[[i64; N]]) -> Vec<String> {
    run_scenario(polls.iter().map(|values| (rules, &values[..])))
}

#[test]
fn alert_fires_once_clears_once_and_can_fire_again() {
    let polls = [20, 21, 40, 30, 5, 5, 5, 25].map(|value| [value]);
    assert_eq!(run_polls(LONG_QUEUE, &polls), ["0 firing at 1", "0 cleared at 5", "0 firing at 7"]);
}

#[test]
fn hysteresis_prevents_flapping() {
    let polls = [21, 19, 19, 19, 21, 0, 21, 0, 19, 0, 21].map(|value| [value]);
    assert_eq!(run_polls(LONG_QUEUE, &polls), ["0 firing at 0"]);
}

#[test]
fn fire_after_ignores_a_spike() {
    let polls = [30, 30, 0, 30, 30, 30].map(|value| [value]);
    assert_eq!(run_polls(&format!("{LONG_QUEUE}fire_after = '2m'"), &polls), ["0 firing at 5"]);
}

#[test]
fn below_threshold_fires_and_clears() {
    let rules = "[stats.alert.idle]\nfigure = 'waitCount'\nbelow = 1\nclear_after = '0s'";
    assert_eq!(run_polls(rules, &[[1], [0], [0], [1]]), ["0 firing at 1", "0 cleared at 3"]);
}

#[test]
fn group_is_evaluated_on_the_total_of_its_selected_queues() {
    let polls = [[15, 15, 15, 1]];
    assert_eq!(run_polls(&format!("{LONG_QUEUE}on = 'campaign'"), &polls), ["Care firing at 0"]);
    assert_eq!(run_polls(&format!("{LONG_QUEUE}on = 'total'"), &polls), ["total firing at 0"]);
    assert!(
        run_polls(&format!("{LONG_QUEUE}on = 'total'\nonly.queue = [1, 3]"), &polls).is_empty()
    );
}

#[test]
fn unknown_value_clears_neither_queue_nor_group_alerts() {
    for unknown_value in [INVALID, MISSING] {
        let polls = [[30, 1], [unknown_value, 1], [unknown_value, 1], [unknown_value, 1], [30, 1]];
        for (scope, subject) in [("queue", "0"), ("campaign", "Care"), ("total", "total")] {
            let events = run_polls(&format!("{LONG_QUEUE}on = '{scope}'"), &polls);
            assert_eq!(events, [format!("{subject} firing at 0")]);
        }
    }
}

#[test]
fn permanently_invalid_row_does_not_block_the_total_from_clearing() {
    let polls = [[30, INVALID], [1, INVALID], [1, INVALID]];
    let events = run_polls(&format!("{LONG_QUEUE}on = 'total'"), &polls);
    assert_eq!(events, ["total firing at 0", "total cleared at 2"]);
}

#[test]
fn incomplete_sum_can_breach_above_but_not_below() {
    let below_rule = "[stats.alert.idle]\nfigure = 'waitCount'\nbelow = 5\non = 'total'";
    for unknown_value in [INVALID, MISSING] {
        assert!(run_polls(below_rule, &[[30, 1], [unknown_value, 1]]).is_empty());
        let events =
            run_polls(&format!("{LONG_QUEUE}on = 'total'"), &[[1, 1], [unknown_value, 30]]);
        assert_eq!(events, ["total firing at 1"]);
    }
    assert!(run_polls(below_rule, &[[INVALID, 1]]).is_empty());
}

#[test]
fn incomplete_rate_fires_only_after_the_grace_period() {
    let rules = "[stats.alert.low]\nfigure = 'serviceLevel'\nbelow = 0.7\non = 'total'";
    let mut polls = [[INVALID, 60]; 62];
    polls[0] = [100, 60];
    assert_eq!(run_polls(rules, &polls), ["total firing at 60"]);
}

#[test]
fn gap_in_a_daily_metric_ends_at_midnight() {
    let rules = "[stats.alert.low]\nfigure = 'serviceLevel'\nbelow = 0.7\nclear_after = '0s'";
    let mut polls = vec![[NO_SUMMARY]; 24 * 60 + 1];
    polls[0] = [60];
    assert_eq!(run_polls(rules, &polls), ["0 firing at 0", "0 cleared at 1440"]);
}

#[test]
fn alert_clears_when_its_queue_or_rule_is_removed_from_the_configuration() {
    let filtered_rule = format!("only.queue = [0]\n{LONG_QUEUE}");
    let events = run_scenario([LONG_QUEUE, &filtered_rule, ""].map(|rules| (rules, &[30, 30][..])));
    assert_eq!(events, ["0 firing at 0", "1 firing at 0", "1 cleared at 1", "0 cleared at 2"]);
}

#[test]
fn large_batch_of_alerts_is_sent_over_several_polls_without_duplicates() {
    let events = run_polls(LONG_QUEUE, &[[30; 1000]; 7]);
    let subjects: HashSet<_> = events.iter().map(|event| event.split(' ').next()).collect();
    assert_eq!((events.len(), subjects.len()), (1000, 1000));
    assert!(!events[999].ends_with("at 0"));
}
