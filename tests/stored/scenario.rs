//! Reads a scenario from the fixture files, and loads it into a sandbox.

use std::{collections::BTreeMap, fs, path::PathBuf, time::Duration};

use jiff::Timestamp;
use sandbox::{Sandbox, SandboxBuilder};
use serde::Deserialize;
use serde_json::Value;
use shared::aws::dynamodb::Table;

use crate::support;

pub const CONFIG: &str = include_str!("../fixtures/stored/switchboard.toml");
const TRIGGERED_FUNCTIONS: [&str; 3] = ["drain", "relay", "deliver"];

/// One version of one stored format.
#[derive(Deserialize)]
pub struct FixtureFile {
    location: Location,
    pub scenarios: BTreeMap<String, Capture>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Location {
    Table(String),
    /// The environment variable that holds the queue's URL.
    Queue(String),
    Secrets,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Capture {
    captured_at: Timestamp,
    pub entries: Vec<Value>,
    #[serde(rename = "observed")]
    observations: Option<Value>,
}

/// An item in DynamoDB's JSON, a queue message (`group`, `visibleAt`, `body`) or a secret (`name`,
/// `value`).
#[derive(Clone)]
pub struct Entry {
    /// The fixture file's name without `.json`.
    pub format: String,
    pub location: Location,
    pub value: Value,
}

/// The entries of every format that were captured from one stack at one time.
#[derive(Clone)]
pub struct Scenario {
    pub captured_at: Timestamp,
    pub entries: Vec<Entry>,
    /// The capturing release's responses, and other values that are not in `entries`.
    pub observations: Value,
}

pub fn list_files(directory: &str) -> Vec<PathBuf> {
    let directory = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(directory);
    let mut paths: Vec<_> =
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// Every fixture file, by format.
pub fn read_fixture_files() -> BTreeMap<String, FixtureFile> {
    let read_file = |path: PathBuf| {
        let format = path.file_name()?.to_str()?.strip_suffix(".json")?.to_owned();
        let file = serde_json::from_slice(&fs::read(&path).unwrap());
        Some((format, file.unwrap_or_else(|error| panic!("{}: {error}", path.display()))))
    };
    list_files("tests/fixtures/stored").into_iter().filter_map(read_file).collect()
}

impl Scenario {
    pub fn from_fixtures(name: &str) -> Self {
        let (mut captured_at, mut entries, mut observations) = (None, Vec::new(), None);
        for (format, FixtureFile { location, mut scenarios }) in read_fixture_files() {
            let Some(capture) = scenarios.remove(name) else { continue };
            captured_at = Some(capture.captured_at);
            observations = observations.or(capture.observations);
            let create_entry =
                |value| Entry { format: format.clone(), location: location.clone(), value };
            entries.extend(capture.entries.into_iter().map(create_entry));
        }
        let captured_at = captured_at.unwrap_or_else(|| panic!("no fixture has scenario {name}"));
        Self { captured_at, entries, observations: observations.unwrap_or_default() }
    }

    pub fn without_format(mut self, format: &str) -> Self {
        assert!(!self.get_values(format).is_empty(), "the scenario has no {format}");
        self.entries.retain(|entry| entry.format != format);
        self
    }

    pub fn get_values(&self, format: &str) -> Vec<&Value> {
        let entries = self.entries.iter().filter(|entry| entry.format == format);
        entries.map(|entry| &entry.value).collect()
    }

    /// Returns a builder for an empty sandbox whose clock starts at `captured_at`.
    pub fn create_builder(&self, extra_config: &str) -> SandboxBuilder {
        support::create_sandbox_builder(&format!("{CONFIG}\n{extra_config}"))
            .with_secret("signing", crate::notify::SIGNING_KEY)
            .with_start_time(self.captured_at)
    }

    pub async fn start_sandbox(&self) -> Sandbox {
        let sandbox = self.create_builder("").start_sandbox().await.unwrap();
        self.load_entries(&sandbox).await;
        sandbox
    }

    /// Stores the entries without any of Switchboard's serializers. Disables triggers meanwhile.
    pub async fn load_entries(&self, sandbox: &Sandbox) {
        let set_triggers = |is_enabled| {
            for function in TRIGGERED_FUNCTIONS {
                sandbox.set_triggers_enabled(function, is_enabled).unwrap();
            }
        };
        set_triggers(false);
        for entry in &self.entries {
            entry.store_entry(sandbox).await;
        }
        set_triggers(true);
    }
}

impl Entry {
    async fn store_entry(&self, sandbox: &Sandbox) {
        let context = sandbox.context();
        let get_text = |field: &str| self.value[field].as_str().unwrap();
        match &self.location {
            Location::Table(name) => {
                let item: serde_dynamo::Item = serde_json::from_value(self.value.clone()).unwrap();
                let table = get_table(sandbox, name);
                let put_request = table.client.put_item().table_name(&table.name);
                put_request.set_item(Some(item.into())).send().await.unwrap();
            }
            Location::Queue(variable) => {
                let delay = sandbox.now().duration_until(get_text("visibleAt").parse().unwrap());
                let queue = context.open_queue(variable).unwrap();
                (queue.client.send_message().queue_url(&queue.url))
                    .message_body(get_text("body"))
                    .message_group_id(get_text("group"))
                    .delay_seconds(Duration::try_from(delay).unwrap_or_default().as_secs() as i32)
                    .send()
                    .await
                    .unwrap();
            }
            Location::Secrets => {
                let (name, value) = (get_text("name"), get_text("value"));
                context
                    .secrets
                    .put_secret(name, value, support::create_test_deadline())
                    .await
                    .unwrap();
            }
        }
    }
}

pub fn get_table<'a>(sandbox: &'a Sandbox, name: &str) -> &'a Table {
    match name {
        "state" => &sandbox.context().state_table,
        "audit" => &sandbox.context().audit_table,
        "customers" => &sandbox.context().customers_table,
        _ => panic!("unknown table {name}"),
    }
}
