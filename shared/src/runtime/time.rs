//! Unix timestamps in the units in which items store them. The unit is part of the type, so times
//! in different units cannot be compared or added by accident.

use std::{
    fmt,
    ops::{Add, AddAssign, Sub},
    time::Duration,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A count of `TICK_NANOS`-nanosecond ticks since the epoch, serialised as a bare integer.
/// Arithmetic saturates, and truncates a `Duration` to whole ticks.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct UnixTime<const TICK_NANOS: u32>(pub i64);

pub type UnixSeconds = UnixTime<1_000_000_000>;
pub type UnixMillis = UnixTime<1_000_000>;
pub type UnixMicros = UnixTime<1_000>;

impl<const TICK_NANOS: u32> UnixTime<TICK_NANOS> {
    pub const EPOCH: Self = Self(0);
    pub const MAX: Self = Self(i64::MAX);

    /// The time from `earlier` to `self`, or zero if `earlier` is later.
    pub fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_nanos_u128((self.as_nanos() - earlier.as_nanos()).max(0).unsigned_abs())
    }

    /// This time in another unit, rounded down.
    pub fn to_unit<const OTHER_TICK_NANOS: u32>(self) -> UnixTime<OTHER_TICK_NANOS> {
        UnixTime::from_nanos(self.as_nanos())
    }

    /// Saturates at the limits of [`Timestamp`].
    pub fn to_timestamp(self) -> Timestamp {
        let limit = if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Timestamp::from_nanosecond(self.as_nanos()).unwrap_or(limit)
    }

    /// The DynamoDB `ttl` of an item that is needed until this time. TTL deletes days late, so
    /// readers must check expiry themselves.
    pub fn to_ttl(self) -> UnixSeconds {
        self.to_unit() + Duration::from_mins(1)
    }

    fn as_nanos(self) -> i128 {
        i128::from(self.0) * i128::from(TICK_NANOS)
    }

    fn from_nanos(nanos: i128) -> Self {
        let ticks = nanos.div_euclid(TICK_NANOS.into());
        Self(ticks.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    fn count_ticks(duration: Duration) -> i64 {
        (duration.as_nanos() / u128::from(TICK_NANOS)).try_into().unwrap_or(i64::MAX)
    }
}

impl<const TICK_NANOS: u32> From<Timestamp> for UnixTime<TICK_NANOS> {
    fn from(timestamp: Timestamp) -> Self {
        Self::from_nanos(timestamp.as_nanosecond())
    }
}

impl<const TICK_NANOS: u32> Add<Duration> for UnixTime<TICK_NANOS> {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(Self::count_ticks(duration)))
    }
}

impl<const TICK_NANOS: u32> AddAssign<Duration> for UnixTime<TICK_NANOS> {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl<const TICK_NANOS: u32> Sub<Duration> for UnixTime<TICK_NANOS> {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(Self::count_ticks(duration)))
    }
}

impl<const TICK_NANOS: u32> fmt::Display for UnixTime<TICK_NANOS> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unit_conversion_rounds_down() {
        assert_eq!(UnixMicros::from(Timestamp::constant(12, 999_999_999)).0, 12_999_999);
        assert_eq!(UnixTime::<1_000>(12_999_999).to_unit::<1_000_000>().0, 12_999);
        assert_eq!(UnixTime::<1_000_000>(12_999).to_ttl().0, 72);
    }

    #[test]
    fn arithmetic_saturates() {
        let time = UnixMillis::EPOCH + Duration::from_secs(5);
        assert_eq!(time + Duration::MAX, UnixMillis::MAX);
        assert_eq!(time.duration_since(UnixMillis::EPOCH), Duration::from_secs(5));
        assert_eq!(time.duration_since(UnixMillis::MAX), Duration::ZERO);
        assert_eq!(UnixMillis::MAX.to_timestamp(), Timestamp::MAX);
    }
}
