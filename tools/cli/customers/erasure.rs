//! Finds a customer's entries in every imported lookup, and replaces them with tombstones.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use indicatif::ProgressBar;
use serde_json::{Map, Value};
use sources::{
    Lookup, Lookups,
    imported::{KeyEntry, build_sort_key, get_key_kind, hash_identifier},
    normalize_column_name,
};

use super::{
    get_id_name, has_id,
    table::{CustomerTable, ScanScope, get_entry_key},
    tombstones::{Tombstone, TombstoneSet},
};

/// The argument of `forget`.
pub struct RequestedKey {
    pub lookup_name: String,
    pub kind: String,
    /// The key's hash, followed by those of its equivalents.
    pub hashes: Vec<String>,
}

pub struct ErasureReport<'a> {
    /// The number of erased keys of each lookup that had any, configured or not.
    pub key_counts: BTreeMap<String, usize>,
    /// The lookups that may hold the customer under a key that is not linked to the requested key.
    pub unreachable_lookups: Vec<&'a Lookup>,
    /// Whether an earlier erasure left a tombstone for the requested key.
    pub was_forgotten: bool,
}

struct Erasure<'a> {
    table: &'a CustomerTable,
    requested_key: &'a RequestedKey,
    /// The lookups that have data, by the sort key of their active generation.
    active_lookups: BTreeMap<String, &'a Lookup>,
    /// The names of the lookups with no pointer, in which an interrupted import may have left data.
    inactive_lookups: BTreeSet<&'a str>,
    tombstones: TombstoneSet,
    /// The hashes of the customer's keys that no other customer shares.
    unshared_keys: BTreeSet<String>,
    /// The customer's identities, and the requested key's hashes.
    identities: BTreeSet<String>,
}

#[derive(Default)]
struct ScanResult {
    entries: Vec<KeyEntry>,
    /// The sort keys of the generations that have a customer without an id.
    generations_without_id: BTreeSet<String>,
    /// The sort keys of the generations that have a customer with an id.
    generations_with_id: BTreeSet<String>,
    /// By sort key, the sum of [`compute_key_imbalance`] over the customers who are not erased.
    key_imbalances: BTreeMap<String, u128>,
    /// The sort keys of the generations that store the requested kind of key as a field.
    generations_with_field: BTreeSet<String>,
}

/// The caller holds the import lock. `include_all` allows a key that several customers share.
pub async fn erase_customer<'a>(
    table: &'a CustomerTable,
    lookups: &'a Lookups,
    requested_key: &'a RequestedKey,
    include_all: bool,
) -> anyhow::Result<ErasureReport<'a>> {
    let (mut active_lookups, mut inactive_lookups) = (BTreeMap::new(), BTreeSet::new());
    for lookup in lookups.iter().filter(|lookup| lookup.is_imported()) {
        if let Some(pointer) = table.get_pointer(&lookup.name).await? {
            active_lookups.insert(build_sort_key(&lookup.name, pointer.active_generation), lookup);
        } else {
            inactive_lookups.insert(&*lookup.name);
        }
    }
    let mut erasure = Erasure {
        table,
        requested_key,
        active_lookups,
        inactive_lookups,
        tombstones: TombstoneSet::read_all(table).await?,
        unshared_keys: BTreeSet::new(),
        identities: requested_key.hashes.iter().cloned().collect(),
    };
    for hash in &requested_key.hashes {
        for entry in erasure.query_active_entries(hash).await? {
            let count = entry.customers.len();
            if count > 1 && !include_all {
                bail!(
                    "{count} customers share this key. Give a key that only one has, or add --all"
                );
            }
            erasure.identities.extend(entry.customers);
        }
    }
    let mut scan = erasure.scan_table().await?;
    if !include_all {
        erasure.check_single_customer(&scan.entries)?;
    }
    // Only customers without an id are linked by their keys.
    while !scan.generations_without_id.is_empty() && erasure.add_links(&scan.entries).await? {
        scan = erasure.scan_table().await?;
    }
    erasure.write_tombstones(&scan.entries).await?;

    // The requested key is deleted last, so that a second run can finish an interrupted one.
    let (requested_entries, other_entries): (Vec<_>, Vec<_>) =
        scan.entries.iter().partition(|entry| requested_key.hashes.contains(&entry.pk));
    table.delete_items(other_entries.into_iter().map(get_entry_key)).await?;
    table.delete_items(requested_entries.into_iter().map(get_entry_key)).await?;
    Ok(erasure.build_report(&scan))
}

impl<'a> Erasure<'a> {
    /// An older generation may map a key to another customer, so it identifies no customer.
    fn is_current(&self, entry: &KeyEntry) -> bool {
        self.active_lookups.contains_key(&entry.sk)
            || self.inactive_lookups.contains(get_lookup_name(entry))
    }

