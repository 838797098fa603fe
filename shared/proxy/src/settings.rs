use std::time::Duration;

use warmpod_model::between;

const MILLISECOND: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(clap::Args, Clone, Copy)]
pub struct Settings {
    /// Give back a lease that has carried no call for this long
    #[arg(long, env = "WARMPOD_LEASE_IDLE", default_value = "5s", value_parser = between(MILLISECOND, HOUR), value_name = "DURATION")]
    pub lease_idle: Duration,
    /// Try another pod when one accepts no connection within this time
    #[arg(long, env = "WARMPOD_CONNECT_TIMEOUT", default_value = "1s", value_parser = between(MILLISECOND, HOUR), value_name = "DURATION")]
    pub connect_timeout: Duration,
    /// Break off a response that has stalled for this long while its pod is a suspect
    #[arg(long, env = "WARMPOD_SILENT_TIMEOUT", default_value = "30s", value_parser = between(SECOND, HOUR), value_name = "DURATION")]
    pub silent_timeout: Duration,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { lease_idle: 5 * SECOND, connect_timeout: SECOND, silent_timeout: 30 * SECOND }
    }
}

/// For a streamed call.
#[derive(clap::Args, Clone, Copy)]
pub struct Limits {
    /// The most that a request may send before its pod begins to answer
    #[arg(long = "max-request-size", env = "WARMPOD_MAX_REQUEST_SIZE", default_value = "64Mi", value_parser = parse_size, value_name = "SIZE")]
    pub request: usize,
    /// The most of a request, and of its response, that is kept so that the call can be repeated
    #[arg(long = "replay-limit", env = "WARMPOD_REPLAY_LIMIT", default_value = "8Mi", value_parser = parse_size, value_name = "SIZE")]
    pub replay: usize,
}

fn parse_size(text: &str) -> Result<usize, String> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.trim();
    let factor = match unit.strip_suffix('b').unwrap_or(unit) {
        "" => Some(1),
        "k" => Some(1_000),
        "m" => Some(1_000_000),
        "g" => Some(1_000_000_000),
        "ki" => Some(1 << 10),
        "mi" => Some(1 << 20),
        "gi" => Some(1 << 30),
        _ => None,
    };
    match number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).zip(factor) {
        Some((number, factor)) => Ok((number * f64::from(factor)) as usize),
        None => Err("it is not a size; write it like 65536, 512Ki or 8Mi".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_read_as_people_write_it() {
        for text in ["8Mi", "8MiB", " 8 mib ", "8192Ki", "8388608", "8388608B"] {
            assert_eq!(parse_size(text), Ok(8 << 20), "{text}");
        }
        assert_eq!(parse_size("1.5MB"), Ok(1_500_000));
        for text in ["", "Mi", "-1", "8Xi", "inf", "nan", "1e3"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
