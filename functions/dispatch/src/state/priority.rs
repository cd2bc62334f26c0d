//! Which messages get the tenant's tokens first.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    #[default]
    Live,
    Bulk,
}

impl Priority {
    /// The priority of a request that names none: bulk if it may wait longer than `expires_after`.
    pub(crate) fn from_expiry(expires_in: Duration, expires_after: Duration) -> Self {
        if expires_in > expires_after { Self::Bulk } else { Self::Live }
    }
}
