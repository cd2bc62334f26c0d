//! One instance of a function, with its own thread and Tokio runtime.
//!
//! As in Lambda, no task runs between invocations, and killing the instance ends all its tasks.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc as blocking,
    },
    thread,
    time::Duration,
};

use shared::{
    AppContext, AppOptions,
    config::ConfigDocument,
    runtime::{clock::Clock, handler::InitFn, telemetry::Logger},
};
use tokio::sync::{mpsc, oneshot};

use crate::bounded_log::LogSink;

/// Unoptimised SDK calls overflow the default thread stack.
const STACK_BYTES: usize = 16 << 20;

/// The inputs of an instance's `AppContext`.
pub(crate) struct InstanceOptions {
    pub env: BTreeMap<String, String>,
    pub config_name: String,
    pub config: String,
    pub clock: Clock,
    pub log: LogSink,
}

impl InstanceOptions {
    pub fn create_context(self) -> Result<AppContext, shared::Error> {
        let Self { env, config_name, config, clock, log } = self;
        let config = ConfigDocument::from_text(&config_name, &config)?;
        AppContext::new(AppOptions {
            env,
            config,
            clock,
            log: Logger::new(move |line: &str| log(line)),
        })
    }
}

/// The reason that an invocation returned no response.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvocationError {
    #[error("unknown function {0}")]
    UnknownFunction(String),
    #[error("function initialisation failed: {0}")]
    InitFailed(String),
    #[error("function returned an error: {0}")]
    HandlerFailed(String),
    #[error("invocation timed out")]
    TimedOut,
    /// The instance was killed, or it panicked.
    #[error("instance crashed")]
    Crashed,
}

pub(crate) enum InstanceSignal {
    Kill,
    /// Blocks the instance's thread until the sender is dropped.
    Freeze(blocking::Receiver<()>),
}

struct SignalReceiver {
    receiver: mpsc::UnboundedReceiver<InstanceSignal>,
    was_signalled: Arc<AtomicBool>,
}

struct InvocationRequest {
    event: String,
    timeout: Duration,
    result_sender: oneshot::Sender<Result<String, InvocationError>>,
}

pub(crate) struct Instance {
    pub id: u32,
    /// The configuration that the instance was initialised with.
    pub config: String,
    pub signals: mpsc::UnboundedSender<InstanceSignal>,
    was_signalled: Arc<AtomicBool>,
    request_sender: blocking::Sender<InvocationRequest>,
    init_receiver: Option<oneshot::Receiver<Result<(), InvocationError>>>,
}

impl Instance {
    pub fn spawn(id: u32, init: InitFn, options: InstanceOptions) -> Result<Self, InvocationError> {
        let (signals, receiver) = mpsc::unbounded_channel();
        let was_signalled = Arc::new(AtomicBool::new(false));
        let signal_receiver = SignalReceiver { receiver, was_signalled: was_signalled.clone() };
        let config = options.config.clone();
        let (request_sender, request_receiver) = blocking::channel();
        let (init_sender, init_receiver) = oneshot::channel();
        let runtime = tokio::runtime::Builder::new_current_thread();
        thread::Builder::new()
            .name(format!("instance-{id}"))
            .stack_size(STACK_BYTES)
            .spawn(move || {
                run_instance(
                    runtime,
                    init,
                    options,
                    init_sender,
                    &request_receiver,
                    signal_receiver,
                )
            })
            .map_err(|error| InvocationError::InitFailed(error.to_string()))?;
        Ok(Self {
            id,
            config,
            signals,
            was_signalled,
            request_sender,
            init_receiver: Some(init_receiver),
        })
    }

    /// Whether the instance was killed or frozen since the previous call.
    pub fn take_fault_flag(&self) -> bool {
        self.was_signalled.swap(false, SeqCst)
    }

    /// Invokes the handler with a deadline of `timeout` on the sandbox's clock, and aborts the
    /// invocation after `real_timeout` of wall-clock time.
    pub async fn invoke_handler(
        &mut self,
        event: String,
        timeout: Duration,
        real_timeout: Duration,
    ) -> Result<String, InvocationError> {
        if let Some(init_receiver) = self.init_receiver.take() {
            init_receiver.await.map_err(|_| InvocationError::Crashed)??;
        }
        let (result_sender, result_receiver) = oneshot::channel();
        self.request_sender
            .send(InvocationRequest { event, timeout, result_sender })
            .map_err(|_| InvocationError::Crashed)?;
        let result = tokio::time::timeout(real_timeout, result_receiver).await;
        result.map_err(|_| InvocationError::TimedOut)?.map_err(|_| InvocationError::Crashed)?
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let _ = self.signals.send(InstanceSignal::Kill);
    }
}

fn run_instance(
    mut runtime: tokio::runtime::Builder,
    init: InitFn,
    options: InstanceOptions,
    init_sender: oneshot::Sender<Result<(), InvocationError>>,
    requests: &blocking::Receiver<InvocationRequest>,
    mut signals: SignalReceiver,
) -> Option<()> {
    let runtime = runtime.enable_all().build().ok()?;
    let _context = runtime.enter();
    let clock = options.clock.clone();
    let init_future = async { init(options.create_context()?).await };
    let handler = match runtime.block_on(run_with_signals(&mut signals, init_future))? {
        Ok(handler) => handler,
        Err(error) => {
            return init_sender.send(Err(InvocationError::InitFailed(format_error(error)))).ok();
        }
    };
    init_sender.send(Ok(())).ok()?;
    for request in requests {
        let future = async {
            let result = handler
                .invoke_function(
                    &request.event,
                    &shared::ids::generate_random(),
                    clock.create_deadline(request.timeout),
                )
                .await;
            // In Lambda, background tasks run while the response is posted, which returns
            // connections to their pools.
            tokio::task::yield_now().await;
            result
                .map(|json| json.to_string())
                .map_err(|error| InvocationError::HandlerFailed(format_error(error)))
        };
        let result = runtime.block_on(run_with_signals(&mut signals, future))?;
        request.result_sender.send(result).ok()?;
    }
    Some(())
}

/// Runs `future` while handling signals. Returns `None` if the instance is killed.
async fn run_with_signals<T>(
    signals: &mut SignalReceiver,
    future: impl Future<Output = T>,
) -> Option<T> {
    let mut future = pin!(future);
    loop {
        tokio::select! {
            biased;
            signal = signals.receiver.recv() => {
                signals.was_signalled.store(true, SeqCst);
                match signal? {
                    InstanceSignal::Kill => return None,
                    InstanceSignal::Freeze(resume_receiver) => drop(resume_receiver.recv()),
                }
            }
            output = &mut future => return Some(output),
        }
    }
}

fn format_error(error: shared::Error) -> String {
    format!("{:#}", anyhow::Error::from_boxed(error))
}
