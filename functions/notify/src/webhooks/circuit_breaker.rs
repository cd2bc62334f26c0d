//! A circuit breaker for each endpoint, in one instance. A request that times out occupies an
//! instance that other endpoints' events need, so one timeout opens the circuit.

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use shared::circuit_breaker::{CircuitState, get_circuit_state};

const FAILURE_THRESHOLD: u32 = 1;
const INITIAL_OPEN_DURATION: Duration = Duration::from_secs(5);
const OPEN_DURATION_MULTIPLIER: u32 = 4;
const MAX_OPEN_DURATION: Duration = Duration::from_mins(5);

#[derive(Clone, Copy, Default)]
struct EndpointState {
    timeout_count: u32,
    open_until: Timestamp,
}

impl EndpointState {
    fn to_circuit_state(self, now: Timestamp) -> CircuitState<Timestamp> {
        get_circuit_state(self.timeout_count, FAILURE_THRESHOLD, self.open_until, now)
    }
}

#[derive(Default)]
pub struct EndpointCircuitBreakers(Mutex<HashMap<String, EndpointState>>);

impl EndpointCircuitBreakers {
    pub fn get_state(&self, webhook: &str, now: Timestamp) -> CircuitState<Timestamp> {
        self.0.lock().get(webhook).copied().unwrap_or_default().to_circuit_state(now)
    }

    /// Any HTTP response closes the circuit.
    pub fn record_response(&self, webhook: &str) {
        self.0.lock().remove(webhook);
    }

    pub fn record_timeout(&self, webhook: &str, now: Timestamp) {
        let mut endpoints = self.0.lock();
        let endpoint = endpoints.entry(webhook.to_owned()).or_default();
        // The concurrent requests of one batch count as one timeout.
        if !endpoint.to_circuit_state(now).is_open() {
            let multiplier = OPEN_DURATION_MULTIPLIER.saturating_pow(endpoint.timeout_count);
            endpoint.open_until = now + (INITIAL_OPEN_DURATION * multiplier).min(MAX_OPEN_DURATION);
            endpoint.timeout_count += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_duration_grows_with_each_failed_probe_until_a_response() {
        let (breakers, mut now) = (EndpointCircuitBreakers::default(), Timestamp::UNIX_EPOCH);
        for open_seconds in [5, 20, 80, 300, 300] {
            breakers.record_timeout("a", now);
            breakers.record_timeout("a", now);
            let until = now + Duration::from_secs(open_seconds);
            assert_eq!(breakers.get_state("a", now), CircuitState::Open { until });
            assert_eq!(breakers.get_state("b", now), CircuitState::Closed);
            now = until;
        }
        breakers.record_response("a");
        assert_eq!(breakers.get_state("a", now), CircuitState::Closed);
    }
}
