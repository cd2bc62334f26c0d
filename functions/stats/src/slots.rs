//! Which polls a tick makes, and which of them may still publish.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use shared::{runtime::time::UnixMillis, stats::Head};

pub const MINUTE: Duration = Duration::from_mins(1);
/// The scheduler may be 59 s late. Past this delay, newer ticks have already run.
const MAX_TICK_DELAY: SignedDuration = SignedDuration::from_mins(2);

/// The slots in the minute of `tick`, each with its offset from the start of the invocation. A late
/// tick keeps its polls evenly spaced, since they can only fetch the current state.
pub fn list_slots(
    tick: Timestamp,
    now: Timestamp,
    interval: Duration,
) -> Vec<(Timestamp, Duration)> {
    let is_on_time = now.duration_since(tick).abs() < MAX_TICK_DELAY;
    let slot_count = if is_on_time { (MINUTE.as_secs() / interval.as_secs()).max(1) } else { 1 };
    let minute = floor_time(tick, MINUTE);
    (0..slot_count as u32).map(|index| (minute + interval * index, interval * index)).collect()
}

/// Whether `slot`, or a later one, has been published. When `interval` is several minutes, each of
/// its ticks polls until one has published.
pub fn is_published(slot: Timestamp, head: &Head, interval: Duration, now: Timestamp) -> bool {
    head.get_latest(now).is_some_and(|latest_snapshot| {
        // A manual tick with a future date must not stop polling until that date.
        let is_misdated = latest_snapshot.slot > now
            && latest_snapshot.is_stale(now)
            && slot < latest_snapshot.slot;
        floor_time(slot, interval) <= floor_time(latest_snapshot.slot, interval) && !is_misdated
    })
}

/// Rounds `time` down to a multiple of `interval`.
pub fn floor_time(time: Timestamp, interval: Duration) -> Timestamp {
    let time = UnixMillis::from(time);
    let remainder_ms = time.0.rem_euclid(interval.as_millis() as i64).unsigned_abs();
    (time - Duration::from_millis(remainder_ms)).to_timestamp()
}
