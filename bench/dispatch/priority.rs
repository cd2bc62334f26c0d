//! Live messages concurrent with a bulk backlog, at the default limits.
//!
//! `BACKLOG` changes the backlog's size, and `RATE` the tenant's sends per second. The backlog must
//! last for a minute, and an unoptimized build cannot sustain the default rate.

use std::time::Duration;

use anyhow::{Context, ensure};
use dispatch::{MessagesConfig, TenantLimiter};
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use jiff::Timestamp;
use sandbox::Sandbox;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::{create_sandbox_builder, report_sends, send_message, summarize_statuses};
use crate::{api::post_json, faults::read_env_number, measurement::compute_percentile_ms};

const DEFAULT_BACKLOG: usize = 20_000;
const DEFAULT_RATE: usize = 50;
/// The number of the tenant's tokens per live message.
const TOKENS_PER_LIVE_MESSAGE: usize = 5;
/// Not measured: the burst, the cold starts and the first access token.
const WARM_UP_SECONDS: usize = 5;
/// The bucket's level at the window's start and end changes the bulk share by 2% at most.
const WINDOW_SECONDS: usize = 50;
/// The timeout, after the last request, for every live message to be sent.
const COOL_DOWN: Duration = Duration::from_secs(3);
/// With the backlog's 400 s, every wake-up is still within SQS's maximum delay.
const LOAD_TIMEOUT: Duration = Duration::from_mins(8);
const LOAD_CONCURRENCY: usize = 8;
const MAX_P99_MS: f64 = 1000.0;
const MIN_BULK_PERCENT: f64 = 95.0;

pub async fn run_priority() -> anyhow::Result<()> {
    let backlog_size = read_env_number("BACKLOG", DEFAULT_BACKLOG)?;
    let rate = read_env_number("RATE", DEFAULT_RATE)?;
    let total_seconds = WARM_UP_SECONDS + WINDOW_SECONDS;
    ensure!(rate >= TOKENS_PER_LIVE_MESSAGE, "RATE must be at least {TOKENS_PER_LIVE_MESSAGE}");
    ensure!(backlog_size >= rate * 60, "BACKLOG must be at least {} at this RATE", rate * 60);
    let builder =
        create_sandbox_builder(&format!("tenant = {{ burst = {rate}, rate = '{rate}/s' }}"));
    let sandbox = builder.with_call_log_capacity(0).start_sandbox().await?;
    create_backlog(&sandbox, backlog_size).await?;

    let live_interval = Duration::from_secs(TOKENS_PER_LIVE_MESSAGE as u64) / rate as u32;
    let (start, window_start) =
        (Instant::now(), sandbox.now() + Duration::from_secs(WARM_UP_SECONDS as u64));
    let window = window_start..window_start + Duration::from_secs(WINDOW_SECONDS as u64);
    let live_sends = (0..total_seconds * rate / TOKENS_PER_LIVE_MESSAGE).map(async |index| {
        sleep_until(start + live_interval * index as u32).await;
        anyhow::Ok((index, sandbox.now(), send_message(&sandbox, index, index).await?))
    });
    let mut live_requests = try_join_all(live_sends).await?;
    live_requests.retain(|(_, requested_at, _)| window.contains(requested_at));
    // `wait_until_idle` would wait for the whole backlog.
    sleep(COOL_DOWN).await;

    let sent_messages = sandbox.get_cxone().get_messages();
    let (mut latencies, mut statuses) = (Vec::new(), Vec::new());
    for (index, requested_at, status) in live_requests {
        let text = index.to_string();
        let message = (sent_messages.iter().find(|message| message.text == text))
            .with_context(|| format!("live message {index} got HTTP {status} and was not sent"))?;
        latencies.push(message.received_at.duration_since(requested_at).unsigned_abs());
        statuses.push(status);
    }
    let [p50, p99] = [50, 99].map(|percent| compute_percentile_ms(&latencies, percent));
    let (bulk_messages, live_messages): (Vec<_>, Vec<_>) = (sent_messages.iter())
        .filter(|message| window.contains(&message.received_at))
        .partition(|message| message.text.starts_with("bulk"));
    let bulk_percent =
        bulk_messages.len() as f64 / (rate * WINDOW_SECONDS - live_messages.len()) as f64 * 100.0;
    println!(
        "- live: {}; p50 {p50:.1} ms, p99 {p99:.1} ms to CXone",
        summarize_statuses(&statuses)
    );
    println!(
        "- bulk: {} sent in {WINDOW_SECONDS} s, {bulk_percent:.1}% of the remaining rate",
        bulk_messages.len()
    );
    report_sends(&sandbox, rate, rate as f64);
    ensure!(p99 <= MAX_P99_MS, "live p99 is above {MAX_P99_MS} ms");
    ensure!(
        bulk_percent >= MIN_BULK_PERCENT,
        "bulk is below {MIN_BULK_PERCENT}% of the remaining rate"
    );
    Ok(())
}

/// Queues `backlog_size` bulk messages, each in its own conversation, and moves the clock to their
/// first slot. The tenant is throttled meanwhile: otherwise each request would send its message
/// itself unless requests exceeded the rate, and the drain would compete with them for the CPU.
async fn create_backlog(sandbox: &Sandbox, backlog_size: usize) -> anyhow::Result<()> {
    let (context, start) = (sandbox.context(), Instant::now());
    let first_slot: Timestamp = sandbox.now() + LOAD_TIMEOUT;
    let mut limiter =
        TenantLimiter::new(context, MessagesConfig::from_document(&context.config)?.get_limits());
    limiter.set_throttle(first_slot.into(), context.clock.create_deadline(LOAD_TIMEOUT)).await;
    let requests = stream::iter(0..backlog_size).map(async |index| {
        let text = format!("bulk {index}");
        let body = json!({"channelId": "chat", "threadId": text, "text": text, "expiresInSeconds": 86_400});
        let status = post_json(sandbox, "/api/v1/messages", body).await?.status;
        ensure!(status == 202, "bulk message {index} got HTTP {status}; expected 202");
        ensure!(sandbox.now() < first_slot, "only {index} messages were queued in {LOAD_TIMEOUT:?}");
        Ok(())
    });
    requests.buffer_unordered(LOAD_CONCURRENCY).try_collect::<()>().await?;
    println!("- {backlog_size} bulk messages queued in {:.1} s", start.elapsed().as_secs_f64());
    sandbox.wait_until_idle().await;
    sandbox.jump_clock(sandbox.now().duration_until(first_slot).try_into()?);
    Ok(())
}
