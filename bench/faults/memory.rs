//! Measures the functions' memory growth under injected faults.
//!
//! The sandbox's own memory grows with the data that it stores, so here each instance is a process of
//! its own: a copy of this binary, with events on its standard input. None is killed, as that would hide
//! a leak. It reads `/proc`, so it needs Linux.

use std::{
    collections::BTreeMap,
    process::Stdio,
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use shared::{
    AppContext, AppOptions, Clock, Deadline, Error,
    config::ConfigDocument,
    runtime::{
        handler::{Function, Handler, InitFn, InitFuture},
        telemetry::Logger,
    },
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use super::simulation::{Simulation, SimulationConfig, check::check_history};
use crate::measurement::ProcessUsage;

/// The environment variable that passes the configuration to an instance process.
const INSTANCE_CONFIG_VARIABLE: &str = "SWITCHBOARD_INSTANCE";
const INHERITED_VARIABLES: [&str; 9] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_ENDPOINT_URL",
    "AWS_LAMBDA_FUNCTION_NAME",
    "AWS_REGION",
    "AWS_SDK_UA_APP_ID",
    "AWS_SECRET_ACCESS_KEY",
    "SWITCHBOARD_DRAIN_QUEUE",
    "SWITCHBOARD_STACK",
    "SWITCHBOARD_WEBHOOK_QUEUE",
];

/// Kilobytes after each invocation, by function and process.
type Samples = BTreeMap<String, BTreeMap<u32, Vec<u64>>>;
static SAMPLES: LazyLock<Mutex<Samples>> = LazyLock::new(Mutex::default);

pub async fn run_benchmark() -> anyhow::Result<()> {
    if let Ok(config) = std::env::var(INSTANCE_CONFIG_VARIABLE) {
        return run_instance(&config).await.map_err(|error| anyhow!(error));
    }
    let mut stack = switchboard::local::build_stack();
    stack.binaries.iter_mut().for_each(|(_, start)| *start = spawn_instance as InitFn);
    // Low concurrency concentrates the invocations on a small number of instances.
    let simulation_config = SimulationConfig {
        concurrency: 4,
        instance_count: 1,
        allow_crashes: false,
        ..super::read_config(10_000)?
    };
    let history =
        Simulation::start_simulation(stack, simulation_config).await?.run_workload().await?;

    println!("Each function's busiest instance, and the peak of its private memory so far:\n");
    println!("| Function | Invocations | After a quarter | Half | Three quarters | All |");
    println!("{}|", "| --- ".repeat(6));
    for (function, instances) in SAMPLES.lock().iter() {
        let samples = instances.values().max_by_key(|samples| samples.len()).context("none ran")?;
        let peak = |quarters| samples[..samples.len() * quarters / 4].iter().max().unwrap_or(&0);
        let peaks = [1, 2, 3, 4].map(|quarters| format!("{} KB", peak(quarters)));
        println!("| {function} | {} | {} |", samples.len(), peaks.join(" | "));
    }
    ensure!(history.records.iter().any(|record| record.ok), "the instances did no work");
    check_history(&history).ensure_no_violations(&history)
}

async fn run_instance(config: &str) -> Result<(), Error> {
    let env = AppOptions::read_process_env();
    let binaries = switchboard::local::build_stack().binaries;
    let is_this_function =
        |(name, _): &&(&str, InitFn)| env["AWS_LAMBDA_FUNCTION_NAME"].ends_with(name);
    let (_, start) = binaries.iter().find(is_this_function).ok_or("no such function")?;
    // The sandbox's clock jumps, so each event carries its offset.
    let clock_offset = Arc::new(Mutex::new(SignedDuration::ZERO));
    let offset = clock_offset.clone();
    let clock = Clock::from_source(move || Timestamp::now() + *offset.lock(), 1);
    let (config, log) = (ConfigDocument::from_text("switchboard.toml", config)?, Logger::stdout());
    let handler =
        start(AppContext::new(AppOptions { env, config, clock: clock.clone(), log })?).await?;
    println!("reply null");
    for line in std::io::stdin().lines() {
        let (offset, timeout, event): (_, Duration, Box<RawValue>) = serde_json::from_str(&line?)?;
        *clock_offset.lock() = offset;
        match handler.invoke_function(event.get(), "memory", clock.create_deadline(timeout)).await {
            Ok(response) => println!("reply {response}"),
            Err(_) => println!("failed"),
        }
    }
    Ok(())
}

struct InstanceProcess {
    context: AppContext,
    process: Child,
    pipes: tokio::sync::Mutex<(ChildStdin, Lines<BufReader<ChildStdout>>)>,
}

fn spawn_instance(context: AppContext) -> InitFuture {
    Box::pin(async move {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg("memory")
            .env_clear()
            .env(INSTANCE_CONFIG_VARIABLE, context.config.text())
            .kill_on_drop(true);
        for name in INHERITED_VARIABLES {
            command.env(name, context.get_env_var(name)?);
        }
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = process.stdin.take().zip(process.stdout.take()).ok_or("no pipes")?;
        let mut output = BufReader::new(output).lines();
        read_response(&context, &mut output).await?;
        let instance =
            InstanceProcess { context: context.clone(), process, pipes: (input, output).into() };
        Ok(Handler::new(&context, instance))
    })
}

/// Forwards log lines until the response arrives.
async fn read_response(
    context: &AppContext,
    output: &mut Lines<BufReader<ChildStdout>>,
) -> Result<Box<RawValue>, Error> {
    while let Some(line) = output.next_line().await?.filter(|line| line != "failed") {
        match line.strip_prefix("reply ") {
            Some(response) => return Ok(RawValue::from_string(response.to_owned())?),
            None => std::io::Write::write_all(&mut context.log.clone(), line.as_bytes())?,
        }
    }
    Err("the instance's invocation failed".into())
}

impl Function for InstanceProcess {
    type Event = Box<RawValue>;
    type Response = Box<RawValue>;

    async fn handle_event(
        &self,
        event: Box<RawValue>,
        deadline: Deadline,
    ) -> Result<Box<RawValue>, Error> {
        let (input, output) = &mut *self.pipes.lock().await;
        let clock_offset = self.context.clock.now().duration_since(Timestamp::now());
        let line = serde_json::to_string(&(clock_offset, deadline.get_remaining(), event))? + "\n";
        input.write_all(line.as_bytes()).await?;
        let response = read_response(&self.context, output).await;

        let id = self.process.id().ok_or("the instance ended")?;
        let kilobytes = ProcessUsage::from_pid(id).get_private_memory_kb()?;
        let function = self.context.get_env_var("AWS_LAMBDA_FUNCTION_NAME")?.to_owned();
        SAMPLES.lock().entry(function).or_default().entry(id).or_default().push(kilobytes);
        response
    }
}
