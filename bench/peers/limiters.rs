//! Compares DynamoDB calls per rate-limit decision with two limiter libraries. Eight instances
//! share one bucket, and each keeps its limiter between decisions. The dispatcher instead reloads
//! the bucket in a read that it already performs: see `dispatch-decisions`.

use std::time::Duration;

use anyhow::Context;
use aws_sdk_dynamodb::types::{AttributeDefinition, KeySchemaElement};
use dispatch::{MessagesConfig, Priority, TenantLimiter, TokenDecision};
use futures::future::try_join_all;
use sandbox::{Sandbox, Service};
use serde_json::json;
use shared::AppContext;
use tokio::time::{Instant, sleep_until};

use crate::lambda::{Harness, Process, Program};

const INSTANCE_COUNT: usize = 8;
const ALLOWED_PER_SECOND: usize = 20;
const DURATION_SECONDS: usize = 10;

pub async fn run_benchmark() -> anyhow::Result<()> {
    println!(
        "| Limiter | Offered | Granted in {DURATION_SECONDS} s | Calls per decision |\n| --- | --- | --- | --- |"
    );
    let flexible_limiter = Some(Program::TypeScript("limiter"));
    for (name, program, block_in_memory) in [
        ("Switchboard's bucket alone", None, false),
        ("zae-limiter", Some(Program::Python("limiter")), false),
        ("rate-limiter-flexible", flexible_limiter, false),
        ("rate-limiter-flexible, in-memory blocking", flexible_limiter, true),
    ] {
        for (per_second, distribution) in
            [(15, "steady"), (15, "Poisson"), (100, "steady"), (500, "steady")]
        {
            let (granted_count, call_count) = measure_limiter(
                program,
                block_in_memory,
                &generate_arrivals(per_second, distribution == "Poisson"),
            )
            .await?;
            println!(
                "| {name} | {per_second}/s, {distribution} | {granted_count} | {call_count:.2} |"
            );
        }
    }
    Ok(())
}

enum Instance<'a> {
    Switchboard(Box<TenantLimiter<'a>>, &'a AppContext),
    Peer(Process),
}

impl Instance<'_> {
    async fn try_acquire(&mut self, bucket: &str) -> anyhow::Result<bool> {
        match self {
            Self::Switchboard(limiter, context) => {
                let deadline = context.clock.create_deadline(Duration::from_secs(10));
                Ok(limiter.acquire_token(Priority::Live, deadline).await? == TokenDecision::Granted)
            }
            Self::Peer(process) => {
                let response =
                    process.invoke_function(json!({"bucket": bucket}).to_string()).await?;
                response.as_bool().context("the peer's response is not a boolean")
            }
        }
    }
}

/// Returns the number of granted requests, and the DynamoDB calls per decision.
async fn measure_limiter(
    peer: Option<Program>,
    block_in_memory: bool,
    arrivals: &[Duration],
) -> anyhow::Result<(usize, f64)> {
    let config = format!(
        "messages.tenant = {{ burst = {ALLOWED_PER_SECOND}, rate = '{ALLOWED_PER_SECOND}/s' }}"
    );
    let sandbox = Sandbox::builder(switchboard::local::build_stack())
        .with_config(config)
        .with_schedules(false);
    let mut harness = Harness::new(sandbox.start_sandbox().await?, Duration::ZERO).await?;
    harness.env.insert("ALLOWED_PER_SECOND".into(), ALLOWED_PER_SECOND.to_string());
    harness.env.insert("BLOCK_IN_MEMORY".into(), block_in_memory.to_string());
    let context = harness.sandbox.context();
    create_flexible_table(context).await?;

    let mut instances = Vec::new();
    for _ in 0..INSTANCE_COUNT {
        instances.push(match peer {
            None => Instance::Switchboard(
                Box::new(TenantLimiter::new(
                    context,
                    MessagesConfig::from_document(&context.config)?.get_limits(),
                )),
                context,
            ),
            Some(program) => {
                // A peer's start-up calls are not counted.
                let mut instance = Instance::Peer(harness.launch_program(program).await?);
                instance.try_acquire("warm-up").await?;
                instance
            }
        });
    }
    harness.sandbox.take_calls();
    let start = Instant::now();
    let decisions = instances.iter_mut().enumerate().map(async |(instance_index, instance)| {
        let mut granted_count = 0;
        for arrival in arrivals.iter().skip(instance_index).step_by(INSTANCE_COUNT) {
            sleep_until(start + *arrival).await;
            granted_count += usize::from(instance.try_acquire("tenant").await?);
        }
        anyhow::Ok(granted_count)
    });
    let granted_count = try_join_all(decisions).await?.into_iter().sum();
    let call_count =
        harness.sandbox.get_calls().iter().filter(|call| call.service == Service::DynamoDb).count();
    Ok((granted_count, call_count as f64 / arrivals.len() as f64))
}

pub fn generate_arrivals(per_second: usize, is_poisson: bool) -> Vec<Duration> {
    let (mut rng, mut offset) = (fastrand::Rng::with_seed(1), Duration::ZERO);
    let generate_arrival = |_| {
        let relative_interval = if is_poisson { -(1.0 - rng.f64()).ln() } else { 1.0 };
        offset += Duration::from_secs_f64(relative_interval / per_second as f64);
        offset
    };
    (0..per_second * DURATION_SECONDS).map(generate_arrival).collect()
}

async fn create_flexible_table(context: &AppContext) -> anyhow::Result<()> {
    let attribute = AttributeDefinition::builder().attribute_name("key").attribute_type("S".into());
    let key = KeySchemaElement::builder().attribute_name("key").key_type("HASH".into());
    let table = context.aws.dynamodb.create_table().table_name("flexible");
    let table = table.attribute_definitions(attribute.build()?).key_schema(key.build()?);
    table.billing_mode("PAY_PER_REQUEST".into()).send().await?;
    Ok(())
}
