//! The CXone client. The two dialects differ only in this module.

mod client;
mod config;
mod grant;
pub mod messages;
pub mod queues;

pub use client::CxoneClient;
pub use config::{CxoneConfig, Dialect};
