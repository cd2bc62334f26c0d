//! The API middleware. Every route gets the same source IP check, authentication, body formats,
//! size limits, response envelope and deadline.

mod auth;
mod error;
mod event;
pub mod keyring;
mod middleware;
mod request;
mod response;

pub use auth::ApiConfig;
pub use error::ApiError;
pub use middleware::{Route, serve_route};
pub use request::ApiRequest;
pub use response::{ApiResponse, STUDIO_SIZE_LIMIT};
