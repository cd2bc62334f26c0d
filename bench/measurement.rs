//! Percentiles, and a process's resource usage from `/proc`.

use std::{fs::read_to_string, path::PathBuf, time::Duration};

use anyhow::Context;

/// The nearest-rank percentile of `samples`, in milliseconds.
pub fn compute_percentile_ms(samples: &[Duration], percent: usize) -> f64 {
    let mut sorted_samples = samples.to_vec();
    sorted_samples.sort_unstable();
    let rank = (sorted_samples.len() * percent).div_ceil(100).saturating_sub(1);
    sorted_samples.get(rank).map_or(f64::NAN, |sample| sample.as_secs_f64() * 1000.0)
}

pub struct ProcessUsage(PathBuf);

impl ProcessUsage {
    pub fn from_pid(process_id: u32) -> Self {
        Self(format!("/proc/{process_id}").into())
    }

    /// The total CPU time of the process's threads.
    pub fn get_cpu_time(&self) -> anyhow::Result<Duration> {
        let mut total = Duration::ZERO;
        for thread in self.0.join("task").read_dir()? {
            let schedstat = read_to_string(thread?.path().join("schedstat"))?;
            total += Duration::from_nanos(schedstat.split(' ').next().unwrap_or_default().parse()?);
        }
        Ok(total)
    }

    pub fn get_peak_memory_mb(&self) -> anyhow::Result<f64> {
        Ok(self.read_status_kb("VmHWM:")? as f64 / 1024.0)
    }

    /// The process's anonymous resident memory.
    pub fn get_private_memory_kb(&self) -> anyhow::Result<u64> {
        self.read_status_kb("RssAnon:")
    }

    fn read_status_kb(&self, label: &str) -> anyhow::Result<u64> {
        let status = read_to_string(self.0.join("status"))?;
        let value = status.split_whitespace().skip_while(|token| *token != label).nth(1);
        Ok(value.with_context(|| format!("process status has no {label} field"))?.parse()?)
    }
}
