//! Fault injection: rules that select calls, and the injector that evaluates them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use http::header::AUTHORIZATION;
use parking_lot::Mutex;

use crate::{
    call::{Service, ServiceCall},
    fault::Fault,
};

type CallPredicate = Box<dyn Fn(&ServiceCall) -> bool + Send + Sync>;

/// Selects the calls that receive a fault. By default, every call that meets all conditions.
#[must_use]
pub struct FaultRule {
    conditions: Vec<CallPredicate>,
    skip_count: usize,
    max_hits: usize,
    probability: f64,
}

impl FaultRule {
    /// Matches calls to every service, including an operator's calls.
    pub fn for_any_service() -> Self {
        Self { conditions: Vec::new(), skip_count: 0, max_hits: usize::MAX, probability: 1.0 }
    }

    pub fn for_service(service: Service) -> Self {
        Self::for_any_service().with_condition(move |call| call.service == service)
    }

    pub fn with_condition(
        mut self,
        condition: impl Fn(&ServiceCall) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.conditions.push(Box::new(condition));
        self
    }

    pub fn with_function(self, name: &str) -> Self {
        let name = name.to_owned();
        self.with_condition(move |call| call.function.as_ref() == Some(&name))
    }

    pub fn with_operation(self, name: &str) -> Self {
        let name = name.to_owned();
        self.with_condition(move |call| call.operation == name)
    }

    /// Matches calls to a table, queue, secret, webhook or path whose name contains `substring`.
    pub fn with_resource(self, substring: &str) -> Self {
        let substring = substring.to_owned();
        self.with_condition(move |call| call.has_resource(&substring))
    }

    pub fn with_body_text(self, text: &str) -> Self {
        let text = text.to_owned();
        self.with_condition(move |call| call.body.contains(&text))
    }

    /// Skips the first `skip_count` matching calls.
    pub fn skip_first(self, skip_count: usize) -> Self {
        Self { skip_count, ..self }
    }

    pub fn only_once(self) -> Self {
        self.with_max_hits(1)
    }

    pub fn with_max_hits(self, max_hits: usize) -> Self {
        Self { max_hits, ..self }
    }

    /// Applies the fault to each matching call with `probability`, using the sandbox's seed.
    pub fn with_probability(self, probability: f64) -> Self {
        Self { probability, ..self }
    }
}

/// A handle to an active rule. Dropping the handle does not disable the rule.
#[derive(Clone, Default)]
pub struct FaultHandle {
    hit_count: Arc<AtomicUsize>,
    is_disabled: Arc<AtomicBool>,
}

impl FaultHandle {
    /// The number of calls to which the rule has applied a fault.
    pub fn hit_count(&self) -> usize {
        self.hit_count.load(SeqCst)
    }

    pub fn disable_rule(&self) {
        self.is_disabled.store(true, SeqCst);
    }
}

struct ActiveRule {
    rule: FaultRule,
    /// Each hit selects one of these at random.
    faults: Vec<Fault>,
    handle: FaultHandle,
}

pub(crate) struct FaultInjector {
    active_rules: Mutex<Vec<ActiveRule>>,
    rng: Mutex<fastrand::Rng>,
}

impl FaultInjector {
    pub fn new(seed: u64) -> Self {
        Self { active_rules: Mutex::default(), rng: Mutex::new(fastrand::Rng::with_seed(seed)) }
    }

    pub fn add_rule(&self, rule: FaultRule, faults: Vec<Fault>) -> FaultHandle {
        let handle = FaultHandle::default();
        self.active_rules.lock().push(ActiveRule { rule, faults, handle: handle.clone() });
        handle
    }

    pub fn clear_faults(&self) {
        self.active_rules.lock().clear();
    }

    pub fn has_fault(&self, fault: &Fault) -> bool {
        self.active_rules.lock().iter().any(|rule| rule.faults.contains(fault))
    }

    /// Sets `call.fault` from the first rule that hits, and returns the sum of the injected delays.
    pub fn apply_faults(&self, call: &mut ServiceCall) -> Duration {
        let mut delay = Duration::ZERO;
        let mut active_rules = self.active_rules.lock();
        active_rules.retain(|active_rule| {
            !active_rule.handle.is_disabled.load(SeqCst)
                && active_rule.handle.hit_count() < active_rule.rule.max_hits
        });
        for ActiveRule { rule, faults, handle } in active_rules.iter_mut() {
            let is_applicable = |fault: &&Fault| {
                (call.fault.is_none() || matches!(fault, Fault::Delay(_)))
                    && fault.is_applicable_to(call)
            };
            if !(rule.conditions.iter().all(|condition| condition(call))
                && faults.iter().any(|fault| is_applicable(&fault)))
            {
                continue;
            }
            let mut rng = self.rng.lock();
            if rule.skip_count > 0 {
                rule.skip_count -= 1;
            } else if rng.f64() < rule.probability {
                handle.hit_count.fetch_add(1, SeqCst);
                match rng.choice(Vec::from_iter(faults.iter().filter(is_applicable))) {
                    Some(Fault::Delay(duration)) => delay += *duration,
                    fault => call.fault = fault.cloned(),
                }
            }
        }
        if let Some(Fault::StaleCredentials(value)) = &call.fault {
            call.headers.insert(AUTHORIZATION, value.clone());
        }
        call.delay = delay;
        delay
    }
}
impl Fault {
    /// Whether this fault can occur on `call`. A rule skips calls on which it cannot.
    fn is_applicable_to(&self, call: &ServiceCall) -> bool {
        let is_one_of = |operations: &[&str]| operations.contains(&call.operation.as_str());
        match self {
            Self::Conflict | Self::IgnoreConditions => {
                is_one_of(&["PutItem", "UpdateItem", "DeleteItem", "TransactWriteItems"])
            }
            Self::Unprocessed => is_one_of(&["BatchWriteItem", "BatchGetItem", "SendMessageBatch"]),
            Self::StaleRead => {
                is_one_of(&["GetItem", "GetSecretValue"])
                    && serde_json::from_str::<serde_json::Value>(&call.body)
                        .is_ok_and(|request| request["ConsistentRead"] != true)
            }
            Self::StaleCredentials(_) => call.headers.contains_key(AUTHORIZATION),
            Self::Duplicate(_) => call.service.is_delivery(),
            Self::KillBefore | Self::KillAfter | Self::FreezeBefore(_) | Self::FreezeAfter(_) => {
                call.instance.is_some()
            }
            Self::Throttle | Self::Status(_) | Self::Delay(_) | Self::LoseResponse => true,
            Self::Response { .. }
            | Self::SlowResponse(_)
            | Self::Stall
            | Self::Reset
            | Self::Resend(_)
            | Self::StatusAfterApply(_) => !call.service.is_delivery(),
        }
    }
}
