//! Items and their keys.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;

pub type Item = HashMap<String, AttributeValue>;

/// A `pk`, or a `pk` and an `sk`.
pub struct Key(pub Item);

impl From<&str> for Key {
    fn from(pk: &str) -> Self {
        Self(Item::from([("pk".into(), AttributeValue::S(pk.into()))]))
    }
}

impl From<(&str, &str)> for Key {
    fn from((pk, sk): (&str, &str)) -> Self {
        let mut key = Self::from(pk);
        key.0.insert("sk".into(), AttributeValue::S(sk.into()));
        key
    }
}
