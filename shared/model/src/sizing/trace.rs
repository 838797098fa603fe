//! A file with the time of one call on each line.

use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::clip;

pub const MOST_CALLS: usize = 1_000_000;
const MOST_DAYS: f64 = 366.0;
/// In seconds since 1970 this is the year 5138, so a larger number is in some smaller unit.
const LARGEST_TIME: f64 = 1e11;
/// A title and a header, with one to spare.
const MOST_HEADINGS: usize = 3;
const SEPARATORS: [char; 3] = [',', ';', '\t'];

/// Returns the seconds since the earliest call, sorted. A header says which of several columns has the times.
pub fn parse_trace(text: &str) -> Result<Vec<f64>, String> {
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    let lines = text.split(ending).map(|line| line.split_once('#').map_or(line, |(before, _)| before));
    let lines = lines.map(|line| line.trim_matches([' ', '\r', '\u{feff}']));
    let mut lines = (1..)
        .zip(lines)
        .filter(|(_, line)| line.split(SEPARATORS).any(|field| !unquoted(field).is_empty()))
        .peekable();
    let is_heading = |(_, line): &(usize, &str)| {
        line.contains(char::is_alphabetic)
            && line.split(SEPARATORS).all(|field| {
                !unquoted(field).trim_start_matches(['-', '+', '.']).starts_with(char::is_numeric)
            })
    };
    let header = std::iter::from_fn(|| lines.next_if(is_heading)).take(MOST_HEADINGS).last();
    let has_columns = lines.peek().is_some_and(|(_, line)| line.contains(SEPARATORS));
    let column = header.filter(|_| has_columns).map(Column::of_times).transpose()?.flatten();
    let mut calls = Vec::new();
    let (mut earliest, mut latest) = (f64::MAX, f64::MIN);
    for (number, line) in lines {
        let field =
            column.map_or(unquoted(line), |it| fields(line, it.separator).nth(it.index).unwrap_or(""));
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

#[derive(Clone, Copy)]
struct Column {
    separator: char,
    index: usize,
}

impl Column {
    /// None if the header has only one. To take the first of several would read an ID as seconds.
    fn of_times((number, header): (usize, &str)) -> Result<Option<Column>, String> {
        let Some(separator) = header.chars().find(|c| SEPARATORS.contains(c)) else { return Ok(None) };
        let is_time = |name: &str| ["time", "timestamp", "seconds"].contains(&name.to_lowercase().as_str());
        let index = fields(header, separator).position(is_time);
        let refusal = || {
            format!(
                "line {number}: there are several columns; name that of the calls time, timestamp or seconds"
            )
        };
        Ok(Some(Column { separator, index: index.ok_or_else(refusal)? }))
    }
}

fn fields(line: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let ends_field = move |c| {
        is_quoted ^= c == '"';
        c == separator && !is_quoted
    };
    line.split(ends_field).map(unquoted)
}

fn unquoted(field: &str) -> &str {
    field.trim().trim_matches('"')
}

fn parse_time(text: &str) -> Result<f64, &'static str> {
    match text.parse::<f64>().ok().filter(|seconds| seconds.is_finite()) {
        Some(seconds) if seconds.abs() < LARGEST_TIME => Ok(seconds),
        Some(_) => Err("is too large for seconds; divide milliseconds by 1000"),
        None => parse_date(text).ok_or(match text.contains(SEPARATORS) {
            true => "is not one time; write decimals with a point, and put a header above several columns",
            false => "is not a time; write seconds, like 12.5, or a date, like 2026-01-31T09:30:00.250Z",
        }),
    }
}

/// RFC 3339, also with a space for the T, and as psql prints it. With no offset, it is UTC.
fn parse_date(text: &str) -> Option<f64> {
    let text = text.replace(" +", "+").replace(" -", "-");
    let pieces = Pieces::parse(&text).ok()?;
    let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
    Some(offset.to_timestamp(pieces.date().to_datetime(pieces.time()?)).ok()?.as_duration().as_secs_f64())
}
