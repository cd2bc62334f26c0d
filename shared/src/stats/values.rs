//! The value of each metric for one queue or one roll-up, or the reason why it has none.

use std::{
    fmt,
    ops::{Index, IndexMut},
};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{IgnoredAny, MapAccess, Visitor},
    ser::SerializeMap,
};

use super::{Metric, Unit};

const UNKNOWN_KEY: &str = "unknown";
const INCOMPLETE_KEY: &str = "incomplete";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MetricValue {
    /// For a rate or a mean, `weight` is the number of contacts that `value` covers. It is 0 for
    /// other metrics, and where the source does not report it.
    Known { value: f64, weight: f64 },
    /// A roll-up that omits at least one queue whose value is unknown.
    Incomplete(f64),
    /// A rate or a mean over zero contacts.
    NoContacts,
    /// The report succeeded, and does not contain the value.
    #[default]
    Unreported,
    /// The report failed, or its value was rejected.
    Unknown,
}

impl MetricValue {
    pub fn new(value: f64) -> Self {
        Self::Known { value, weight: 0.0 }
    }

    pub fn from_ratio(numerator: f64, denominator: f64) -> Self {
        if denominator > 0.0 {
            Self::Known { value: numerator / denominator, weight: denominator }
        } else {
            Self::NoContacts
        }
    }

    pub fn as_number(self) -> Option<f64> {
        match self {
            Self::Known { value, .. } | Self::Incomplete(value) => Some(value),
            Self::NoContacts | Self::Unreported | Self::Unknown => None,
        }
    }
}

impl From<Option<f64>> for MetricValue {
    fn from(value: Option<f64>) -> Self {
        value.map_or(Self::Unreported, Self::new)
    }
}

/// Serializes as the public JSON: a member for each metric that has a number, and the names of the
/// `unknown` and `incomplete` ones. That form omits weights and [`MetricValue::NoContacts`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QueueMetrics([MetricValue; Metric::ALL.len()]);

impl QueueMetrics {
    pub const UNKNOWN: Self = Self([MetricValue::Unknown; Metric::ALL.len()]);

    pub fn from_fn(get_value: impl FnMut(Metric) -> MetricValue) -> Self {
        Self(Metric::ALL.map(get_value))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Metric, MetricValue)> {
        Metric::ALL.into_iter().zip(self.0)
    }

    pub fn get_number(&self, metric: Metric) -> Option<f64> {
        self[metric].as_number()
    }

    /// The value of a count, or of a time in milliseconds.
    pub fn get_integer(&self, metric: Metric) -> Option<i64> {
        self.get_number(metric).map(|value| value as i64)
    }

    pub fn has_any_number(&self) -> bool {
        self.0.iter().any(|value| value.as_number().is_some())
    }
}

impl Index<Metric> for QueueMetrics {
    type Output = MetricValue;

    fn index(&self, metric: Metric) -> &MetricValue {
        &self.0[metric as usize]
    }
}

impl IndexMut<Metric> for QueueMetrics {
    fn index_mut(&mut self, metric: Metric) -> &mut MetricValue {
        &mut self.0[metric as usize]
    }
}

impl Serialize for QueueMetrics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        let (mut unknown_metrics, mut incomplete_metrics) = (Vec::new(), Vec::new());
        for (metric, value) in self.iter() {
            match (value.as_number(), metric.descriptor().unit) {
                (Some(rate), Unit::Rate) => map.serialize_entry(&metric, &rate)?,
                (Some(integer), _) => map.serialize_entry(&metric, &(integer as i64))?,
                (None, _) => {}
            }
            match value {
                MetricValue::Unknown => unknown_metrics.push(metric),
                MetricValue::Incomplete(_) => incomplete_metrics.push(metric),
                _ => {}
            }
        }
        for (key, metrics) in [(UNKNOWN_KEY, unknown_metrics), (INCOMPLETE_KEY, incomplete_metrics)]
        {
            if !metrics.is_empty() {
                map.serialize_entry(key, &metrics)?;
            }
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for QueueMetrics {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MetricsVisitor)
    }
}

struct MetricsVisitor;

impl<'de> Visitor<'de> for MetricsVisitor {
    type Value = QueueMetrics;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object of metrics")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<QueueMetrics, A::Error> {
        let mut metrics = QueueMetrics::default();
        let (mut unknown_metrics, mut incomplete_metrics) =
            (Vec::<Metric>::new(), Vec::<Metric>::new());
        while let Some(key) = map.next_key::<String>()? {
            match (Metric::from_name(&key), key.as_str()) {
                (Some(metric), _) => metrics[metric] = MetricValue::new(map.next_value()?),
                (None, UNKNOWN_KEY) => unknown_metrics = map.next_value()?,
                (None, INCOMPLETE_KEY) => incomplete_metrics = map.next_value()?,
                (None, _) => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        for metric in unknown_metrics.into_iter().chain(incomplete_metrics) {
            let number = metrics.get_number(metric);
            metrics[metric] = number.map_or(MetricValue::Unknown, MetricValue::Incomplete);
        }
        Ok(metrics)
    }
}
