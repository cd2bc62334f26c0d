//! The faults that a simulation injects.

use std::time::Duration;

use sandbox::{Fault, FaultHandle, FaultRule, Sandbox, ServiceCall};

use super::{
    SimulationConfig,
    dispatch_log::{Deployment, DispatchLog},
    environment::render_config,
};

const SHORT_DELAY: Duration = Duration::from_millis(50);
/// Longer than a rate-limit token's lifetime.
const SHORT_FREEZE: Duration = Duration::from_millis(400);
/// Longer than any call's timeout.
const LONG_DELAY: Duration = Duration::from_millis(2500);
/// Longer than any lease, so that other instances treat this one as crashed.
const LONG_FREEZE: Duration = Duration::from_secs(14);
/// Each long freeze takes 14 s of wall-clock time, so only a long simulation injects one.
const LONG_FREEZE_PERIOD: usize = 2000;
/// Tokens are revoked once in this many requests, and connections are reset five times as often.
const REVOCATION_PERIOD: usize = 20_000;
/// Each entry is `(request_percent, rate_percent, burst)`: after `request_percent` of the requests,
/// the tenant's rate becomes `rate_percent` of its initial value.
const LIMIT_CHANGES: [(usize, u32, u32); 3] = [(25, 50, 3), (65, 200, 5), (85, 100, 5)];

pub fn inject_call_faults(sandbox: &Sandbox, config: &SimulationConfig) -> Vec<FaultHandle> {
    let mut weights = vec![
        (Fault::Throttle, 2),
        (Fault::Conflict, 3),
        (Fault::Status(500), 2),
        (Fault::Status(503), 2),
        (Fault::Reset, 2),
        (Fault::LoseResponse, 4),
        (Fault::StatusAfterApply(500), 1),
        (Fault::StatusAfterApply(503), 1),
        (Fault::Unprocessed, 3),
        (Fault::StaleRead, 6),
        (Fault::Duplicate(Duration::ZERO), 4),
        (Fault::Duplicate(LONG_FREEZE), 2),
        (Fault::Delay(SHORT_DELAY), 2),
        (Fault::Delay(LONG_DELAY), 1),
        (Fault::SlowResponse(SHORT_DELAY), 2),
        (Fault::Stall, 1),
    ];
    let match_function_calls =
        || FaultRule::for_any_service().with_condition(|call| call.function.is_some());
    let mut rules = Vec::new();
    if config.fault_probability > 0.0 {
        // Even a short run has both kinds of 503: one that was applied, and one that is safe to retry.
        let headers = vec![("retry-after", "1".to_owned())];
        let retryable_fault = Fault::Response { status: 503, headers, body: String::new() };
        for (skipped_count, fault) in [(3, Fault::StatusAfterApply(503)), (12, retryable_fault)] {
            rules.push(
                sandbox.inject_fault(
                    FaultRule::for_any_service()
                        .with_operation("Outbound")
                        .skip_first(skipped_count)
                        .only_once(),
                    fault,
                ),
            );
        }
    }
    if config.allow_crashes {
        let freezes = |duration| [Fault::FreezeBefore(duration), Fault::FreezeAfter(duration)];
        let kills = [Fault::KillBefore, Fault::KillAfter];
        weights.extend(kills.into_iter().chain(freezes(SHORT_FREEZE)).map(|fault| (fault, 1)));
        let long_freeze_count = config.request_count / LONG_FREEZE_PERIOD * 4;
        let rule = match_function_calls()
            .with_probability(config.fault_probability / 200.0)
            .with_max_hits(long_freeze_count);
        rules.push(sandbox.inject_random_fault(rule, freezes(LONG_FREEZE).into()));
    }
    for is_transactional in [true, false] {
        // DynamoDB reports a conflict only on an item that transactions use.
        let applicable_weights =
            weights.iter().filter(|(fault, _)| is_transactional || *fault != Fault::Conflict);
        let weighted_faults = applicable_weights
            .flat_map(|(fault, weight)| std::iter::repeat_n(fault.clone(), *weight));
        let calls = match_function_calls()
            .with_condition(move |call| uses_transactions(call) == is_transactional);
        rules.push(sandbox.inject_random_fault(
            calls.with_probability(config.fault_probability),
            weighted_faults.collect(),
        ));
    }
    rules
}

fn uses_transactions(call: &ServiceCall) -> bool {
    matches!(call.function.as_deref(), Some("dispatch" | "drain" | "relay"))
}

/// Faults that affect all instances simultaneously, when the request at `index` starts.
pub fn inject_global_faults(
    sandbox: &Sandbox,
    config: &SimulationConfig,
    index: usize,
    log: &mut DispatchLog,
) {
    if config.fault_probability == 0.0 {
        return;
    }
    let period = config.request_count.clamp(10, REVOCATION_PERIOD);
    let is_due = |period: usize| index % period == period / 2;
    if is_due(period) {
        revoke_tokens(sandbox, log);
    }
    if is_due(period / 5) {
        log.connection_resets.push(sandbox.now());
        sandbox.close_connections();
    }
    for (request_percent, rate_percent, burst) in LIMIT_CHANGES {
        if config.allow_crashes && index == config.request_count * request_percent / 100 {
            let (now, tenant_rate) = (sandbox.now(), config.tenant_rate * rate_percent / 100);
            sandbox
                .deploy_config(&render_config(burst, tenant_rate))
                .expect("a writable configuration file");
            let last_old_instance = sandbox.get_launch_count();
            log.deployments.push(Deployment { timestamp: now, tenant_rate, last_old_instance });
        }
    }
}

pub fn revoke_tokens(sandbox: &Sandbox, log: &mut DispatchLog) {
    let revoked_at = sandbox.now();
    sandbox.get_cxone().revoke_tokens();
    for token in
        sandbox.get_cxone().get_token_requests().into_iter().filter_map(|request| request.token)
    {
        log.revocations.entry(token).or_insert(revoked_at);
    }
}
