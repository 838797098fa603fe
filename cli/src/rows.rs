//! The columns of each kind of thing.

mod events;
mod leases;
mod pods;
mod pools;
pub mod troubles;
pub mod units;
mod usage;

use std::time::SystemTime;

use serde::Serialize;
use warmpod_client::ANY_NAMESPACE;
use warmpod_model::Cause;

pub use self::events::Step;
pub use self::pods::state_of;
pub use self::usage::Used;

pub trait Row: Clone + PartialEq + Serialize {
    const PLURAL: &str;
    const HEADER: &[&str];
    /// The columns of the header that only `-o wide` shows.
    const WIDE: &[&str] = &[];

    fn name(&self) -> String;

    fn namespace(&self) -> &str {
        ""
    }

    /// One for each column of the header.
    fn cells(&self, now: SystemTime) -> Vec<String>;

    /// Whether a watch that has printed `before` prints this too.
    fn is_news(&self, before: &Self) -> bool {
        self != before
    }
}

pub fn explain(reason: &str, message: &str) -> String {
    Cause::new(reason, message).to_string()
}

/// Where something was looked for, as it follows "in".
pub fn place(namespace: &str) -> String {
    if namespace == ANY_NAMESPACE { "any namespace".into() } else { format!("namespace {namespace}") }
}
