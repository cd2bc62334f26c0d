//! Imports one million customers, then runs 500 lookups per second.

use std::time::Duration;

use anyhow::ensure;
use futures::future::try_join_all;
use sandbox::{Fault, FaultRule, Sandbox};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use crate::{
    api::post_json,
    commands::{self, LOOKUP_CONFIG, format_phone_number, write_csv},
    measurement::compute_percentile_ms,
};

const CUSTOMER_COUNT: u32 = 1_000_000;
const REQUESTS_PER_SECOND: u32 = 500;
const DURATION_SECONDS: u32 = 10;

pub async fn run_benchmark() -> anyhow::Result<()> {
    let builder = Sandbox::builder(switchboard::local::build_stack())
        .with_config(LOOKUP_CONFIG)
        .with_log_capacity(0);
    let sandbox = builder.with_schedules(false).start_sandbox().await?;
    sandbox.set_triggers_enabled("relay", false)?;
    import_under_faults(&sandbox).await?;
    measure_lookups(&sandbox).await
}

async fn import_under_faults(sandbox: &Sandbox) -> anyhow::Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    write_csv(file.path(), CUSTOMER_COUNT)?;
    let faults = [Fault::Throttle, Fault::Unprocessed].map(|fault| {
        sandbox.inject_fault(
            FaultRule::for_any_service().with_operation("BatchWriteItem").with_probability(0.02),
            fault,
        )
    });
    let arguments = ["import", &file.path().to_string_lossy(), "--replace"];
    commands::measure_command(sandbox, "Import: time, CPU and memory", &arguments).await?;
    let [throttled_count, unprocessed_count] = faults.map(|fault| fault.hit_count());
    println!(
        "Import batches: {throttled_count} throttled, {unprocessed_count} partially processed"
    );
    sandbox.clear_faults();
    Ok(())
}

/// Latency is measured from each request's scheduled start, to avoid coordinated omission.
async fn measure_lookups(sandbox: &Sandbox) -> anyhow::Result<()> {
    let start = Instant::now() + Duration::from_millis(200);
    let requests = (0..REQUESTS_PER_SECOND * DURATION_SECONDS).map(async |index| {
        let scheduled_at = start + Duration::from_secs(1) * index / REQUESTS_PER_SECOND;
        sleep_until(scheduled_at).await;
        let body = json!({"ani": format_phone_number(fastrand::u32(..CUSTOMER_COUNT))});
        let response = post_json(sandbox, lookup::PATH, body).await?;
        let text = String::from_utf8_lossy(&response.body);
        ensure!(
            text.contains(r#""found":true"#),
            "lookup did not find an imported customer: {text}"
        );
        Ok(scheduled_at.elapsed())
    });
    let latencies = try_join_all(requests).await?;
    let [p50, p99] = [50, 99].map(|percent| compute_percentile_ms(&latencies, percent));
    println!(
        "{REQUESTS_PER_SECOND} lookups per second for {DURATION_SECONDS} s: p50 {p50:.2} ms, p99 {p99:.2} ms"
    );
    Ok(())
}
