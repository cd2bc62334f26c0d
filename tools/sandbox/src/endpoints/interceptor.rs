//! Logs each HTTP call and applies its injected fault.

use std::{future::pending, sync::Arc};

use axum::response::{IntoResponse, Response};
use http::{HeaderName, HeaderValue};
use jiff::Timestamp;

use crate::{
    aws::fault_responses::{build_conflict_error, build_status_error, build_throttling_error},
    call::ServiceCall,
    endpoints::server::ConnectionReset,
    fault::Fault,
    http_util::to_status_code,
    state::SandboxState,
};

/// Logs `call` and passes it to the service, `apply`, subject to the injected fault. Faults that
/// depend on the service's protocol are left to `apply`, which reads `call.fault`.
pub(crate) async fn intercept_call<ResponseFuture: Future<Output = Response> + Send>(
    state: Arc<SandboxState>,
    mut call: ServiceCall,
    apply: impl FnOnce(ServiceCall) -> ResponseFuture + Clone + Send + 'static,
) -> Result<Response, ConnectionReset> {
    let delay = state.faults.apply_faults(&mut call);
    let sequence_number = state.calls.push(call.clone());
    let should_outlive_caller = call.service.is_aws() || call.fault.is_some() || !delay.is_zero();
    let call_future = async move {
        // Relative to `arrived_at`, because the clock may have jumped since the hit was counted.
        let due_at = call.arrived_at + delay;
        sleep_until(&state, due_at).await;
        let (fault, instance) = (call.fault.clone(), call.instance);
        match &fault {
            Some(Fault::Stall) => return Ok(None),
            Some(Fault::Reset) => return Err(ConnectionReset),
            Some(Fault::KillBefore) => {
                state.lambda.kill_instance(instance);
                return Ok(None);
            }
            Some(Fault::FreezeBefore(duration)) => {
                freeze_until(&state, instance, due_at + *duration).await
            }
            Some(Fault::Resend(duration)) => {
                apply.clone()(call.clone()).await;
                sleep_until(&state, due_at + *duration).await;
            }
            _ => {}
        }
        if let Some(response) = build_fault_response(&call) {
            return Ok(Some(response));
        }
        let service = call.service;
        let response = apply(call).await;
        state
            .calls
            .update_entry(sequence_number, |call| call.status = Some(response.status().as_u16()));
        match fault {
            Some(Fault::LoseResponse) => return Err(ConnectionReset),
            Some(Fault::StatusAfterApply(status)) => {
                return Ok(Some(build_error_response(service.is_aws(), status)));
            }
            Some(Fault::KillAfter) => {
                state.lambda.kill_instance(instance);
                return Ok(None);
            }
            Some(Fault::SlowResponse(duration)) => sleep_until(&state, due_at + duration).await,
            Some(Fault::FreezeAfter(duration)) => {
                freeze_until(&state, instance, due_at + duration).await
            }
            _ => {}
        }
        Ok(Some(response))
    };
    let response = match should_outlive_caller {
        true => tokio::spawn(call_future).await.map_err(|_| ConnectionReset)?,
        false => call_future.await,
    };
    match response? {
        Some(response) => Ok(response),
        None => pending().await,
    }
}

async fn sleep_until(state: &SandboxState, wake_at: Timestamp) {
    if wake_at > state.clock.now() {
        state.clock.create_timer(wake_at).wait_for_expiry().await;
    }
}

async fn freeze_until(state: &SandboxState, instance: Option<u32>, wake_at: Timestamp) {
    let _freeze_guard = state.lambda.freeze_instance(instance);
    sleep_until(state, wake_at).await;
}

/// The response to `call` if its fault prevents it from reaching the service.
fn build_fault_response(call: &ServiceCall) -> Option<Response> {
    Some(match call.fault.as_ref()? {
        Fault::Throttle if call.service.is_aws() => build_throttling_error(call).into_response(),
        Fault::Throttle => {
            ([("retry-after", "1")], build_error_response(false, 429)).into_response()
        }
        Fault::Conflict => build_conflict_error(call).into_response(),
        Fault::Status(status) => build_error_response(call.service.is_aws(), *status),
        Fault::Response { status, headers, body } => {
            let mut response = (to_status_code(*status), body.clone()).into_response();
            for (name, value) in headers {
                let name = HeaderName::try_from(*name).ok()?;
                response.headers_mut().insert(name, HeaderValue::try_from(value).ok()?);
            }
            response
        }
        _ => return None,
    })
}

fn build_error_response(is_aws: bool, status: u16) -> Response {
    if is_aws {
        return build_status_error(status).into_response();
    }
    (to_status_code(status), axum::Json(serde_json::json!({ "error": "injected" }))).into_response()
}
