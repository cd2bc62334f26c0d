//! The column settings with which `switchboard import` parses a file.

use shared::config::ConfigError;

use crate::{
    settings::{SettingsTable, SourceDescriptor},
    spec::LookupSpec,
};

pub(crate) const DESCRIPTOR: SourceDescriptor = SourceDescriptor {
    name: "table",
    description: "imported data",
    setting_names: &["key_columns", "customer_id", "region_column"],
    supports_paths: false,
    is_expensive: false,
};

pub struct ImportedConfig {
    pub key_columns: Vec<String>,
    /// The column that identifies a customer.
    pub customer_id: Option<String>,
    /// The column that contains the country of each row's phone numbers.
    pub region_column: Option<String>,
}

impl ImportedConfig {
    pub(crate) fn from_settings(
        settings: &mut SettingsTable,
        spec: &LookupSpec,
    ) -> Result<Self, ConfigError> {
        let config = Self {
            key_columns: settings.take_optional("key_columns")?.unwrap_or_default(),
            customer_id: settings.take_optional("customer_id")?,
            region_column: settings.take_optional("region_column")?,
        };
        if config.region_column.is_some() && spec.phone_region.is_none() {
            let message = "remove this: it is for imported data with `phone_region`";
            return Err(settings.build_error(&["region_column"], message));
        }
        Ok(config)
    }
}
