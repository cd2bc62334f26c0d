//! The dispatcher's state and decisions. Everything here is pure, and takes the time as a parameter.

pub mod conversation;
pub mod duplicates;
pub mod gcra;
pub mod message;
pub mod priority;
pub mod summary;
pub mod tenant;
#[cfg(test)]
mod tests;
pub mod transition;
