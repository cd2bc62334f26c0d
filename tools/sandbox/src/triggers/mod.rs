//! Event sources: SQS queues, DynamoDB streams and schedules.

pub(crate) mod filter;
pub(crate) mod queue;
pub(crate) mod schedule;
pub(crate) mod stream;
pub(crate) mod trigger;

use std::sync::Arc;

use serde_json::Value;

use crate::{
    state::SandboxState,
    triggers::{filter::EventFilter, trigger::Trigger},
};

/// Starts the event sources of every function.
pub(crate) fn start_triggers(
    state: &Arc<SandboxState>,
    schedules_enabled: bool,
) -> anyhow::Result<()> {
    for function in state.lambda.functions.values() {
        let create_trigger = |properties: &Value| Trigger {
            state: state.clone(),
            function: function.clone(),
            properties: properties.clone(),
        };
        for properties in function.definition.iter_events("SQS") {
            queue::start_poller(create_trigger(properties));
        }
        for properties in function.definition.iter_events("DynamoDB") {
            stream::start_poller(
                create_trigger(properties),
                EventFilter::from_criteria(&properties["FilterCriteria"])?,
            );
        }
        for properties in
            function.definition.iter_events("ScheduleV2").filter(|_| schedules_enabled)
        {
            schedule::start_scheduler(create_trigger(properties));
        }
    }
    Ok(())
}