    /// Rejects a phone number whose id may be a placeholder that unrelated customers share.
    fn check_single_customer(&self, entries: &[KeyEntry]) -> anyhow::Result<()> {
        let mut fields_by_id = BTreeMap::new();
        let is_requested = |hash: &str| {
            self.requested_key.hashes.iter().any(|requested_hash| requested_hash == hash)
        };
        for entry in entries {
            let lookup = self.active_lookups.get(&entry.sk);
            let Some(lookup) = lookup.filter(|lookup| lookup.phone_region.is_some()) else {
                continue;
            };
            for record in entry.parse_records(lookup)? {
                let (id, Some(values)) = (record.customer, record.values) else { continue };
                if has_id(&id, &entry.pk) && self.identities.contains(&id) && !is_requested(&id) {
                    let first_values =
                        fields_by_id.entry((&entry.sk, id)).or_insert(values.clone());
                    ensure!(
                        *first_values == values,
                        "in the lookup {}, rows that differ share this customer's id, so they may \
                         be several customers. To forget them all, add --all",
                        lookup.name
                    );
                }
            }
        }
        Ok(())
    }

    async fn query_active_entries(&self, hash: &str) -> anyhow::Result<Vec<KeyEntry>> {
        let mut entries = self.table.query_partition::<KeyEntry>(hash).await?;
        entries.retain(|entry| self.is_current(entry));
        Ok(entries)
    }

    async fn scan_table(&self) -> anyhow::Result<ScanResult> {
        let mut scan = ScanResult::default();
        let visit_page = async |page: Vec<KeyEntry>| {
            for entry in page {
                let field_hashes = self.hash_linking_fields(&entry);
                if !field_hashes.is_empty() {
                    scan.generations_with_field.insert(entry.sk.clone());
                }
                if entry.iter_fields().any(|(customer, _)| !has_id(customer, &entry.pk)) {
                    scan.generations_without_id.insert(entry.sk.clone());
                }
                for customer in &entry.customers {
                    if has_id(customer, &entry.pk) {
                        scan.generations_with_id.insert(entry.sk.clone());
                    } else if !self.identities.contains(customer) {
                        let sum = scan.key_imbalances.entry(entry.sk.clone()).or_default();
                        let imbalance =
                            compute_key_imbalance(customer, &entry.pk, &self.tombstones);
                        *sum = sum.wrapping_add(imbalance);
                    }
                }
                if self.identities.contains(&entry.pk)
                    || entry.customers.iter().any(|customer| self.identities.contains(customer))
                    || entry.customers.iter().any(|customer| self.has_unshared_key(customer))
                    || field_hashes.iter().any(|hash| self.requested_key.hashes.contains(hash))
                {
                    scan.entries.push(entry);
                }
            }
            Ok(())
        };
        self.table.scan_entries(ScanScope::All, visit_page).await?;
        Ok(scan)
    }

    /// Hashes `entry`'s fields of the requested kind, such as a phone lookup's account number.
    fn hash_linking_fields(&self, entry: &KeyEntry) -> Vec<String> {
        let kind = &self.requested_key.kind;
        let fields = entry.iter_fields().flat_map(|(_, json)| {
            serde_json::from_str::<Map<String, Value>>(json).unwrap_or_default()
        });
        let hash_value = |(_, value): (String, Value)| match value {
            Value::String(id) => hash_identifier(kind, &id),
            id => hash_identifier(kind, &id.to_string()),
        };
        let is_link = |(name, value): &(String, Value)| {
            !value.is_null() && normalize_column_name(name) == *kind
        };
        fields.filter(is_link).map(hash_value).collect()
    }

    /// Whether `customer` has no id, and was imported with one of the unshared keys. A later row may
    /// have superseded them under that key, but not under their other keys.
    fn has_unshared_key(&self, customer: &str) -> bool {
        customer.split(' ').any(|hash| self.unshared_keys.contains(hash))
    }

    /// Adds the unshared keys among `entries`, and the customers without an id who are linked by one.
    /// Returns whether it added any.
    async fn add_links(&mut self, entries: &[KeyEntry]) -> anyhow::Result<bool> {
        let mut has_added = false;
        for entry in entries {
            if !self.is_current(entry) {
                continue;
            }
            for customer in &entry.customers {
                if self.has_unshared_key(customer) {
                    has_added |= self.identities.insert(customer.clone());
                }
            }
            if entry.customers.len() > 1 || self.unshared_keys.contains(&entry.pk) {
                continue;
            }
            let key_entries = self.query_active_entries(&entry.pk).await?;
            if key_entries.iter().all(|key_entry| key_entry.customers.len() == 1) {
                has_added |= self.unshared_keys.insert(entry.pk.clone());
            }
            for key_entry in key_entries {
                if let [customer] = &key_entry.customers[..]
                    && !has_id(customer, &key_entry.pk)
                    && !entries.iter().any(|existing_entry| {
                        existing_entry.pk == key_entry.pk && existing_entry.sk == key_entry.sk
                    })
                {
                    has_added |= self.identities.insert(customer.clone());
                }
            }
        }
        Ok(has_added)
    }

