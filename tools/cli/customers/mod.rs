//! The customers table, its lock and its tombstones, for `import`, `forget` and `doctor`.

pub mod audit;
pub mod erasure;
pub mod lock;
pub mod table;
pub mod tombstones;

use anyhow::{anyhow, ensure};
use sources::{Lookup, Lookups};

const DEFAULT_ID_NAME: &str = "customerId";

/// The lookup that `--lookup` names, if its data is in the stack's table.
pub fn select_imported_lookup<'a>(
    lookups: &'a Lookups,
    name: Option<&str>,
) -> anyhow::Result<&'a Lookup> {
    let lookup =
        lookups.select_lookup(name).map_err(|error| anyhow!("--lookup: {}", error.message))?;
    ensure!(
        lookup.is_imported(),
        "the lookup {} reads an external source, not imported data",
        lookup.name
    );
    Ok(lookup)
}

/// The name of the field or column that identifies `lookup`'s customers.
pub fn get_id_name(lookup: &Lookup) -> &str {
    lookup.as_imported().and_then(|config| config.customer_id.as_deref()).unwrap_or(DEFAULT_ID_NAME)
}

/// Whether `customer`, stored under the hash `key`, is identified by an id and not by their keys.
pub fn has_id(customer: &str, key: &str) -> bool {
    !customer.contains(key)
}
