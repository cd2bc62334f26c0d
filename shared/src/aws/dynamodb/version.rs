//! The version `v` of a stored format. Data of a newer version than a reader supports is an error,
//! and stays as it is, so that a rollback or a deployment in progress loses nothing.

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeOwned, IntoDeserializer, value::MapDeserializer},
};

use super::item::Item;
use crate::aws::AwsError;

/// The type of a format's field `v`. It serializes as `CURRENT`, and deserializes from any version
/// up to `CURRENT`. Declare it first, so that JSON is checked before its other fields are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Version<const CURRENT: u32>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "format version {found} is newer than version {supported}, the latest that this release \
     reads; upgrade Switchboard"
)]
pub struct UnsupportedVersion {
    pub found: u32,
    pub supported: u32,
}

impl<const CURRENT: u32> Version<CURRENT> {
    pub fn check_number(found: u32) -> Result<(), UnsupportedVersion> {
        check_version(found, CURRENT)
    }

    /// Checks only the attribute `v` of `item`.
    pub fn check_item(item: &Item) -> Result<(), UnsupportedVersion> {
        check_item_version(item, CURRENT)
    }

    /// Checks only the field `v` of `json`. Malformed text passes, and is left to its parser.
    pub fn check_json(json: &str) -> Result<(), UnsupportedVersion> {
        #[derive(Deserialize)]
        struct Header {
            v: u32,
        }
        serde_json::from_str(json).map_or(Ok(()), |header: Header| Self::check_number(header.v))
    }
}

fn check_version(found: u32, supported: u32) -> Result<(), UnsupportedVersion> {
    if found > supported { Err(UnsupportedVersion { found, supported }) } else { Ok(()) }
}

pub(super) fn check_item_version(item: &Item, supported: u32) -> Result<(), UnsupportedVersion> {
    let found = item.get("v").and_then(|value| value.as_n().ok()?.parse().ok());
    found.map_or(Ok(()), |found| check_version(found, supported))
}

impl<const CURRENT: u32> Serialize for Version<CURRENT> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(CURRENT)
    }
}

impl<'de, const CURRENT: u32> Deserialize<'de> for Version<CURRENT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::check_number(u32::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(Self)
    }
}

impl From<UnsupportedVersion> for AwsError {
    fn from(error: UnsupportedVersion) -> Self {
        Self::Format(error.to_string())
    }
}

/// Deserializes `item`, starting with `v`. Attributes have no order, so a newer format could
/// otherwise fail on a changed attribute, with an error that does not name the version.
pub fn parse_item<T: DeserializeOwned>(mut item: Item) -> Result<T, AwsError> {
    let attributes = item.remove_entry("v").into_iter().chain(item);
    let attributes = attributes.map(|(name, value)| (name, Attribute(value.into())));
    Ok(T::deserialize(MapDeserializer::<_, serde_dynamo::Error>::new(attributes))?)
}

struct Attribute(serde_dynamo::AttributeValue);

impl IntoDeserializer<'_, serde_dynamo::Error> for Attribute {
    type Deserializer = serde_dynamo::Deserializer;

    fn into_deserializer(self) -> Self::Deserializer {
        serde_dynamo::Deserializer::from_attribute_value(self.0)
    }
}
