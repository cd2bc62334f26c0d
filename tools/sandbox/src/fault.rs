//! The faults that a test can inject.

use std::time::Duration;

use http::HeaderValue;

/// An injectable fault. Durations are measured on the sandbox's clock from the call's arrival, so a
/// clock jump shortens them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Rejected with the service's throttling error; over plain HTTP, 429 with `Retry-After: 1`.
    Throttle,
    /// A DynamoDB write is rejected with a transaction conflict.
    Conflict,
    /// Not applied; returns this status. A delivery fails without invoking its function.
    Status(u16),
    /// Not applied; returns this response.
    Response { status: u16, headers: Vec<(&'static str, String)>, body: String },
    /// Applied after this delay, even if the caller has timed out. Delays accumulate, and combine
    /// with other faults.
    Delay(Duration),
    /// Applied immediately; the response is delayed.
    SlowResponse(Duration),
    /// Not applied; no response is sent.
    Stall,
    /// Not applied; the connection is closed.
    Reset,
    /// Applied; the connection is then closed. A delivery runs, and counts as failed.
    LoseResponse,
    /// Applied; returns this status.
    StatusAfterApply(u16),
    /// The second half of a `BatchWriteItem`, `BatchGetItem` or `SendMessageBatch` is returned as
    /// unprocessed.
    Unprocessed,
    /// An eventually consistent `GetItem` or a `GetSecretValue` returns the value from before the
    /// last write, if that write occurred in the last 10 s while the rule was active.
    StaleRead,
    /// A delivery is repeated after this delay. With a zero delay, both run concurrently.
    Duplicate(Duration),
    /// The calling instance is killed, and its call is not applied.
    KillBefore,
    /// The call is applied, and the instance is killed before it receives the response.
    KillAfter,
    /// The calling instance is suspended for this duration, and its call is applied afterwards.
    FreezeBefore(Duration),
    /// The call is applied, and the instance is suspended for this duration before it receives the
    /// response.
    FreezeAfter(Duration),
    /// Simulated bug: the condition expressions of a DynamoDB write are ignored.
    IgnoreConditions,
    /// Simulated bug: the call is applied, and applied again after this delay.
    Resend(Duration),
    /// Simulated bug: this value replaces the `Authorization` header of an external call.
    StaleCredentials(HeaderValue),
}
