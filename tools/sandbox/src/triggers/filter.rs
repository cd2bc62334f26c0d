//! Lambda's event filters: exact values, `exists` and `prefix`.

use anyhow::Context;
use serde_json::Value;

use crate::json::JsonExt;

pub(super) struct EventFilter(Vec<Value>);

impl EventFilter {
    pub fn from_criteria(criteria: &Value) -> anyhow::Result<Self> {
        let patterns = criteria["Filters"].as_list().iter().map(|filter| {
            let pattern = filter["Pattern"].as_text();
            serde_json::from_str(pattern)
                .with_context(|| format!("filter pattern {pattern} is not valid JSON"))
        });
        Ok(Self(patterns.collect::<anyhow::Result<_>>()?))
    }

    pub fn matches_record(&self, record: &Value) -> bool {
        self.0.is_empty() || self.0.iter().any(|pattern| matches_pattern(pattern, Some(record)))
    }
}

fn matches_pattern(pattern: &Value, value: Option<&Value>) -> bool {
    match pattern {
        Value::Array(rules) => {
            // Only leaf values can match, even with `exists`.
            let leaf = value.filter(|value| !value.is_object());
            rules.iter().any(|rule| matches_rule(rule, leaf))
        }
        _ => pattern.iter_entries().all(|(key, nested_pattern)| {
            matches_pattern(nested_pattern, value.and_then(|value| value.get(key)))
        }),
    }
}

fn matches_rule(rule: &Value, leaf: Option<&Value>) -> bool {
    let Some((operator, operand)) = rule.iter_entries().next() else { return leaf == Some(rule) };
    match operator.as_str() {
        "exists" => *operand == leaf.is_some(),
        "prefix" => leaf.is_some_and(|leaf| leaf.as_text().starts_with(operand.as_text())),
        _ => false,
    }
}
