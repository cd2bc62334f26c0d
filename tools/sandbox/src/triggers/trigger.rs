//! Event delivery, shared by all event sources.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    call::{Service, ServiceCall},
    clock::BusyGuard,
    fault::Fault,
    json::JsonExt,
    lambda::HostedFunction,
    state::SandboxState,
};

pub(crate) struct Trigger {
    pub state: Arc<SandboxState>,
    pub function: Arc<HostedFunction>,
    pub properties: Value,
}

impl Trigger {
    pub fn is_enabled(&self) -> bool {
        self.function.triggers_enabled.load(std::sync::atomic::Ordering::SeqCst)
    }

    pub fn get_batch_size(&self, default: usize) -> usize {
        self.properties["BatchSize"].parse_u64().map_or(default, |size| size as usize)
    }

    /// Invokes the function with `event`, subject to injected faults. The response is `None` if the
    /// delivery failed.
    pub async fn deliver_event(
        &self,
        busy_guard: BusyGuard,
        service: Service,
        resource: &str,
        event: String,
    ) -> (BusyGuard, Option<String>) {
        let Self { state, function, .. } = self;
        let mut call =
            ServiceCall::new(state.clock.now(), service, "Deliver", &event).with_resource(resource);
        call.function = Some(function.definition.name.clone());
        let delay = state.faults.apply_faults(&mut call);
        let fault = call.fault.clone();
        state.calls.push(call);
        let busy_guard = busy_guard.sleep_idle(delay).await;
        match fault {
            Some(Fault::Throttle | Fault::Status(_)) => return (busy_guard, None),
            Some(Fault::Duplicate(delay)) => {
                let timer = state.clock.create_timer_after(delay);
                let (state, function, event) = (state.clone(), function.clone(), event.clone());
                tokio::spawn(async move {
                    let _busy_guard = timer.wait_for_expiry().await;
                    state.spawn_invocation(&function, event).await
                });
            }
            _ => {}
        }
        let response = state.spawn_invocation(function, event).await.result;
        (busy_guard, response.ok().filter(|_| fault != Some(Fault::LoseResponse)))
    }

    /// Returns whether each of `ids` failed. A missing or malformed `response` fails the whole
    /// batch.
    pub fn get_failure_flags(&self, response: Option<&str>, ids: &[&str]) -> Vec<bool> {
        let reports_item_failures =
            self.properties["FunctionResponseTypes"][0] == "ReportBatchItemFailures";
        let response =
            response.and_then(|response| match reports_item_failures && !response.is_empty() {
                true => serde_json::from_str(response).ok(),
                false => Some(Value::Null),
            });
        let failed_ids = response.as_ref().map(|response| {
            let failures = response["batchItemFailures"].as_list().iter();
            failures.map(|failure| failure["itemIdentifier"].as_text()).collect::<Vec<_>>()
        });
        let failed_ids =
            failed_ids.filter(|failed_ids| failed_ids.iter().all(|id| ids.contains(id)));
        ids.iter()
            .map(|id| failed_ids.as_ref().is_none_or(|failed_ids| failed_ids.contains(id)))
            .collect()
    }
}
