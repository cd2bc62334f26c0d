//! Kills an instance after each external call of each job, from a cold start to the webhook.

use std::{ops::RangeInclusive, sync::Arc};

use super::{
    simulation::{
        MINUTE,
        workload::{Scenario, WorkloadRequest},
    },
    *,
};

/// Runs the requests once for each call that `functions` make for them, and checks the whole history.
/// With `is_retried`, the caller repeats them after recovery.
async fn kill_after_each_call(
    functions: &'static [&'static str],
    is_retried: bool,
    build_requests: fn(usize) -> Vec<WorkloadRequest>,
) -> (usize, History) {
    let mut simulation = start_simulation(SimulationConfig {
        concurrency: 1,
        instance_count: 1,
        idle_minutes: 0,
        ..FAULT_FREE
    })
    .await;
    simulation.sandbox.wait_until_idle().await;
    simulation.sandbox.set_triggers_enabled("stats", functions.contains(&"stats")).unwrap();
    for step in 0.. {
        // Pending calls from the previous step would offset the call count and skip crash points.
        simulation.sandbox.wait_until_idle().await;
        simulation.sandbox.stop_idle_instances();
        let is_target = |function: &str| functions.contains(&function);
        let calls = FaultRule::for_any_service()
            .with_condition(move |call| call.function.as_deref().is_some_and(is_target));
        let crash =
            simulation.sandbox.inject_fault(calls.skip_first(step).only_once(), Fault::KillAfter);
        let requests: Vec<_> = build_requests(step).into_iter().map(Arc::new).collect();
        simulation.run_scenarios(requests.iter().cloned().map(Scenario::new)).await;
        simulation.sandbox.run_for(MINUTE).await;
        crash.disable_rule();
        // Advances the clock past wake-up redelivery and the next sweep.
        simulation.sandbox.run_for(MINUTE).await;
        simulation
            .run_scenarios(requests.into_iter().filter(|_| is_retried).map(Scenario::new))
            .await;
        if crash.hit_count() == 0 {
            let history = simulation.collect_history().await.unwrap();
            assert_no_violations(&history);
            return (step, history);
        }
    }
    unreachable!("a job makes only so many calls")
}

#[track_caller]
fn assert_count(history: &History, job: Job, outcome: &str, expected: RangeInclusive<usize>) {
    let count = history
        .records
        .iter()
        .filter(|record| record.job == job && record.outcome == outcome)
        .count();
    assert!(expected.contains(&count), "{count} are {outcome}, not {expected:?}");
}

#[tokio::test]
async fn crashed_lookup_succeeds_on_retry() {
    let build_requests = |step| {
        ["customer", "crm"]
            .map(|name| WorkloadRequest::new_customer_lookup(format!("{name}{step}"), name, 1))
            .into()
    };
    let (crash_count, history) = kill_after_each_call(&["lookup"], true, build_requests).await;
    let failed_exchanges = history.exchanges.iter().filter(|exchange| exchange.is_failure());
    assert!(crash_count >= 7 && failed_exchanges.count() <= crash_count, "{crash_count}");
}

#[tokio::test]
async fn message_reaches_a_final_state_after_its_sender_crashes() {
    // The third message is queued by its conversation's rate limit, so the drain sends it.
    let build_requests = |step: usize| {
        let build_message = |index| {
            WorkloadRequest::new_message(
                format!("m{step}-{index}"),
                &step.to_string(),
                "says hello",
            )
        };
        (0..3).map(build_message).collect()
    };
    let (crash_count, history) =
        kill_after_each_call(&["dispatch", "drain"], false, build_requests).await;
    assert!(crash_count >= 20, "{crash_count}");
    assert_count(&history, Job::Dispatch, "unknown", 1..=crash_count);
    assert_count(&history, Job::Dispatch, "sent", 2 * crash_count..=3 * crash_count);
    assert_count(&history, Job::Dispatch, "dropped", 0..=0);
}

#[tokio::test]
async fn crashed_chain_never_repeats_its_unsafe_step_and_always_sends_its_webhook() {
    let build_requests = |step| vec![WorkloadRequest::new_chain(format!("c{step}"), "")];
    let (crash_count, history) =
        kill_after_each_call(&["fanout", "relay", "deliver"], true, build_requests).await;
    assert!(crash_count >= 12, "{crash_count}");
    let chain_records = history.records.iter().filter(|record| record.job == Job::Fanout);
    assert_eq!(chain_records.count(), crash_count + 1, "each run has one record");
    assert_count(&history, Job::Fanout, "step_failed", 4..=crash_count);
}

#[tokio::test]
async fn crashed_chain_is_recorded_without_a_retry() {
    let build_requests = |step| vec![WorkloadRequest::new_chain(format!("c{step}"), "")];
    let (crash_count, history) = kill_after_each_call(&["fanout"], false, build_requests).await;
    // Crash points: the lock write, one secret read, and each of the three steps.
    assert_count(&history, Job::Fanout, "step_failed", 4..=crash_count);
}

#[tokio::test]
async fn crashed_poll_publishes_atomically() {
    let (crash_count, history) =
        kill_after_each_call(&["stats"], true, |_| vec![WorkloadRequest::new_stats_read()]).await;
    assert!(crash_count >= 7, "{crash_count}");
    assert_count(&history, Job::Stats, "partial", crash_count..=3 * crash_count);
}
