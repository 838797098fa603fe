//! The table of what goes on while each part is down: promise 7.

use crate::record::Sign::{self, *};
use crate::record::{Drill, Record};
use crate::schedule::Part;

/// What must, and what must not, be seen.
fn row(part: Part) -> &'static [(Sign, bool)] {
    match part {
        Part::Watcher => &[(Granted, true)],
        Part::Prober => &[(Granted, true), (Refilled, true), (NewPodGranted, false)],
        Part::Cache => &[(FactsQueued, true), (HeldPodAnswered, true), (ExpiredWithoutGrace, false)],
        Part::Evictor => &[(Granted, true), (SuspectGranted, false), (RetiredPodDeleted, false)],
        Part::Provisioner => &[(Granted, true), (Refilled, false), (RetiredPodDeleted, true)],
        Part::Nats | Part::ApiServer => &[(Granted, true), (SuspectCondemned, false)],
        Part::Postgres => &[(CallsUnavailable, true), (HeldPodAnswered, true), (ExpiredWithoutGrace, false)],
    }
}

/// What a drill could not try counts against it.
pub fn departures(record: &Record) -> Vec<String> {
    let mut found = Vec::new();
    for Drill { part, seen } in &record.drills {
        for (sign, expected) in row(*part).iter().filter(|(sign, expected)| seen.get(sign) != Some(expected))
        {
            let actual = seen.get(sign).map_or("not tried".into(), bool::to_string);
            found.push(format!("with no {}, {sign:?} was {actual} instead of {expected}", part.name()));
        }
    }
    found
}

/// This shows only while no evictor deletes the rejected pod.
pub fn rejected_pods_holding_capacity(record: &Record) -> Vec<String> {
    let stuck = record.drills.iter().filter(|drill| drill.seen.get(&RejectedPodReplaced) == Some(&false));
    stuck.map(|_| "a rejected pod was not replaced while it existed".into()).collect()
}
