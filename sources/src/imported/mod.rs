//! Customers in the stack's own table, which `switchboard import` writes.

mod config;
mod format;
mod source;

pub(crate) use config::DESCRIPTOR;
pub use config::ImportedConfig;
pub use format::*;
pub(crate) use source::ImportedSource;
