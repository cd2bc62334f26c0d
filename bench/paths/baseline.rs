//! Compares the current build with a baseline build in one run.
//!
//! Each round interleaves both builds on a new sandbox with new processes, and yields one paired
//! sample per metric. The confidence interval is computed over rounds, so it includes the variance
//! between processes.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};

use super::scenario::{EVENT_COUNT, Scenario, Workload};
use crate::{
    lambda::{Harness, get_project_root, warm::WarmSamples},
    measurement::compute_percentile_ms,
};

/// Divided equally among the selected scenarios and sizes.
const TIME_BUDGET: Duration = Duration::from_secs(90);
const MIN_ROUND_COUNT: usize = 10;
/// Student's t for a 95% interval over `MIN_ROUND_COUNT` rounds. It is conservative for more rounds.
const T_QUANTILE: f64 = 2.26;
/// Per build and round.
const COLD_START_COUNT: usize = 6;
/// Per build and round.
const WARM_BATCH_COUNT: usize = 4;
const WARM_BATCH_SIZE: usize = (EVENT_COUNT / 2 - COLD_START_COUNT) / WARM_BATCH_COUNT;
const METRIC_NAMES: [&str; 4] = ["Cold start", "Cold CPU", "Warm", "Warm CPU"];

/// One round's milliseconds, indexed by build (baseline, current) and then as `METRIC_NAMES`.
type RoundResult = [[f64; METRIC_NAMES.len()]; 2];

#[derive(Default)]
struct BuildSamples {
    cold_durations: Vec<Duration>,
    cold_cpu_times: Vec<Duration>,
    warm_samples: WarmSamples,
}

/// Measures each case whose function is in `directory`, as `FUNCTION/bootstrap` or as `FUNCTION`.
/// A relative `directory` is resolved against the project root.
pub async fn compare_builds(
    directory: &Path,
    cases: impl Iterator<Item = (&'static Scenario, usize)>,
) -> anyhow::Result<()> {
    let directory = get_project_root().join(directory);
    let cases = Vec::from_iter(cases.filter_map(|(scenario, size)| {
        Some((scenario, size, find_binary(&directory, scenario.function)?))
    }));
    ensure!(
        !cases.is_empty(),
        "BASELINE {} has no binary for a selected path",
        directory.display()
    );
    println!("| Path | Rounds | Metric | Baseline | Current | Ratio | 95% interval |");
    println!("{}|", "| --- ".repeat(7));
    let time_per_case = TIME_BUDGET / cases.len() as u32;
    let mut failure_count = 0;
    for (scenario, size, baseline) in cases {
        let label = scenario.format_label(size);
        match measure_rounds(scenario, size, baseline, time_per_case).await {
            Ok(rounds) => print_comparison(&label, &rounds),
            // An older build may not support one scenario. The others are still comparable.
            Err(error) => {
                eprintln!("{label} failed: {error:#}");
                failure_count += 1;
            }
        }
    }
    ensure!(failure_count == 0, "{failure_count} comparisons failed");
    Ok(())
}

fn find_binary(directory: &Path, function: &str) -> Option<PathBuf> {
    let path = directory.join(function);
    [path.join("bootstrap"), path].into_iter().find(|path| path.is_file())
}

async fn measure_rounds(
    scenario: &Scenario,
    size: usize,
    baseline: PathBuf,
    duration: Duration,
) -> anyhow::Result<Vec<RoundResult>> {
    let current_binary = find_binary(&get_project_root().join("target/lambda"), scenario.function);
    let binaries =
        [baseline, current_binary.context("the function is not built; run scripts/bench")?];
    let (started_at, mut rounds) = (Instant::now(), Vec::new());
    while rounds.len() < MIN_ROUND_COUNT || started_at.elapsed() < duration {
        rounds.push(measure_round(scenario, size, &binaries, rounds.len()).await?);
    }
    Ok(rounds)
}

async fn measure_round(
    scenario: &Scenario,
    size: usize,
    binaries: &[PathBuf; 2],
    round_index: usize,
) -> anyhow::Result<RoundResult> {
    let Workload { sandbox, events, verification } = (scenario.prepare)(size).await?;
    let harness = Harness::new(sandbox, Duration::ZERO).await?;
    let mut events = events.into_iter().map(|event| event.to_string());
    let mut samples: [BuildSamples; 2] = Default::default();
    let (mut processes, mut responses) = ([None, None], Vec::new());

    for build_index in interleave_builds(COLD_START_COUNT, round_index) {
        // Only one process is idle during each cold start, and it belongs to the other build.
        processes[build_index] = None;
        let event = events.next().context("the workload has too few events")?;
        let mut process = harness.launch_command(Command::new(&binaries[build_index])).await?;
        responses.push(process.invoke_function(event).await?);
        samples[build_index].cold_durations.push(process.started_at.elapsed());
        samples[build_index].cold_cpu_times.push(process.usage.get_cpu_time()?);
        processes[build_index] = Some(process);
    }
    for build_index in interleave_builds(WARM_BATCH_COUNT, round_index) {
        let process = processes[build_index].as_mut().context("no process was launched")?;
        let batch = events.by_ref().take(WARM_BATCH_SIZE);
        responses.extend(
            samples[build_index].warm_samples.measure_invocations(&harness, process, batch).await?,
        );
    }
    verification.verify_results(&harness.sandbox, size, &responses)?;
    Ok(samples.map(|build| {
        [
            compute_percentile_ms(&build.cold_durations, 50),
            compute_percentile_ms(&build.cold_cpu_times, 50),
            compute_percentile_ms(&build.warm_samples.durations, 50),
            build.warm_samples.get_mean_cpu_ms(),
        ]
    }))
}

/// Yields each build index `pair_count` times in ABBA order, which cancels linear drift. The build
/// that runs first alternates with `round_index`.
fn interleave_builds(pair_count: usize, round_index: usize) -> impl Iterator<Item = usize> {
    (round_index..round_index + pair_count).flat_map(|index| [index % 2, 1 - index % 2])
}

/// Prints geometric means over `rounds`, and the confidence interval of the paired ratio.
fn print_comparison(label: &str, rounds: &[RoundResult]) {
    let round_count = rounds.len() as f64;
    for (metric_index, metric) in METRIC_NAMES.iter().enumerate() {
        let log_pairs = rounds.iter().map(|round| round.map(|build| build[metric_index].ln()));
        let [baseline_log, current_log] = [0, 1].map(|build_index| {
            log_pairs.clone().map(|pair| pair[build_index]).sum::<f64>() / round_count
        });
        let log_ratio = current_log - baseline_log;
        let squared_errors =
            log_pairs.map(|[baseline, current]| (current - baseline - log_ratio).powi(2));
        let variance = squared_errors.sum::<f64>() / (round_count - 1.0);
        let margin = T_QUANTILE * (variance / round_count).sqrt();
        let [baseline_ms, current_ms, ratio, lower_bound, upper_bound] =
            [baseline_log, current_log, log_ratio, log_ratio - margin, log_ratio + margin]
                .map(f64::exp);
        println!(
            "| {label} | {round_count} | {metric} | {baseline_ms:.3} ms | {current_ms:.3} ms \
             | {ratio:.3} | {lower_bound:.3} to {upper_bound:.3} |"
        );
    }
}
