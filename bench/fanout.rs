//! Compares a chain's end-to-end latency with its critical path. Step latencies are random and
//! seeded. The mock server and the sandbox run on the same machine.

use std::time::{Duration, Instant};

use anyhow::ensure;
use axum::{Json, Router, extract::Path, routing::get};
use sandbox::Sandbox;
use serde_json::{Value, json};

use crate::{api::post_json, measurement::compute_percentile_ms};

const RUN_COUNT: usize = 30;

struct Step {
    latency_ms: u64,
    /// The indexes of the steps whose outputs this step uses.
    dependencies: Vec<usize>,
}

pub async fn run_benchmark() -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let server_url = format!("http://{}", listener.local_addr()?);
    let handle_step = async |Path(latency_ms): Path<u64>| {
        tokio::time::sleep(Duration::from_millis(latency_ms)).await;
        Json(json!({"value": latency_ms}))
    };
    tokio::spawn(
        axum::serve(listener, Router::new().route("/{latency_ms}", get(handle_step))).into_future(),
    );

    println!(
        "| Steps | Sequential | Critical path | Idempotency writes | p50 | p95 | (p50 - writes) / path |"
    );
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    let five_steps = [(60, vec![]), (90, vec![0]), (110, vec![0]), (180, vec![]), (140, vec![])];
    let five_steps =
        Vec::from(five_steps.map(|(latency_ms, dependencies)| Step { latency_ms, dependencies }));
    for steps in [five_steps, build_large_dag()] {
        let builder = Sandbox::builder(switchboard::local::build_stack())
            .with_schedules(false)
            .with_log_capacity(0);
        let sandbox =
            builder.with_config(build_config(&server_url, &steps)).start_sandbox().await?;
        sandbox.set_triggers_enabled("relay", false)?;
        let (mut chain_durations, mut write_durations) = (Vec::new(), Vec::new());
        for run_index in 0..=RUN_COUNT {
            let (chain_duration, body) = measure_chain(&sandbox).await?;
            let write_duration = measure_idempotency_writes(&sandbox, &body).await?;
            // Discards the first run, which includes the cold start and connection setup.
            if run_index > 0 {
                chain_durations.push(chain_duration);
                write_durations.push(write_duration);
            }
        }
        let (p50, p95) = (
            compute_percentile_ms(&chain_durations, 50),
            compute_percentile_ms(&chain_durations, 95),
        );
        let (critical_path_ms, write_ms) =
            (compute_critical_path_ms(&steps), compute_percentile_ms(&write_durations, 50));
        let sequential_ms: u64 = steps.iter().map(|step| step.latency_ms).sum();
        let ratio = (p50 - write_ms) / critical_path_ms as f64;
        let step_count = steps.len();
        println!(
            "| {step_count} | {sequential_ms} ms | {critical_path_ms} ms | {write_ms:.1} ms | {p50:.1} ms | {p95:.1} ms | {ratio:.3} |"
        );
    }
    Ok(())
}

/// A DAG of 20 parallel branches, 5 steps deep. A third of the steps also depend on a random step
/// of the previous level.
fn build_large_dag() -> Vec<Step> {
    let mut rng = fastrand::Rng::with_seed(1);
    let build_step = |index: usize| {
        let mut dependencies = Vec::from_iter(index.checked_sub(20));
        if index >= 20 && rng.u8(..3) == 0 {
            dependencies.push((index / 20 - 1) * 20 + rng.usize(..20));
        }
        Step { latency_ms: rng.u64(20..=200), dependencies }
    };
    (0..100).map(build_step).collect()
}

fn compute_critical_path_ms(steps: &[Step]) -> u64 {
    let mut finish_times_ms: Vec<u64> = Vec::new();
    for step in steps {
        finish_times_ms.push(
            step.latency_ms
                + step
                    .dependencies
                    .iter()
                    .map(|dependency| finish_times_ms[*dependency])
                    .max()
                    .unwrap_or(0),
        );
    }
    finish_times_ms.into_iter().max().unwrap_or(0)
}

fn build_config(server_url: &str, steps: &[Step]) -> String {
    let names = Vec::from_iter((0..steps.len()).map(|index| format!("s{index}")));
    let mut config = format!("[chain.c]\nsteps = {names:?}\nconcurrency = 25\n");
    for (index, Step { latency_ms, dependencies }) in steps.iter().enumerate() {
        let query: String =
            dependencies.iter().map(|dependency| format!("from={{v{dependency}}}&")).collect();
        config += &format!("[action.s{index}]\nurl = '{server_url}/{latency_ms}?{query}'\n");
        config += &format!("outputs.v{index} = {{ path = '$.value', type = 'integer' }}\n");
    }
    config
}

async fn measure_chain(sandbox: &Sandbox) -> anyhow::Result<(Duration, Value)> {
    let started_at = Instant::now();
    let response = post_json(sandbox, fanout::PATH, json!({"chain": "c"})).await?;
    let duration = started_at.elapsed();
    let body: Value = serde_json::from_slice(&response.body)?;
    ensure!(body["status"] == "success", "the chain did not succeed: {body}");
    Ok((duration, body))
}

/// Measures two writes equivalent to acquiring the idempotency lock and storing the response.
async fn measure_idempotency_writes(sandbox: &Sandbox, body: &Value) -> anyhow::Result<Duration> {
    let context = sandbox.context();
    let items =
        [json!({"v": 1}), json!({"reply": body.to_string(), "steps": body["steps"].to_string()})];
    let started_at = Instant::now();
    for item in &items {
        context
            .state_table
            .put_item("bench", item)
            .try_apply(context.clock.create_deadline(Duration::from_secs(30)))
            .await?;
    }
    Ok(started_at.elapsed())
}
