//! The time budget of the API and the drain: the timeouts and margins that divide a deadline.

use std::time::Duration;

/// A wake-up may arrive this long after its due time.
pub const WAKEUP_LATENESS: Duration = Duration::from_secs(1);
/// The part of the deadline that a send leaves for enqueueing the wake-up.
pub const WAKEUP_MARGIN: Duration = Duration::from_secs(1);
pub const WAKEUP_TIMEOUT: Duration = Duration::from_secs(3);
/// With less time remaining, a send would too often time out and become `unknown`.
pub const MIN_SEND_TIMEOUT: Duration = Duration::from_secs(5);

pub const ACCESS_TOKEN_TIMEOUT: Duration = Duration::from_secs(8);
/// Added to the request's timeout in a lease's duration, for the writes around the request.
pub const LEASE_MARGIN: Duration = Duration::from_secs(10);
/// The part of the deadline that a request leaves for storing its result.
pub const COMMIT_MARGIN: Duration = Duration::from_secs(1);
pub const HEALTH_UPDATE_TIMEOUT: Duration = Duration::from_secs(1);
/// After this time a request counts as a failure until its response arrives. Waiting for timeouts
/// would let hundreds of messages into an outage before the circuit opened.
pub const SLOW_REQUEST_THRESHOLD: Duration = Duration::from_secs(1);

/// A probe has ended after this time, even if its instance crashed.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(16);
