//! What the holders of batches saw: promises 1 and 3.

use std::collections::{HashMap, HashSet};

use super::leases::may_be_lost;
use super::pods::ended_by_others;
use crate::record::{Batch, Record, Tenure};

/// The reply to a retry lacks the leases that have ended since the first try, so then Postgres must have had `min`.
pub fn wrong_size(record: &Record) -> Vec<String> {
    let mut stored = HashMap::<&str, usize>::new();
    for key in record.stored.values().filter_map(|lease| lease.batch_key.as_deref()) {
        *stored.entry(key).or_default() += 1;
    }
    let complaint = |Batch { key, count, min, leases, created, .. }: &Batch| {
        let given = HashSet::<&String>::from_iter(leases).len();
        let made = if *created { given } else { stored.get(key.as_str()).copied().unwrap_or(0) };
        let size = if leases.len() > *count { leases.len() } else { Some(made).filter(|made| made < min)? };
        Some(format!("batch {key} had {size} leases, with min {min} and count {count}"))
    };
    record.batches.iter().filter_map(complaint).collect()
}

/// While any of a batch's leases surely lasts, its key must bring all that do, and no lease of another batch.
pub fn changed_under_key(record: &Record) -> Vec<String> {
    let tenures =
        HashMap::<&String, &Tenure>::from_iter(record.tenures.iter().map(|tenure| (&tenure.id, tenure)));
    let mut found = Vec::new();
    for Batch { key, leases, repeats, .. } in &record.batches {
        for (at, returned) in repeats {
            let lasts = |tenure: &&Tenure| {
                *at < tenure.until
                    && !ended_by_others(record, &tenure.pod)
                    && !may_be_lost(record, tenure, *at)
            };
            let lasting =
                Vec::from_iter(leases.iter().filter_map(|id| tenures.get(id).copied()).filter(lasts));
            let stranger = returned.iter().find(|id| !leases.contains(id)).filter(|_| !lasting.is_empty());
            if let Some(id) = stranger {
                found.push(format!("the key {key} brought {id} at {at:.3?}, which is not of its batch"));
            } else if let Some(Tenure { id, .. }) =
                lasting.iter().find(|tenure| !returned.contains(&tenure.id))
            {
                found.push(format!("the key {key} did not bring {id} at {at:.3?}"));
            }
        }
    }
    found
}
