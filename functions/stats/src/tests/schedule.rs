use std::time::Duration;

use jiff::Timestamp;

use super::parse_settings;
use crate::slots::list_slots;

fn format_slots(tick: &str, now: &str, interval_seconds: u64) -> Vec<String> {
    let parse_time = |time| format!("2027-01-02T{time}Z").parse::<Timestamp>().unwrap();
    list_slots(parse_time(tick), parse_time(now), Duration::from_secs(interval_seconds))
        .iter()
        .map(|(slot, offset)| format!("{} +{}", slot.strftime("%M:%S"), offset.as_secs()))
        .collect()
}

#[test]
fn slots_are_evenly_spaced_regardless_of_tick_alignment_or_delay() {
    for (tick, now) in [("09:00:00", "09:00:00"), ("09:00:37", "09:01:36")] {
        assert_eq!(format_slots(tick, now, 20), ["00:00 +0", "00:20 +20", "00:40 +40"]);
        assert_eq!(format_slots(tick, now, 5).len(), 12);
        assert_eq!(format_slots(tick, now, 300), ["00:00 +0"]);
    }
}

#[test]
fn tick_past_max_delay_polls_once() {
    assert_eq!(format_slots("09:00:00", "09:30:00", 5), ["00:00 +0"]);
}

#[test]
fn day_starts_at_local_midnight_across_dst_transitions() {
    for (zone, now, expected) in [
        ("UTC", "2027-01-02T23:59:59Z", "2027-01-02T00:00:00Z"),
        ("UTC", "2027-01-03T00:00:00Z", "2027-01-03T00:00:00Z"),
        ("Asia/Kolkata", "2027-01-02T19:00:00Z", "2027-01-02T18:30:00Z"),
        // A day of 23 hours, the day after it, and the last hour of a day of 25.
        ("America/Denver", "2026-03-08T20:00:00Z", "2026-03-08T07:00:00Z"),
        ("America/Denver", "2026-03-09T06:30:00Z", "2026-03-09T06:00:00Z"),
        ("America/Denver", "2026-11-02T06:30:00Z", "2026-11-01T06:00:00Z"),
        // Midnight is skipped, and midnight occurs twice.
        ("America/Sao_Paulo", "2018-11-04T12:00:00Z", "2018-11-04T03:00:00Z"),
        ("America/Havana", "2024-11-03T05:30:00Z", "2024-11-03T04:00:00Z"),
    ] {
        let settings = parse_settings(&format!("time_zone = {zone:?}"));
        let day_start = settings.get_day_start(now.parse().unwrap());
        assert_eq!(day_start.to_string(), expected, "{zone} at {now}");
    }
}
