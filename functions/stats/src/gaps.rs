//! Tracks the values and queues that earlier polls had and this one lacks, so that totals,
//! alerts and lookups do not treat a missing value as zero.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use shared::stats::{Aggregation, Metric, MetricValue, QueueMetrics, QueueStats, Report};

use crate::{settings::StatsSettings, validate::ValidatedSamples};

/// A queue that is absent from both reports for this long is treated as deleted.
pub const GRACE_PERIOD: Duration = Duration::from_hours(1);

/// Returns the queues of `samples` with `last_known_at` set, followed by the missing queues.
pub fn track_gaps<'a>(
    settings: &StatsSettings,
    samples: &ValidatedSamples,
    previous_queues: impl Iterator<Item = &'a QueueStats>,
    previous_time: Timestamp,
    now: Timestamp,
) -> Vec<QueueStats> {
    let day_start = settings.get_day_start(now);
    let record_gaps = |queue: &mut QueueStats, previous_queue: &QueueStats| {
        let gaps = queue.metrics.iter().filter_map(|(metric, value)| {
            let last_known_at = match previous_queue.metrics.get_number(metric) {
                Some(_) => previous_time,
                None => *previous_queue.last_known_at.get(&metric)?,
            };
            // Daily metrics reset at `day_start`, which ends their gaps.
            let is_reset =
                metric.descriptor().report == Report::Summary && last_known_at < day_start;
            let has_no_value = matches!(value, MetricValue::Unknown | MetricValue::Unreported);
            (has_no_value && !is_reset).then_some((metric, last_known_at))
        });
        queue.last_known_at = gaps.collect();
    };

    let mut previous_by_id: HashMap<_, _> = previous_queues
        .filter(|queue| !samples.excluded_ids.contains(&queue.queue_id))
        .map(|queue| (queue.queue_id.as_str(), queue))
        .collect();
    let mut queues = samples.queues.clone();
    for queue in &mut queues {
        if let Some(previous_queue) = previous_by_id.remove(queue.queue_id.as_str()) {
            record_gaps(queue, previous_queue);
        }
        if settings.queues.is_empty() {
            infer_no_contacts(queue);
        }
    }
    // With the v2 dialect, a queue is absent only if it was removed from the configuration.
    for previous_queue in previous_by_id.into_values().filter(|_| settings.queues.is_empty()) {
        let missing_since = previous_queue.missing_since.unwrap_or(now);
        if now < missing_since + GRACE_PERIOD && settings.filter.matches_queue(previous_queue) {
            let (metrics, missing_since) = (QueueMetrics::UNKNOWN, Some(missing_since));
            let mut queue = QueueStats { metrics, missing_since, ..previous_queue.clone() };
            record_gaps(&mut queue, previous_queue);
            queues.push(queue);
        }
    }
    queues
}

/// The summary may omit a skill that has had no contacts. If it has not listed an idle skill today,
/// that skill's rates and means are over zero contacts.
fn infer_no_contacts(queue: &mut QueueStats) {
    let daily_metrics =
        || Metric::ALL.into_iter().filter(|metric| metric.descriptor().report == Report::Summary);
    let is_never_reported = |metric| {
        queue.metrics[metric] == MetricValue::Unreported && !queue.is_metric_missing(metric)
    };
    if queue.metrics.get_integer(Metric::WaitCount) == Some(0)
        && daily_metrics().all(is_never_reported)
    {
        for metric in daily_metrics() {
            if metric.descriptor().aggregation == Aggregation::WeightedMean {
                queue.metrics[metric] = MetricValue::NoContacts;
            }
        }
    }
}
