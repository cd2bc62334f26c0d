//! The clock, stopwatches and deadlines.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::time::Instant;

use crate::runtime::time::{UnixMicros, UnixMillis};

/// An instance's time source. The sandbox gives each instance its own skew, and can accelerate
/// time.
#[derive(Clone)]
pub struct Clock {
    now: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    speed: u32,
}

impl Clock {
    pub fn system() -> Self {
        Self::from_source(Timestamp::now, 1)
    }

    /// A clock that calls `now`, and divides every sleep and timeout by `speed`.
    pub fn from_source(now: impl Fn() -> Timestamp + Send + Sync + 'static, speed: u32) -> Self {
        Self { now: Arc::new(now), speed }
    }

    pub fn now(&self) -> Timestamp {
        (self.now)()
    }

    pub fn now_millis(&self) -> UnixMillis {
        self.now().into()
    }

    pub fn now_micros(&self) -> UnixMicros {
        self.now().into()
    }

    pub fn create_deadline(&self, timeout: Duration) -> Deadline {
        Deadline { instant: Instant::now() + timeout / self.speed, speed: self.speed }
    }

    pub fn start_stopwatch(&self) -> Stopwatch {
        Stopwatch { started_at: Instant::now(), speed: self.speed }
    }

    pub async fn sleep_for(&self, duration: Duration) {
        tokio::time::sleep(duration / self.speed).await;
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Stopwatch {
    started_at: Instant,
    speed: u32,
}

impl Stopwatch {
    pub fn elapsed(self) -> Duration {
        self.started_at.elapsed() * self.speed
    }
}

/// The instant by which an operation must end. A derived deadline is never later.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    instant: Instant,
    speed: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("timed out")]
pub struct TimedOut;

impl Deadline {
    pub fn get_remaining(self) -> Duration {
        self.instant.saturating_duration_since(Instant::now()) * self.speed
    }

    /// This deadline, or `timeout` from now if that is earlier.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { instant: Instant::now() + self.get_remaining().min(timeout) / self.speed, ..self }
    }

    /// This deadline minus `margin`, which is reserved for later operations.
    pub fn with_margin(self, margin: Duration) -> Self {
        self.with_timeout(self.get_remaining().saturating_sub(margin))
    }

    /// The remaining time divided by `divisor`, so that a timeout leaves time for a fallback.
    pub fn divide_by(self, divisor: u32) -> Self {
        self.with_timeout(self.get_remaining() / divisor)
    }

    /// Awaits `future` until the deadline. If the deadline has passed, `future` is never polled.
    pub async fn run_future<T>(self, future: impl Future<Output = T>) -> Result<T, TimedOut> {
        if self.get_remaining().is_zero() {
            return Err(TimedOut);
        }
        tokio::time::timeout_at(self.instant, future).await.map_err(|_| TimedOut)
    }

    /// Sleeps for `duration`. Fails immediately if the sleep would not end before the deadline.
    pub async fn try_sleep(self, duration: Duration) -> Result<(), TimedOut> {
        if duration >= self.get_remaining() {
            return Err(TimedOut);
        }
        tokio::time::sleep(duration / self.speed).await;
        Ok(())
    }
}
