//! What became of the pods: promises 4 and 5.

use std::collections::BTreeMap;

use crate::pools::REJECTED;
use crate::record::{Record, Tenure};

/// The back-off lets 6 pods through in its first 15 s, and then one in every 15 s.
const FIRST_TRIES: u64 = 8;
const SECONDS_PER_TRY: u64 = 10;

/// Its leases were lost through no doing of warmpod's.
pub fn ended_by_others(record: &Record, pod: &str) -> bool {
    record.removed.contains(pod) || record.pods.get(pod).is_some_and(|life| life.failed)
}

pub fn deleted_under_holder(record: &Record) -> Vec<String> {
    let complaint = |Tenure { id, pod, until, .. }: &Tenure| {
        let deleted = record.pods.get(pod)?.deleted?;
        (deleted < *until && !ended_by_others(record, pod))
            .then(|| format!("{pod} was deleted by {deleted:.3?}, and {id} held it until {until:.3?}"))
    };
    record.tenures.iter().filter_map(complaint).collect()
}

pub fn condemned_without_cause(record: &Record) -> Vec<String> {
    let was_silenced = |pod: &String| {
        let node = record.pods.get(pod).map(|life| &life.node);
        let mut victims = record.faults.iter().filter_map(|fault| fault.victim.as_ref());
        victims.any(|victim| victim == pod || Some(victim) == node)
    };
    let innocent = record.condemned.iter().filter(|pod| !was_silenced(pod) && !ended_by_others(record, pod));
    innocent.map(|pod| format!("{pod} was retired as silent, and nothing had silenced it")).collect()
}

pub fn create_loops(record: &Record) -> Vec<String> {
    // The back-off is derived from rows, so it starts again with the database.
    let starts = 1 + record.faults.iter().filter(|fault| fault.kind.loses_data()).count() as u64;
    let allowed = FIRST_TRIES * starts + record.length.as_secs() / SECONDS_PER_TRY;
    let mut made = BTreeMap::<&str, u64>::new();
    for life in record.pods.values().filter(|life| life.pool.starts_with(REJECTED)) {
        *made.entry(&life.pool).or_default() += 1;
    }
    let loops = made.into_iter().filter(|(_, count)| *count > allowed);
    loops.map(|(pool, count)| format!("pool {pool} made {count} pods in {:.0?}", record.length)).collect()
}
