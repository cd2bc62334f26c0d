//! DynamoDB access.

mod batch;
mod item;
pub mod keys;
mod table;
mod version;

pub use batch::*;
pub use item::*;
pub use table::*;
pub use version::*;
