//! The retry loop: exponential backoff with jitter, bounded by a deadline.

use std::time::Duration;

use super::clock::{Deadline, TimedOut};

const INITIAL_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(30);

/// The delays between the attempts of one operation.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    deadline: Deadline,
    initial_delay: Duration,
    max_delay: Duration,
    retry_count: u32,
}

impl Backoff {
    /// No retry starts after `deadline`. It does not bound the attempts themselves.
    pub fn new(deadline: Deadline) -> Self {
        Self { deadline, initial_delay: INITIAL_DELAY, max_delay: MAX_DELAY, retry_count: 0 }
    }

    pub fn with_initial_delay(self, initial_delay: Duration) -> Self {
        Self { initial_delay, ..self }
    }

    pub fn with_max_delay(self, max_delay: Duration) -> Self {
        Self { max_delay, ..self }
    }

    /// Sleeps for the next delay. Fails immediately if that delay would end after the deadline.
    pub async fn wait_for_retry(&mut self) -> Result<(), TimedOut> {
        self.retry_count = self.retry_count.saturating_add(1);
        let delay = compute_delay(self.initial_delay, self.max_delay, self.retry_count);
        self.deadline.try_sleep(delay).await
    }

    /// Calls `operation` until it succeeds. Returns its last error if `is_retryable` rejects that
    /// error, or if the deadline allows no further attempt.
    pub async fn retry_operation<T, E, Attempt: Future<Output = Result<T, E>>>(
        mut self,
        mut operation: impl FnMut() -> Attempt,
        is_retryable: impl Fn(&E) -> bool,
    ) -> Result<T, E> {
        loop {
            let error = match operation().await {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            if !is_retryable(&error) || self.wait_for_retry().await.is_err() {
                return Err(error);
            }
        }
    }
}

/// The default delay after `attempt_count` attempts, for callers that schedule the retry themselves.
pub fn compute_backoff(attempt_count: u32) -> Duration {
    compute_delay(INITIAL_DELAY, MAX_DELAY, attempt_count)
}

/// Half of the delay is jitter, so that instances do not retry simultaneously.
fn compute_delay(initial_delay: Duration, max_delay: Duration, attempt_count: u32) -> Duration {
    let delay = initial_delay.saturating_mul(1 << attempt_count.saturating_sub(1).min(16));
    delay.min(max_delay).mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;
    use crate::runtime::clock::Clock;

    #[test]
    fn delay_doubles_up_to_the_maximum() {
        for (attempt_count, max_ms) in [(0, 100), (1, 100), (2, 200), (4, 800), (u32::MAX, 30_000)]
        {
            let max_delay = Duration::from_millis(max_ms);
            assert!((max_delay / 2..=max_delay).contains(&compute_backoff(attempt_count)));
        }
    }

    #[tokio::test]
    async fn retry_ends_on_success_permanent_error_or_deadline() {
        let long_timeout = Duration::from_secs(60);
        for (timeout, results, expected) in [
            (long_timeout, [Err(503), Err(503), Ok(200)], Ok(200)),
            (long_timeout, [Err(503), Err(400), Ok(200)], Err(400)),
            (Duration::ZERO, [Err(503), Ok(200), Ok(200)], Err(503)),
        ] {
            let backoff = Backoff::new(Clock::system().create_deadline(timeout));
            let mut results = results.into_iter();
            let result = backoff
                .with_max_delay(Duration::from_millis(1))
                .retry_operation(|| ready(results.next().unwrap()), |status| *status >= 500);
            assert_eq!(result.await, expected);
        }
    }
}
