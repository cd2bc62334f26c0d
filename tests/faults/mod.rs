//! The guarantees, under faults. `simulation` has the workload and the checker.

mod crashes;
mod inputs;
mod limits;
mod mutations;
mod simulation;

use sandbox::{Fault, FaultRule, Sandbox};
use serde::de::IgnoredAny;
use shared::audit::Job;
use simulation::{
    Simulation, SimulationConfig,
    check::{check_history, ensure_coverage},
    history::History,
};

use crate::support;

/// No faults, and a `request_count` sufficient to cover every scenario type.
const FAULT_FREE: SimulationConfig = SimulationConfig {
    seed: 1,
    request_count: 120,
    concurrency: 8,
    instance_count: 2,
    tenant_rate: 10,
    fault_probability: 0.0,
    allow_crashes: false,
    idle_minutes: 2,
};

async fn start_simulation(config: SimulationConfig) -> Simulation {
    Simulation::start_simulation(switchboard::local::build_stack(), config).await.unwrap()
}

#[track_caller]
fn assert_no_violations(history: &History) {
    if let Err(violations) = check_history(history).ensure_no_violations(history) {
        panic!("{violations}");
    }
}

#[tokio::test]
async fn every_guarantee_holds_at_a_5_percent_fault_rate() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let config = SimulationConfig {
        seed,
        request_count: 300,
        concurrency: 12,
        instance_count: 4,
        fault_probability: 0.05,
        allow_crashes: true,
        ..FAULT_FREE
    };
    let history = start_simulation(config).await.run_workload().await.unwrap();
    assert_no_violations(&history);

    ensure_coverage(&history).unwrap();
    assert!(
        history.fault_count >= 50 && history.fault_counts.len() >= 10,
        "{:?}",
        history.fault_counts
    );
    for job in [Job::Lookup, Job::Dispatch, Job::Fanout] {
        let success_count =
            history.records.iter().filter(|record| record.job == job && record.ok).count();
        assert!(success_count >= 20, "{job:?} succeeded {success_count} times");
    }
}

#[tokio::test]
async fn retry_quota_is_not_shared_between_instances() {
    let (failing_sandbox, healthy_sandbox) =
        tokio::join!(support::start_sandbox(""), support::start_sandbox(""));
    let read_item = async |sandbox: &Sandbox| {
        sandbox
            .context()
            .state_table
            .get_item::<IgnoredAny>("any", support::create_test_deadline())
            .await
    };
    failing_sandbox.inject_fault(FaultRule::for_any_service(), Fault::Status(500));
    let failures = futures::future::join_all((0..150).map(|_| read_item(&failing_sandbox))).await;
    assert!(failures.iter().all(Result::is_err) && failing_sandbox.get_calls().len() < 3 * 150);
    healthy_sandbox.inject_fault(FaultRule::for_any_service().only_once(), Fault::Status(500));
    read_item(&healthy_sandbox).await.unwrap();
}
