//! Idempotency keys. Each request id has one item in the state table. The write that completes it
//! stores both the response for duplicate requests and the audit record (a transactional outbox).
//!
//! Cheap work runs first and then calls [`IdempotencyLock::store_response`], which returns the
//! stored response if a duplicate completed earlier. Expensive or non-idempotent work first calls
//! [`IdempotencyLock::acquire_lock`], where duplicates wait for the owner's response.
//! Non-idempotent work also stores a [`CrashRecord`], which [`recover_crashed_requests`] commits if
//! the owner never completes.

mod item;
mod lock;
mod recovery;

pub use lock::{AcquireResult, CrashRecord, IdempotencyLock, PriorResult};
pub use recovery::recover_crashed_requests;
