//! A token bucket as one timestamp (GCRA): `full_at`, the time at which it will be full again.
//!
//! No fraction of a token is lost, and an idle bucket needs no write. Under one limit the timestamp
//! only increases, so even a stale copy of it is enough to deny a token.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use shared::runtime::time::UnixMicros;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RateLimit {
    pub burst: u32,
    pub interval_us: u64,
}

/// Items store the limits under which their timestamps were computed, so that a change is detected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub tenant: RateLimit,
    pub conversation: RateLimit,
}

impl RateLimit {
    pub(crate) const fn per_minute(burst: u32, token_count: u64) -> Self {
        Self { burst, interval_us: 60_000_000 / token_count }
    }

    pub(crate) fn interval(self) -> Duration {
        Duration::from_micros(self.interval_us)
    }

    /// How far in the future `full_at` may be while the bucket still has a token.
    pub(crate) fn get_tolerance(self) -> Duration {
        self.interval() * (self.burst - 1)
    }

    /// When the bucket next has a token.
    pub(crate) fn get_token_time(self, full_at: UnixMicros) -> UnixMicros {
        full_at - self.get_tolerance()
    }

    pub(crate) fn count_tokens(self, full_at: UnixMicros, now: UnixMicros) -> usize {
        let deficit = full_at.duration_since(now).as_micros().div_ceil(self.interval_us.into());
        u128::from(self.burst).saturating_sub(deficit) as usize
    }

    /// The bucket's `full_at` after a token is consumed at `now`.
    pub(crate) fn consume_token(self, full_at: UnixMicros, now: UnixMicros) -> UnixMicros {
        full_at.max(now) + self.interval()
    }

    /// Converts `time` from `previous_limit` to this one, so that it is as many token intervals
    /// after `changed_at` as before. The order of times is preserved.
    pub(crate) fn rescale_time(
        self,
        previous_limit: Self,
        time: UnixMicros,
        changed_at: UnixMicros,
    ) -> UnixMicros {
        let offset_us = time.duration_since(changed_at).as_micros();
        let scaled_us =
            offset_us * u128::from(self.interval_us) / u128::from(previous_limit.interval_us);
        time.min(changed_at) + Duration::from_micros(scaled_us.try_into().unwrap_or(u64::MAX))
    }

    /// Converts a bucket from `previous_limit`. It has as many tokens as it had at `changed_at`,
    /// up to the new `burst`. Conversions in both directions, as during a deployment, thus add none.
    pub(crate) fn rescale_bucket(
        self,
        previous_limit: Self,
        full_at: UnixMicros,
        changed_at: UnixMicros,
    ) -> UnixMicros {
        let full_at = self.rescale_time(previous_limit, full_at, changed_at);
        let burst_change = self.interval() * self.burst.abs_diff(previous_limit.burst);
        let full_at = if self.burst > previous_limit.burst {
            full_at.max(changed_at) + burst_change
        } else {
            (full_at - burst_change).max(full_at.min(changed_at))
        };
        full_at.min(changed_at + self.interval() * self.burst)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use shared::runtime::time::UnixTime;

    use super::*;

    const START: UnixMicros = UnixTime(1 << 50);

    /// A conventional token bucket. Its level is in microseconds of refill, so it is exact.
    struct ReferenceBucket {
        level_us: u64,
    }

    impl ReferenceBucket {
        fn try_acquire(&mut self, limit: RateLimit, elapsed_us: u64) -> bool {
            let capacity_us = u64::from(limit.burst) * limit.interval_us;
            self.level_us = self.level_us.saturating_add(elapsed_us).min(capacity_us);
            let is_granted = self.level_us >= limit.interval_us;
            self.level_us -= if is_granted { limit.interval_us } else { 0 };
            is_granted
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn decisions_match_reference_bucket(
            burst in 1..20u32,
            interval_us in 1..50u64,
            gaps_us in prop::collection::vec(prop_oneof![4 => Just(0), 8 => 0..60u64, 1 => 0..2000u64], 0..300),
        ) {
            let limit = RateLimit { burst, interval_us };
            let (mut now, mut full_at) = (START, UnixMicros::EPOCH);
            let mut reference = ReferenceBucket { level_us: u64::MAX };
            for gap_us in gaps_us {
                now += Duration::from_micros(gap_us);
                let is_granted = limit.get_token_time(full_at) <= now;
                if is_granted {
                    full_at = limit.consume_token(full_at, now);
                }
                prop_assert_eq!(is_granted, reference.try_acquire(limit, gap_us));
                prop_assert_eq!(limit.count_tokens(full_at, now) as u64, reference.level_us / interval_us);
            }
        }

        #[test]
        fn rescaled_bucket_keeps_its_tokens_and_refills_at_new_rate(
            bursts in [1..1_000_000u32, 1..1_000_000u32],
            intervals_us in [10..86_400_000_000u64, 10..86_400_000_000u64],
            consumed_count in 0..1_000_000u32,
        ) {
            let [previous_limit, current_limit] =
                [0, 1].map(|index| RateLimit { burst: bursts[index], interval_us: intervals_us[index] });
            let consumed_count = consumed_count.min(previous_limit.burst);
            let full_at = current_limit.rescale_bucket(previous_limit, START + previous_limit.interval() * consumed_count, START);
            let expected_count = current_limit.burst.min(previous_limit.burst - consumed_count) as usize;
            prop_assert_eq!(current_limit.count_tokens(full_at, START), expected_count);
            prop_assert!(current_limit.get_token_time(full_at) <= START + current_limit.interval());
        }
    }
}
