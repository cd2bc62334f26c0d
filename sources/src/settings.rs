//! Typed access to one `[lookup.NAME]` table. Each error has the setting's path and line number.
//!
//! `#[serde(flatten)]` would lose that path, so each source takes its own settings by name.

use std::fmt::Display;

use serde::{Deserialize, de::DeserializeOwned};
use shared::config::{ConfigDocument, ConfigError, deserialize_case_insensitive};

/// The static properties of a source.
pub(crate) struct SourceDescriptor {
    /// The value of the `source` setting, and of `source` in the audit record.
    pub name: &'static str,
    /// Completes the error "remove this: it is for …" for a setting of this source.
    pub description: &'static str,
    pub setting_names: &'static [&'static str],
    /// Whether a customer is a nested document, which a field's `path` can select from.
    pub supports_paths: bool,
    /// Whether concurrent duplicate requests should wait for one query's result.
    pub is_expensive: bool,
}

pub(crate) struct SettingsTable<'a> {
    pub document: &'a ConfigDocument,
    pub lookup_name: &'a str,
    /// The settings that have not been taken yet.
    pub values: toml::Table,
}

impl SettingsTable<'_> {
    pub fn take_optional<T: DeserializeOwned>(
        &mut self,
        name: &str,
    ) -> Result<Option<T>, ConfigError> {
        let result = self.values.remove(name).map(serde_path_to_error::deserialize::<_, T>);
        result.transpose().map_err(|error| {
            let segments = Vec::from_iter(error.path().iter().map(ToString::to_string));
            let path = [name].into_iter().chain(segments.iter().map(String::as_str));
            let message = error.inner().message().replace("unknown field", "unknown setting");
            self.build_error(&Vec::from_iter(path), message)
        })
    }

    pub fn take_required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, ConfigError> {
        let value = self.take_optional(name)?;
        value.ok_or_else(|| self.build_error(&[name], "add this setting, which is required"))
    }

    /// Takes an enum, whose variant may be written in any case.
    pub fn take_enum<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, ConfigError> {
        #[derive(Deserialize)]
        #[serde(transparent, bound = "T: DeserializeOwned")]
        struct CaseInsensitive<T>(#[serde(deserialize_with = "deserialize_case_insensitive")] T);

        Ok(self.take_optional::<CaseInsensitive<T>>(name)?.map(|value| value.0))
    }

    /// `path` is relative to the lookup's table.
    pub fn build_error(&self, path: &[&str], message: impl Display) -> ConfigError {
        self.document.build_error(&[&["lookup", self.lookup_name], path].concat(), message)
    }
}
