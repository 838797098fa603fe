//! Times and figures, as short as a column wants them. A figure that is absent is empty.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pbjson_types::Timestamp;
use warmpod_client::since_epoch;

pub const HOUR: f64 = 3600.0;
pub const GIB: f64 = (1u64 << 30) as f64;

pub fn time(stamp: Option<Timestamp>) -> SystemTime {
    UNIX_EPOCH + since_epoch(stamp)
}

pub fn age(stamp: Option<Timestamp>, now: SystemTime) -> String {
    stamp.map_or_else(String::new, |_| short(now.duration_since(time(stamp)).unwrap_or_default()))
}

pub fn left_until(stamp: Option<Timestamp>, now: SystemTime) -> String {
    short(time(stamp).duration_since(now).unwrap_or_default())
}

pub fn seconds_of(span: Option<pbjson_types::Duration>) -> f64 {
    span.map_or(0.0, |span| span.seconds as f64 + f64::from(span.nanos) / 1e9)
}

fn short(span: Duration) -> String {
    match span.as_secs_f64().round() as u64 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// A wait or a start time.
pub fn latency(seconds: Option<f64>) -> String {
    match seconds {
        None => String::new(),
        Some(seconds @ ..0.01) => format!("{:.1}ms", seconds * 1e3),
        Some(seconds @ ..1.0) => format!("{:.0}ms", seconds * 1e3),
        Some(seconds) => format!("{seconds:.1}s"),
    }
}

/// A sum of time. It stays in hours however long it is, since that is what a cloud charges by.
pub fn total_time(seconds: f64) -> String {
    match seconds.round() as u64 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds if seconds < 360_000 && seconds / 60 % 60 > 0 => {
            format!("{}h{}m", seconds / 3600, seconds / 60 % 60)
        }
        seconds => format!("{}h", seconds / 3600),
    }
}

/// It is 100% only if nothing missed.
pub fn percent(share: Option<f64>) -> String {
    match share {
        None => String::new(),
        Some(1.0..) => "100%".into(),
        Some(share) => format!("{:.1}%", (share * 100.0).min(99.9)),
    }
}

/// To about three digits.
pub fn amount(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        ..0.001 => "<0.001".into(),
        ..1.0 => format!("{value:.3}"),
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

/// As a selector would have them.
pub fn pairs(map: &BTreeMap<String, String>) -> String {
    Vec::from_iter(map.iter().map(|(key, value)| format!("{key}={value}"))).join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_has_the_unit_that_suits_its_size() {
        assert_eq!(
            [None, Some(0.00123), Some(0.25), Some(31.26)].map(latency),
            ["", "1.2ms", "250ms", "31.3s"]
        );
        let times = [0.2, 119.0, 600.0, 3600.0, 6750.0, 1e7].map(total_time);
        assert_eq!(times, ["0s", "119s", "10m", "1h", "1h52m", "2777h"]);
        let amounts = [0.0, 0.0002, 0.0126, 1.234, 56.78, 1234.6].map(amount);
        assert_eq!(amounts, ["0", "<0.001", "0.013", "1.23", "56.8", "1235"]);
    }

    #[test]
    fn a_pool_that_was_not_called_has_no_hit_rate_and_one_miss_is_never_rounded_away() {
        assert_eq!([None, Some(0.0), Some(0.99999), Some(1.0)].map(percent), ["", "0.0%", "99.9%", "100%"]);
    }

    #[test]
    fn a_clock_that_is_behind_the_servers_shows_no_negative_age() {
        let stamp = Some(Timestamp { seconds: 500, nanos: 0 });
        assert_eq!([age(stamp, UNIX_EPOCH), age(None, UNIX_EPOCH)], ["0s", ""]);
        assert_eq!(left_until(stamp, UNIX_EPOCH), "8m");
    }
}
