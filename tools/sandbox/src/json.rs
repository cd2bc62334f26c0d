//! Lenient JSON accessors, which treat a missing value as empty.

use serde_json::Value;

pub(crate) trait JsonExt {
    fn as_text(&self) -> &str;
    fn as_list(&self) -> &[Value];
    fn iter_entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// Accepts a numeric string too, as CloudFormation and SQS may encode numbers that way.
    fn parse_u64(&self) -> Option<u64>;
    /// The contents of a string, or the JSON encoding of any other value.
    fn to_plain_string(&self) -> String;
}

impl JsonExt for Value {
    fn as_text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn as_list(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn iter_entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn parse_u64(&self) -> Option<u64> {
        self.as_u64().or_else(|| self.as_text().parse().ok())
    }

    fn to_plain_string(&self) -> String {
        self.as_str().map_or_else(|| self.to_string(), str::to_owned)
    }
}
