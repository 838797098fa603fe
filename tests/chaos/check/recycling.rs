//! What passed from one lease of a recycled pod to the next: promise 8. No fault excuses any of it.

use std::collections::{BTreeMap, HashSet};

use super::leases::sightings;
use crate::record::{At, Parting, Record, ResetDrill, Sighting, Tenure, Turn};
use crate::schedule::Mishap;

/// Where each lease leaves its mark.
const PLACES: [&str; 3] = ["file", "process", "variable"];

pub fn left_behind(record: &Record) -> Vec<String> {
    let mut found = Vec::new();
    for Tenure { id, pod, mark, sightings, .. } in record.recycled_leases() {
        let is_foreign = |other: &String| Some(other) != mark.as_ref();
        let complaint = |(_, sighting): &(At, Sighting)| match sighting {
            Sighting::Marks(marks) => marks
                .iter()
                .find(|(_, mark)| is_foreign(mark))
                .map(|(place, mark)| format!("the {place} {mark}")),
            Sighting::Labels(marks) => marks
                .iter()
                .find(|mark| is_foreign(mark))
                .map(|mark| format!("the label or annotation {mark}")),
            Sighting::EarlierToken { admitted: true } => Some("an earlier token admitted".into()),
            _ => None,
        };
        found
            .extend(sightings.iter().filter_map(complaint).map(|what| format!("{id} on {pod} found {what}")));
    }
    found
}

/// Either the search is blind, or a reset has struck a live lease.
pub fn own_marks_missing(record: &Record) -> Vec<String> {
    let complaint = |(tenure, at, sighting): (&Tenure, At, &Sighting)| {
        let (Sighting::Marks(marks), Some(own)) = (sighting, &tenure.mark) else { return None };
        let place = PLACES.iter().find(|place| !marks.contains(&(place.to_string(), own.clone())))?;
        Some(format!("{} on {} did not find its own {place} at {at:.3?}", tenure.id, tenure.pod))
    };
    sightings(record).filter_map(complaint).collect()
}

/// A grant follows a reset, and a reset follows the release of the lease that it names.
pub fn out_of_turn(record: &Record) -> Vec<String> {
    let complaint = |(last, Turn { pod, kind, lease }): (&Turn, &Turn)| {
        let is_in_turn = match kind.as_str() {
            "Leased" => last.kind == "Recycled",
            "Recycled" => last.kind == "Released" && last.lease == *lease,
            _ => true,
        };
        (last.pod == *pod && !is_in_turn)
            .then(|| format!("{pod} has {kind} of {lease} next after {} of {}", last.kind, last.lease))
    };
    let pairs = record.histories.iter().flat_map(|history| history.iter().zip(history.iter().skip(1)));
    pairs.filter_map(complaint).collect()
}

/// By the holders' own word, which no loss of the database changes.
pub fn reused_without_reset(record: &Record) -> Vec<String> {
    let resets = record.histories.iter().flatten().filter(|turn| turn.kind == "Recycled");
    let reset_after = HashSet::<&String>::from_iter(resets.map(|turn| &turn.lease));
    let mut last_grants = BTreeMap::new();
    for Tenure { pod, granted, .. } in record.recycled_leases() {
        let last = last_grants.entry(pod).or_insert(granted);
        *last = granted.max(*last);
    }
    let complaint = |Tenure { id, pod, granted, parting, .. }: &Tenure| {
        if !reset_after.contains(id) {
            return (granted < last_grants[pod])
                .then(|| format!("{pod} was granted again with no reset after {id}"));
        }
        (*parting != Parting::Release)
            .then(|| format!("{pod} was recycled after {id}, whose holder sent {parting:?}"))
    };
    record.recycled_leases().filter_map(complaint).collect()
}

pub fn freed_by_a_mishap(record: &Record) -> Vec<String> {
    let complaint = |ResetDrill { step, mishap, pod, freed_early, granted_again }: &ResetDrill| {
        let what = match (freed_early, granted_again, mishap) {
            (true, ..) => "was free before its reset was over",
            (_, true, Mishap::KillAgent) => "was granted again",
            _ => return None,
        };
        Some(format!("{pod} {what}, after {mishap:?} at {step:?}"))
    };
    record.reset_drills.iter().filter_map(complaint).collect()
}

pub fn stuck(record: &Record) -> Vec<String> {
    record.resetting.iter().map(|pod| format!("{pod} is still being reset")).collect()
}
