//! Instance pools with Lambda's concurrency model: one invocation per instance, and a cold start
//! when every instance is busy.

pub(crate) mod instance;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
        mpsc as blocking,
    },
    time::Duration,
};

use jiff::SignedDuration;
use parking_lot::Mutex;
use shared::runtime::handler::InitFn;
use tokio::sync::{Semaphore, mpsc};

use crate::{
    lambda::instance::{Instance, InstanceSignal, InvocationError},
    template::FunctionDefinition,
};

#[derive(Clone, Debug)]
pub struct Invocation {
    pub instance: u32,
}

pub(crate) struct InvocationOutcome {
    pub result: Result<String, InvocationError>,
    /// Whether an injected fault killed or froze the instance.
    pub was_faulted: bool,
}

impl From<InvocationError> for InvocationOutcome {
    fn from(error: InvocationError) -> Self {
        Self { result: Err(error), was_faulted: false }
    }
}

pub(crate) struct HostedFunction {
    pub definition: FunctionDefinition,
    /// Whether the function's event sources are enabled.
    pub triggers_enabled: AtomicBool,
    pub init: InitFn,
    pub concurrency_permits: Semaphore,
    pub idle_instances: Mutex<VecDeque<Instance>>,
}

impl HostedFunction {
    pub fn new(definition: FunctionDefinition, init: InitFn, max_instances: usize) -> Arc<Self> {
        Arc::new(Self {
            definition,
            triggers_enabled: AtomicBool::new(true),
            init,
            concurrency_permits: Semaphore::new(max_instances),
            idle_instances: Mutex::default(),
        })
    }

    pub fn stop_idle_instances(&self) {
        self.idle_instances.lock().clear();
    }
}

pub(crate) struct LambdaEmulator {
    pub functions: BTreeMap<String, Arc<HostedFunction>>,
    /// The number of instances of each function that receive invocations round-robin.
    pub instance_count: usize,
    /// The maximum offset of an instance's clock, in either direction.
    max_clock_skew: Duration,
    seed: u64,
    pub launch_count: AtomicU32,
    pub running_instances: Mutex<HashMap<u32, mpsc::UnboundedSender<InstanceSignal>>>,
}

impl LambdaEmulator {
    pub fn new(
        functions: Vec<Arc<HostedFunction>>,
        instance_count: usize,
        max_clock_skew: Duration,
        seed: u64,
    ) -> Self {
        let functions = functions
            .into_iter()
            .map(|function| (function.definition.name.clone(), function))
            .collect();
        let (launch_count, running_instances) = Default::default();
        Self { functions, instance_count, max_clock_skew, seed, launch_count, running_instances }
    }

    pub fn get_clock_skew(&self, instance: u32) -> SignedDuration {
        let max_skew_ms = self.max_clock_skew.as_millis() as i64;
        let mut rng = fastrand::Rng::with_seed(self.seed.wrapping_add(instance.into()));
        SignedDuration::from_millis(rng.i64(-max_skew_ms..=max_skew_ms))
    }

    pub fn get_function(&self, name: &str) -> Result<Arc<HostedFunction>, InvocationError> {
        self.functions
            .get(name)
            .cloned()
            .ok_or_else(|| InvocationError::UnknownFunction(name.to_owned()))
    }

    pub fn get_launch_count(&self) -> u32 {
        self.launch_count.load(SeqCst)
    }

    pub fn kill_instance(&self, instance: Option<u32>) {
        self.send_signal(instance, InstanceSignal::Kill);
    }

    /// Suspends the instance until the returned sender is dropped.
    pub fn freeze_instance(&self, instance: Option<u32>) -> blocking::Sender<()> {
        let (resume_sender, resume_receiver) = blocking::channel();
        self.send_signal(instance, InstanceSignal::Freeze(resume_receiver));
        resume_sender
    }

    fn send_signal(&self, instance: Option<u32>, signal: InstanceSignal) {
        let running_instances = self.running_instances.lock();
        if let Some(signals) = instance.and_then(|instance_id| running_instances.get(&instance_id))
        {
            let _ = signals.send(signal);
        }
    }
}
