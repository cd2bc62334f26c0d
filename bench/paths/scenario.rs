//! A code path to measure, its input events, and the check that they were processed.

use anyhow::ensure;
use futures::future::LocalBoxFuture;
use sandbox::{Sandbox, SandboxBuilder};
use serde_json::Value;

/// The number of events in a workload. They are distinct, so that none is handled as a duplicate.
pub const EVENT_COUNT: usize = 60;

pub struct Scenario {
    /// `N` is a placeholder for the size.
    pub name: &'static str,
    pub function: &'static str,
    pub sizes: &'static [usize],
    pub prepare: Prepare,
}

pub type Prepare = fn(usize) -> LocalBoxFuture<'static, anyhow::Result<Workload>>;

pub struct Workload {
    pub sandbox: Sandbox,
    pub events: Vec<Value>,
    pub verification: Verification,
}

pub enum Verification {
    ResponseContains(&'static str),
    /// Counts side effects, which must increase by the scenario's size with each event.
    SideEffectCount(fn(&Sandbox) -> usize),
}

impl Scenario {
    pub fn format_label(&self, size: usize) -> String {
        self.name.replace('N', &size.to_string())
    }
}

impl Verification {
    /// Fails unless every event, each with an entry in `responses`, was processed successfully.
    pub fn verify_results(
        &self,
        sandbox: &Sandbox,
        size: usize,
        responses: &[Value],
    ) -> anyhow::Result<()> {
        match self {
            Self::ResponseContains(expected) => {
                for response in responses {
                    let body =
                        response["body"].as_str().map_or_else(|| response.to_string(), Into::into);
                    ensure!(body.contains(expected), "expected {expected} in {body:.500}");
                }
            }
            Self::SideEffectCount(count_side_effects) => {
                let (expected, actual) = (size * responses.len(), count_side_effects(sandbox));
                ensure!(actual == expected, "expected {expected} side effects, found {actual}");
            }
        }
        Ok(())
    }
}

pub fn create_sandbox_builder(config: impl Into<String>) -> SandboxBuilder {
    Sandbox::builder(switchboard::local::build_stack()).with_config(config).with_schedules(false)
}
