//! The outcomes of a poll.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use shared::{
    audit::{Outcome, StatsOutcome},
    aws::AwsError,
    cxone::queues::PollError,
    stats::{FailedReport, QueueMetrics, Rejection},
};

/// After a 429 that has no `Retry-After`.
const DEFAULT_BACKOFF: Duration = Duration::from_secs(15);
const MAX_BACKOFF: Duration = Duration::from_mins(15);

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum PollOutcome {
    Success {
        #[serde(rename = "queues")]
        queue_count: usize,
    },
    Partial {
        #[serde(rename = "queues")]
        queue_count: usize,
        #[serde(rename = "rejected")]
        rejection_count: usize,
    },
    /// This slot, or a later one, is already published.
    Replay,
    /// An earlier slot has published newer data.
    #[serde(rename = "overtaken")]
    Superseded,
    BackingOff {
        until: Timestamp,
    },
    Failed(Failure),
}

impl PollOutcome {
    /// Whether the tick's later slots belong to another invocation, or would fail in the same way.
    pub fn ends_tick(&self) -> bool {
        matches!(self, Self::Replay | Self::Failed(Failure { code: StatsOutcome::Forbidden, .. }))
    }

    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Success { .. } => StatsOutcome::Success.as_str(),
            Self::Partial { .. } => StatsOutcome::Partial.as_str(),
            Self::Replay => "replay",
            Self::Superseded => "overtaken",
            Self::BackingOff { .. } => "backing_off",
            Self::Failed(failure) => failure.code.as_str(),
        }
    }
}

#[derive(Serialize)]
pub struct Failure {
    pub code: StatsOutcome,
    pub reason: String,
    #[serde(skip)]
    pub backoff: Option<Duration>,
}

/// The `detail` of the audit record of a poll that published a snapshot.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotDetail<'a> {
    pub slot: Timestamp,
    #[serde(rename = "queues")]
    pub queue_count: usize,
    pub total: QueueMetrics,
    #[serde(rename = "rejectedCount")]
    pub rejection_count: usize,
    #[serde(rename = "rejected")]
    pub rejections: &'a [Rejection],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub failed_reports: &'a [FailedReport],
}

/// The `detail` of the audit record of a failed poll.
#[derive(Serialize)]
pub struct FailureDetail<'a> {
    pub slot: Timestamp,
    pub reason: &'a str,
}

/// How long to wait before the next request, if `error` is a 429 that outlasted its retries.
pub fn get_backoff(error: &PollError) -> Option<Duration> {
    let PollError::Throttled { retry_after, .. } = error else { return None };
    Some(retry_after.unwrap_or(DEFAULT_BACKOFF).min(MAX_BACKOFF))
}

impl From<PollError> for Failure {
    fn from(error: PollError) -> Self {
        let code = match error {
            PollError::Forbidden { .. } => StatsOutcome::Forbidden,
            PollError::Throttled { .. } => StatsOutcome::Throttled,
            PollError::EmptyReport { .. } => StatsOutcome::NoData,
            _ => StatsOutcome::SourceFailed,
        };
        Self { code, reason: error.to_string(), backoff: get_backoff(&error) }
    }
}

impl From<AwsError> for Failure {
    fn from(error: AwsError) -> Self {
        Self { code: StatsOutcome::Internal, reason: error.to_string(), backoff: None }
    }
}
