//! The simulated AWS account, region and stack.

pub const STACK_NAME: &str = "switchboard";
pub const REGION: &str = "us-east-1";
pub const ACCOUNT_ID: &str = "000000000000";