    fn was_forgotten(&self) -> bool {
        self.requested_key.hashes.iter().any(|hash| self.tombstones.contains(hash))
    }

    /// An existing tombstone is never changed: it belongs to the erasure that wrote it.
    async fn write_tombstones(&self, entries: &[KeyEntry]) -> anyhow::Result<()> {
        if entries.is_empty() && self.was_forgotten() {
            return Ok(());
        }
        let ids = self.identities.iter().filter(|identity| !identity.contains(' '));
        let mut is_shared_by_hash: BTreeMap<_, _> = ids.map(|id| (id, false)).collect();
        for entry in entries.iter().filter(|entry| !self.identities.contains(&entry.pk)) {
            let is_other = |customer: &String| !self.identities.contains(customer);
            let is_shared = entry.customers.len() > 1 && entry.customers.iter().any(is_other);
            *is_shared_by_hash.entry(&entry.pk).or_default() |= is_shared;
        }
        let requested_hash = &self.requested_key.hashes[0];
        let tombstones: Vec<_> = (is_shared_by_hash.into_iter())
            .filter(|(hash, _)| !self.tombstones.contains(hash))
            .map(|(hash, is_shared)| Tombstone::new(hash, is_shared, requested_hash))
            .collect();
        self.table.put_items(&tombstones, &ProgressBar::hidden()).await
    }

    fn build_report(&self, scan: &ScanResult) -> ErasureReport<'a> {
        let mut erased_keys = BTreeMap::<_, BTreeSet<_>>::new();
        // The id and key kinds for which the customer's value is known.
        let mut known_kinds = BTreeSet::from([self.requested_key.kind.clone()]);
        for entry in &scan.entries {
            erased_keys.entry(get_lookup_name(entry)).or_default().insert(&entry.pk);
            let is_known_id = |id: &String| has_id(id, &entry.pk) && self.identities.contains(id);
            if let Some(lookup) = self.active_lookups.get(&entry.sk)
                && entry.customers.iter().any(is_known_id)
            {
                known_kinds.insert(normalize_column_name(get_id_name(lookup)));
            }
        }
        let is_reachable = |sort_key: &String, lookup: &Lookup| {
            scan.entries.iter().any(|entry| entry.sk == *sort_key)
                || *lookup.name == *self.requested_key.lookup_name
                // Another phone lookup may hold the customer under another number.
                || lookup.phone_region.is_none() && known_kinds.contains(&get_key_kind(lookup))
                || scan.generations_with_field.contains(sort_key)
                || known_kinds.contains(&normalize_column_name(get_id_name(lookup)))
                    && !scan.generations_without_id.contains(sort_key)
        };
        // A row with an id may have superseded one without, and then have moved to other numbers.
        let has_unlinked_rows = |sort_key: &String| {
            scan.generations_with_id.contains(sort_key)
                && scan.key_imbalances.get(sort_key).is_some_and(|sum| *sum != 0)
        };
        let unreachable_lookups = self.active_lookups.iter().filter(|(sort_key, lookup)| {
            !is_reachable(sort_key, lookup) || has_unlinked_rows(sort_key)
        });
        ErasureReport {
            was_forgotten: self.was_forgotten(),
            unreachable_lookups: unreachable_lookups.map(|(_, lookup)| *lookup).collect(),
            key_counts: erased_keys
                .iter()
                .map(|(name, keys)| (name.to_string(), keys.len()))
                .collect(),
        }
    }
}

/// A checksum term for `customer`, who has no id, under `key`. A customer's terms sum to zero if they
/// are stored under all of their keys, so one sum detects superseded rows in constant memory.
fn compute_key_imbalance(customer: &str, key: &str, tombstones: &TombstoneSet) -> u128 {
    let parse_hash = |hash: &str| u128::from_str_radix(hash, 16).unwrap_or_default();
    let hashes = customer.split(' ').filter(|hash| !tombstones.contains(hash));
    hashes.map(|hash| parse_hash(key).wrapping_sub(parse_hash(hash))).fold(0, u128::wrapping_add)
}

fn get_lookup_name(entry: &KeyEntry) -> &str {
    entry.sk.split('#').next().unwrap_or_default()
}
