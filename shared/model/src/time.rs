use std::ops::Add;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch. Decisions use Postgres's clock, so that replicas agree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    /// Zero when `earlier` is in fact later.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, span: Duration) -> Time {
        Time(self.0.saturating_add(span.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Time {
        Time(0) + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> SystemTime {
        UNIX_EPOCH + time.since(Time(0))
    }
}

/// Reads `30s`, `1h30m`, `1.5h`, `2 minutes`, or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let refuse = |why: &str| {
        format!("{:?} is not a duration ({why}); write it like 30s, 5m or 1h30m", crate::clip(text, 40))
    };
    let trimmed = text.trim();
    if trimmed.starts_with('-') {
        return Err(refuse("it is negative"));
    }
    if let Ok(seconds) = trimmed.parse::<f64>() {
        return Duration::try_from_secs_f64(seconds).map_err(|_| refuse("it is out of range"));
    }
    // The parser panics on a sum that just overflows, and it reads a number across spaces.
    let digits = |part: &str| part.chars().filter(char::is_ascii_digit).count();
    if trimmed.len() > 64 || trimmed.split(char::is_alphabetic).any(|number| digits(number) > 9) {
        return Err(refuse("it is too long"));
    }
    // The parser reads a lone M as months, which nobody who writes 5M means.
    if trimmed.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(refuse("minutes are a lower-case m"));
    }
    humantime::parse_duration(&trimmed.to_lowercase()).map_err(|error| refuse(&error.to_string()))
}

/// Reads a flag's duration, which must be within these bounds.
pub fn between(least: Duration, most: Duration) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| match parse_duration(text)? {
        span if (least..=most).contains(&span) => Ok(span),
        _ => Err(format!("it must be from {} to {}", show_duration(least), show_duration(most))),
    }
}

/// To the millisecond, in a form that [`parse_duration`] reads.
pub fn show_duration(span: Duration) -> String {
    let rounded = Duration::new(span.as_secs(), span.subsec_millis() * 1_000_000);
    humantime::format_duration(rounded).to_string().replace(' ', "")
}
