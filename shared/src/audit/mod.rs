//! Audit records, and the counters that summarise them.

pub mod counters;
mod detail;
mod outcome;
mod record;

pub use detail::*;
pub use outcome::*;
pub use record::*;
