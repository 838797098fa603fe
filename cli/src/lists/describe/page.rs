//! The form of a description: fields, and sections with lines of their own.

use std::time::SystemTime;

use pbjson_types::Timestamp;
use warmpod_client::v1::Event;

use crate::output::{Layout, Table, printable};
use crate::rows::units::{age, left_until, time};
use crate::rows::{Row, Step};

const MOST_STEPS: usize = 20;

/// Each name beside its value, in two columns. A field with no value is left out.
pub fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> Vec<String> {
    let set = fields.into_iter().filter(|(_, value)| !value.is_empty());
    columns(&Vec::from_iter(set.map(|(name, value)| vec![format!("{name}:"), value])))
}

pub fn columns(rows: &[Vec<String>]) -> Vec<String> {
    Table::new(Layout::default()).align(rows)
}

pub fn table<T: Row>(items: &[T], now: SystemTime) -> Vec<String> {
    Table::new(Layout::default()).lines(items, now)
}

/// The line that ends a section which has been cut short.
pub fn and_more(total: usize, shown: usize, hint: &str) -> Option<String> {
    (total > shown).then(|| format!("and {} more{hint}", total - shown))
}

/// The last steps of one pod.
pub fn steps(pod: &str, events: &[Event], now: SystemTime) -> Vec<String> {
    let last = events[events.len().saturating_sub(MOST_STEPS)..].iter().cloned().map(Step);
    let earlier = and_more(events.len(), MOST_STEPS, &format!(" before these: warmpod why {pod}"));
    table(&Vec::from_iter(last), now).into_iter().chain(earlier).collect()
}

pub fn moment(stamp: Option<Timestamp>, now: SystemTime) -> String {
    let date = humantime::format_rfc3339_seconds(time(stamp));
    match stamp {
        None => String::new(),
        Some(_) if time(stamp) > now => format!("{date} (in {})", left_until(stamp, now)),
        Some(_) => format!("{date} ({} ago)", age(stamp, now)),
    }
}

/// The head's lines, and then each section indented under its title. Nothing reaches the terminal but through here.
pub fn join(head: Vec<String>, sections: Vec<(&str, Vec<String>)>) -> String {
    let mut lines = head;
    for (title, body) in sections {
        lines.push(String::new());
        lines.push(if body.is_empty() { format!("{title}: none") } else { format!("{title}:") });
        lines.extend(body.iter().map(|line| format!("  {line}")));
    }
    Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n")
}
