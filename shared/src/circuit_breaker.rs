//! The circuit breaker decision. Each breaker stores its own state, and defines what counts as a
//! failure and how long its circuit stays open.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CircuitState<Time> {
    /// Requests are sent.
    Closed,
    /// No request is sent before `until`.
    Open { until: Time },
    /// A request may probe the server. A success closes the circuit, and a failure opens it again.
    HalfOpen,
}

impl<Time> CircuitState<Time> {
    pub fn is_closed(&self) -> bool {
        matches!(self, Self::Closed)
    }

    pub fn is_open(&self) -> bool {
        matches!(self, Self::Open { .. })
    }
}

/// The state after `failure_count` consecutive failures, of which the last one set `open_until`.
pub fn get_circuit_state<Time: Ord>(
    failure_count: u32,
    failure_threshold: u32,
    open_until: Time,
    now: Time,
) -> CircuitState<Time> {
    if failure_count < failure_threshold {
        CircuitState::Closed
    } else if now < open_until {
        CircuitState::Open { until: open_until }
    } else {
        CircuitState::HalfOpen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn circuit_opens_at_the_threshold_and_is_half_open_from_its_end_time() {
        assert_eq!(get_circuit_state(2, 3, 10, 9), CircuitState::Closed);
        assert_eq!(get_circuit_state(3, 3, 10, 9), CircuitState::Open { until: 10 });
        assert_eq!(get_circuit_state(3, 3, 10, 10), CircuitState::HalfOpen);
    }
}
