//! Shared infrastructure that no single job's tests cover.

mod idempotency;
mod logging;
mod secrets;
