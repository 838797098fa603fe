//! What the holders saw: promises 1, 2 and 3.

use std::collections::BTreeMap;

use super::pods::ended_by_others;
use crate::record::{At, Fault, Record, Sighting, Tenure};

fn silences(fault: &Fault, tenure: &Tenure) -> bool {
    fault.victim.as_ref().is_some_and(|victim| *victim == tenure.pod || *victim == tenure.node)
}

/// Whether a fault touched the time from the acquire to `at`.
fn touches(fault: &Fault, tenure: &Tenure, at: At) -> bool {
    fault.began <= at && tenure.asked <= fault.ended
}

/// Whether the database may have lost the lease by `at`.
pub fn may_be_lost(record: &Record, tenure: &Tenure, at: At) -> bool {
    record.faults.iter().any(|fault| fault.kind.loses_data() && touches(fault, tenure, at))
}

/// What holders saw while their leases surely lasted.
pub fn sightings(record: &Record) -> impl Iterator<Item = (&Tenure, At, &Sighting)> {
    let tenures = record.tenures.iter().filter(|tenure| !ended_by_others(record, &tenure.pod));
    tenures.flat_map(|tenure| {
        let timely = tenure.sightings.iter().filter(|(at, _)| *at < tenure.until);
        timely.map(move |(at, sighting)| (tenure, *at, sighting))
    })
}

/// A pod that was silent from before the request until after the reply passed no probe in between.
pub fn granted_while_silent(record: &Record) -> Vec<String> {
    let mut found = Vec::new();
    for fault in record.faults.iter().filter(|fault| fault.victim.is_some()) {
        let within = |tenure: &&Tenure| fault.struck < tenure.asked && tenure.granted < fault.lifted;
        for Tenure { id, pod, .. } in record.tenures.iter().filter(within).filter(|it| silences(fault, it)) {
            found.push(format!("{pod} was granted as {id} in the midst of {:?}", fault.kind));
        }
    }
    found
}

pub fn not_answering(record: &Record) -> Vec<String> {
    let complaint = |(tenure, at, sighting): (&Tenure, At, &Sighting)| {
        let what = match sighting {
            Sighting::Pod(name) if *name != tenure.pod => format!("found {name:?} at its address"),
            Sighting::Refused => "was refused a connection".into(),
            Sighting::NoPayload => "did not find its payload there".into(),
            _ => return None,
        };
        let excused = record.faults.iter().any(|fault| silences(fault, tenure) && touches(fault, tenure, at));
        (!excused).then(|| format!("the holder of {} as {} {what}", tenure.pod, tenure.id))
    };
    sightings(record).filter_map(complaint).collect()
}

/// No fault excuses this, not even the loss of the database.
pub fn overbooked(record: &Record) -> Vec<String> {
    let mut by_pod = BTreeMap::<&str, Vec<&Tenure>>::new();
    for tenure in &record.tenures {
        by_pod.entry(&tenure.pod).or_default().push(tenure);
    }
    let complaint = |(pod, tenures): (&str, Vec<&Tenure>)| match (tenures[0].slots, tenures.as_slice()) {
        (None, [first, second, ..]) => {
            Some(format!("the single-use {pod} served {} and {}", first.id, second.id))
        }
        (None, _) => None,
        (Some(slots), _) => {
            let (peak, at) = peak(tenures.iter().map(|tenure| (tenure.granted, tenure.until)));
            (peak > slots).then(|| format!("{pod} had {peak} holders at {at:.3?}, and has {slots} slots"))
        }
    };
    by_pod.into_iter().filter_map(complaint).collect()
}

/// A lease stops counting when the database may have lost it, or its pod may have ended.
pub fn over_max_per_caller(record: &Record) -> Vec<String> {
    let mut spans = BTreeMap::<_, Vec<(At, At)>>::new();
    for tenure in record.tenures.iter().filter(|tenure| !ended_by_others(record, &tenure.pod)) {
        let Some(most) = tenure.max_per_caller else { continue };
        let losses =
            record.faults.iter().filter(|fault| fault.kind.loses_data() && tenure.asked <= fault.ended);
        let until = losses.map(|fault| fault.began).fold(tenure.until, At::min);
        spans.entry((tenure.holder, tenure.pool, most)).or_default().push((tenure.granted, until));
    }
    let complaint = |((holder, pool, most), spans): (_, Vec<(At, At)>)| {
        let (peak, at) = peak(spans.into_iter());
        (peak > most)
            .then(|| format!("{holder} had {peak} leases of pool {pool} at {at:.3?}, and may have {most}"))
    };
    spans.into_iter().filter_map(complaint).collect()
}

/// The most of these spans that lasted at once, and when.
fn peak(spans: impl Iterator<Item = (At, At)>) -> (usize, At) {
    let lasting = spans.filter(|(from, until)| from < until);
    // At the same instant, an end sorts before a start.
    let mut edges = Vec::from_iter(lasting.flat_map(|(from, until)| [(from, true), (until, false)]));
    edges.sort_unstable();
    let (mut holders, mut peak) = (0, (0, At::ZERO));
    for (at, starts) in edges {
        holders = if starts { holders + 1 } else { holders - 1 };
        peak = peak.max((holders, at));
    }
    peak
}

pub fn forgotten(record: &Record) -> Vec<String> {
    let complaint = |(tenure, at, sighting): (&Tenure, At, &Sighting)| {
        let what = match sighting {
            Sighting::NoLease => "had ended or was unknown".into(),
            Sighting::Lease { id, .. } if *id != tenure.id => format!("had lost its key to {id}"),
            Sighting::Lease { pod, .. } if *pod != tenure.pod => format!("had moved to {pod}"),
            _ => return None,
        };
        let excused = may_be_lost(record, tenure, at);
        (!excused).then(|| format!("{} on {} {what} at {at:.3?}", tenure.id, tenure.pod))
    };
    sightings(record).filter_map(complaint).collect()
}

pub fn missing_from_database(record: &Record) -> Vec<String> {
    let complaint = |tenure: &Tenure| {
        let what = match record.stored.get(&tenure.id) {
            None => "does not have it".into(),
            Some(entry) if entry.pod != tenure.pod => format!("has it on {}", entry.pod),
            Some(entry) if tenure.released && !entry.released => "does not have its release".into(),
            Some(_) => return None,
        };
        Some(format!("{} was acknowledged on {}, and Postgres {what}", tenure.id, tenure.pod))
    };
    record.tenures.iter().filter_map(complaint).collect()
}
