//! Tests of the pure functions, which need no sandbox.

mod alerts;
mod arithmetic;
mod configuration;
mod schedule;

use shared::config::{ConfigDocument, ConfigError};

use crate::settings::StatsSettings;

fn parse_config(text: &str) -> Result<StatsSettings, ConfigError> {
    Ok(StatsSettings::from_config(&ConfigDocument::from_text("test.toml", text)?)?.unwrap())
}

fn parse_settings(table: &str) -> StatsSettings {
    parse_config(&format!("[stats]\n{table}")).unwrap()
}
