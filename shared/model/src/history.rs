//! How much history is kept. Live leases, present pods and unpublished events are no part of it.

use std::time::Duration;

use crate::resources::thousandths;
use crate::{Time, clip};

/// A pod's and a pool's row must outlast any message about it that is still in a stream.
pub const MESSAGE_LIFE: Duration = Duration::from_secs(15 * 60);
const LEAST_SIZE: u64 = 1_000_000;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub age: Duration,
    /// Of all kinds together, with their indexes.
    pub bytes: u64,
}

/// Each has its own share of the size, so that a busy shared pool cannot push out the pods' stories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Leases,
    Events,
    Pods,
}

impl Kind {
    pub const ALL: [Kind; 3] = [Kind::Leases, Kind::Events, Kind::Pods];

    pub fn as_str(self) -> &'static str {
        match self {
            Kind::Leases => "leases",
            Kind::Events => "events",
            Kind::Pods => "pods",
        }
    }

    pub fn share(self, limits: Limits) -> u64 {
        match self {
            Kind::Leases => limits.bytes / 2,
            Kind::Events | Kind::Pods => limits.bytes / 4,
        }
    }

    /// What ended at this time or later stays, whatever the limits are.
    pub fn kept_from(self, now: Time) -> Time {
        match self {
            Kind::Leases | Kind::Events => now,
            Kind::Pods => before(now, MESSAGE_LIFE),
        }
    }
}

impl Limits {
    /// What ended before this is too old.
    pub fn oldest(self, now: Time) -> Time {
        before(now, self.age)
    }
}

fn before(now: Time, span: Duration) -> Time {
    Time(0) + now.since(Time(0) + span)
}

/// Reads `2Gi`, `2 GiB`, `500M`, `1.5gb`, or a number of bytes. As in Kubernetes, a unit without `i` counts in thousands.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_lowercase();
    let (number, unit) =
        lower.split_at(lower.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(lower.len()));
    let unit = unit.strip_suffix('b').unwrap_or(unit).trim_start();
    let units = ["", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti"];
    let unit = units.iter().find(|known| known.eq_ignore_ascii_case(unit));
    match unit.and_then(|unit| thousandths(&format!("{number}{unit}"))).map(|amount| amount / 1000) {
        None => Err(format!("{:?} is not a size; write it like 2Gi or 500M", clip(text, 40))),
        Some(..LEAST_SIZE) => Err("it must be at least 1M; write it like 2Gi or 500M".into()),
        Some(bytes) => Ok(bytes),
    }
}
