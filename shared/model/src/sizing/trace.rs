//! A file with the time of one call on each line.

use std::time::UNIX_EPOCH;

use crate::clip;

pub const MOST_CALLS: usize = 1_000_000;
const MOST_DAYS: f64 = 366.0;
/// In seconds since 1970 this is the year 5138, so a larger number is in some smaller unit.
const LARGEST_TIME: f64 = 1e11;

/// Returns the seconds since the earliest call, sorted. Under a header with several columns, the first has the times.
pub fn parse_trace(text: &str) -> Result<Vec<f64>, String> {
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    let lines = text.split(ending).map(|line| line.split_once('#').map_or(line, |(before, _)| before));
    let lines = lines.map(|line| line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'));
    let mut lines = (1..).zip(lines).filter(|(_, line)| !line.is_empty()).peekable();
    let header = lines.next_if(|(_, line)| unquoted(line).starts_with(char::is_alphabetic));
    let separator = header.and_then(|(_, line)| line.chars().find(|c| [',', ';', '\t'].contains(c)));
    let mut calls = Vec::new();
    let (mut earliest, mut latest) = (f64::MAX, f64::MIN);
    for (number, line) in lines {
        let field = unquoted(separator.and_then(|at| line.split_once(at)).map_or(line, |(first, _)| first));
        let refuse = |why: &str| format!("line {number}: {:?} {why}", clip(field, 40));
        let time = parse_time(field).map_err(refuse)?;
        (earliest, latest) = (earliest.min(time), latest.max(time));
        if latest - earliest > MOST_DAYS * 86_400.0 {
            return Err(refuse(&format!("is more than {MOST_DAYS} days from an earlier line")));
        }
        if calls.len() == MOST_CALLS {
            return Err(format!(
                "line {number}: there are more than {MOST_CALLS} calls; replay a part of them"
            ));
        }
        calls.push(time);
    }
    if calls.is_empty() {
        return Err("there are no calls; write the time of one on each line".into());
    }
    calls.sort_by(f64::total_cmp);
    // To the microsecond, so that the same calls give the same figures however their times were written.
    Ok(calls.into_iter().map(|time| ((time - earliest) * 1e6).round() / 1e6).collect())
}

fn unquoted(field: &str) -> &str {
    field.trim().trim_matches('"')
}

fn parse_time(text: &str) -> Result<f64, &'static str> {
    match text.parse::<f64>().ok().filter(|seconds| seconds.is_finite()) {
        Some(seconds) if seconds.abs() < LARGEST_TIME => Ok(seconds),
        Some(_) => Err("is too large for seconds; divide milliseconds by 1000"),
        None => parse_date(text).ok_or(match text.contains([',', ';', '\t']) {
            true => "is not one time; write decimals with a point, and put a header above several columns",
            false => "is not a time; write seconds, like 12.5, or a date, like 2026-01-31T09:30:00.250Z",
        }),
    }
}

/// RFC 3339, also with a space for the T, and as psql prints it. With no offset, it is UTC.
fn parse_date(text: &str) -> Option<f64> {
    let text = text.to_ascii_uppercase();
    let (local, offset) = match text.rfind(['+', '-']).filter(|at| *at > "2026-01-31".len()) {
        Some(at) => (text[..at].trim_end(), parse_offset(&text[at..])?),
        None => (text.as_str(), 0.0),
    };
    let time = humantime::parse_rfc3339_weak(local).ok()?;
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_secs_f64() - offset)
}

/// `+02:00`, `+0200` or `+02`, in seconds.
fn parse_offset(text: &str) -> Option<f64> {
    let digits = text[1..].replacen(':', "", 1);
    let (hours, minutes) = digits.split_at_checked(2).filter(|_| [2, 4].contains(&digits.len()))?;
    let hours = hours.parse::<u32>().ok().filter(|hours| *hours < 24)?;
    let minutes =
        if minutes.is_empty() { 0 } else { minutes.parse().ok().filter(|minutes: &u32| *minutes < 60)? };
    let seconds = f64::from(hours * 3600 + minutes * 60);
    Some(if text.starts_with('-') { -seconds } else { seconds })
}
