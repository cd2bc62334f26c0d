//! Measures each code path of the release functions, at a typical size and at ten times that.

mod background;
mod baseline;
mod routes;
mod scenario;

use std::time::Duration;

use anyhow::Context;

use self::scenario::{Scenario, Workload};
use crate::{
    lambda::{Harness, Program, warm::WarmSamples},
    measurement::compute_percentile_ms,
};

/// The workload's remaining events are warm invocations.
const COLD_START_COUNT: usize = 30;

/// The `PATHS` variable selects the scenarios whose name contains it. `BASELINE` names a directory
/// of function binaries to compare with the current build.
pub async fn run_benchmark() -> anyhow::Result<()> {
    let name_filter = std::env::var("PATHS").unwrap_or_default();
    let cases = (routes::SCENARIOS.iter().chain(background::SCENARIOS))
        .filter(|scenario| scenario.name.contains(&name_filter))
        .flat_map(|scenario| scenario.sizes.iter().map(move |size| (scenario, *size)));
    if let Some(directory) = std::env::var_os("BASELINE") {
        return baseline::compare_builds(directory.as_ref(), cases).await;
    }
    println!(
        "| Path | Init | First response | Warm | Outside AWS | CPU | AWS calls | Memory |\n{}|",
        "| --- ".repeat(8)
    );
    for (scenario, size) in cases {
        measure_scenario(scenario, size).await.with_context(|| scenario.format_label(size))?;
    }
    Ok(())
}

async fn measure_scenario(scenario: &Scenario, size: usize) -> anyhow::Result<()> {
    let Workload { sandbox, events, verification } = (scenario.prepare)(size).await?;
    let harness = Harness::new(sandbox, Duration::ZERO).await?;
    let mut events = events.into_iter().map(|event| event.to_string());
    let (mut init_durations, mut cold_durations, mut responses) = (vec![], vec![], vec![]);

    let mut last_process = None;
    for event in events.by_ref().take(COLD_START_COUNT) {
        drop(last_process.take());
        let program = Program::Switchboard(scenario.function);
        let process = last_process.insert(harness.launch_program(program).await?);
        responses.push(process.invoke_function(event).await?);
        cold_durations.push(process.started_at.elapsed());
        init_durations.extend(process.get_init_duration());
    }
    let mut process = last_process.context("the workload has no events")?;
    let mut warm_samples = WarmSamples::default();
    responses.extend(warm_samples.measure_invocations(&harness, &mut process, events).await?);
    verification.verify_results(&harness.sandbox, size, &responses)?;

    let [init_ms, cold_ms, warm_ms, non_aws_ms] = [
        &init_durations,
        &cold_durations,
        &warm_samples.durations,
        &warm_samples.non_aws_durations,
    ]
    .map(|samples| compute_percentile_ms(samples, 50));
    println!(
        "| {} | {init_ms:.1} | {cold_ms:.1} | {warm_ms:.2} | {non_aws_ms:.2} | {:.2} | {:.1} | {:.1} |",
        scenario.format_label(size),
        warm_samples.get_mean_cpu_ms(),
        warm_samples.get_mean_call_count(),
        process.usage.get_peak_memory_mb()?,
    );
    Ok(())
}
