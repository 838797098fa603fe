//! The checker: pure functions from a round's record to the promises that it shows to be broken.

mod batches;
mod calls;
mod claims;
mod leases;
mod pods;
mod recycling;
mod table;
#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::record::Record;

pub const PROMISES: [&str; 8] = [
    "A granted pod answers",
    "No slot is granted twice",
    "An acknowledged lease is durable",
    "Suspicion alone deletes nothing",
    "A rejected pod holds no capacity, nor loops",
    "Nothing hangs and nothing leaks",
    "Each service fails alone",
    "A lease leaves nothing to the next",
];

/// The client gives an acquire this long beyond its wait. No fault lasts nearly as long.
const HUNG: Duration = Duration::from_secs(90);

#[derive(Debug)]
pub struct Breach {
    /// From 1.
    pub promise: usize,
    pub evidence: String,
}

type Rule = fn(&Record) -> Vec<String>;

const RULES: [(usize, Rule); 26] = [
    (1, leases::granted_while_silent),
    (1, leases::not_answering),
    (1, unclear_refusals),
    (1, batches::wrong_size),
    (1, calls::wrong_replies),
    (2, leases::overbooked),
    (2, leases::over_max_per_caller),
    (2, claims::shared_pods),
    (3, leases::forgotten),
    (3, batches::changed_under_key),
    (3, leases::missing_from_database),
    (3, claims::not_ready),
    (3, claims::lost_pods),
    (4, pods::deleted_under_holder),
    (4, pods::condemned_without_cause),
    (5, pods::create_loops),
    (5, table::rejected_pods_holding_capacity),
    (6, hangs_and_leaks),
    (6, calls::hangs),
    (7, table::departures),
    (8, recycling::left_behind),
    (8, recycling::own_marks_missing),
    (8, recycling::out_of_turn),
    (8, recycling::reused_without_reset),
    (8, recycling::freed_by_a_mishap),
    (8, recycling::stuck),
];

pub fn check(record: &Record) -> Vec<Breach> {
    let apply = |(promise, rule): (usize, Rule)| {
        rule(record).into_iter().map(move |evidence| Breach { promise, evidence })
    };
    RULES.into_iter().flat_map(apply).collect()
}

fn unclear_refusals(record: &Record) -> Vec<String> {
    let count = |reason| Some(format!("{} calls failed with {reason}", record.errors.get(reason)?));
    ["INTERNAL", "UNKNOWN"].into_iter().filter_map(count).collect()
}

fn hangs_and_leaks(record: &Record) -> Vec<String> {
    let hang = (record.slowest_call >= HUNG).then(|| format!("a call took {:.0?}", record.slowest_call));
    hang.into_iter().chain(record.leftovers.iter().map(|what| format!("left over: {what}"))).collect()
}
