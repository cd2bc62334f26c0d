//! Measurements of warm invocations.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Harness, Process};

#[derive(Default)]
pub struct WarmSamples {
    pub durations: Vec<Duration>,
    /// Each duration, minus the time during which an AWS call was in flight.
    pub non_aws_durations: Vec<Duration>,
    call_count: usize,
    cpu_time: Duration,
}

impl WarmSamples {
    /// Invokes `process` with each of `events` sequentially, and returns the responses.
    pub async fn measure_invocations(
        &mut self,
        harness: &Harness,
        process: &mut Process,
        events: impl Iterator<Item = String>,
    ) -> anyhow::Result<Vec<Value>> {
        let (initial_cpu_time, mut responses) = (process.usage.get_cpu_time()?, Vec::new());
        harness.proxy.take_call_stats();
        for event in events {
            let started_at = Instant::now();
            responses.push(process.invoke_function(event).await?);
            let (duration, (call_count, aws_duration)) =
                (started_at.elapsed(), harness.proxy.take_call_stats());
            self.durations.push(duration);
            self.non_aws_durations.push(duration.saturating_sub(aws_duration));
            self.call_count += call_count;
        }
        self.cpu_time += process.usage.get_cpu_time()?.saturating_sub(initial_cpu_time);
        Ok(responses)
    }

    pub fn get_mean_cpu_ms(&self) -> f64 {
        self.cpu_time.as_secs_f64() * 1000.0 / self.durations.len() as f64
    }

    pub fn get_mean_call_count(&self) -> f64 {
        self.call_count as f64 / self.durations.len() as f64
    }
}
