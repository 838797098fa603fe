//! What became of the SandboxClaims: promises 2 and 3.

use std::collections::{BTreeMap, BTreeSet};

use super::pods::ended_by_others;
use crate::record::{Claim, Look, Record, Standing};

/// Whether, by this look, a fault may have taken the claim's pod from it. A lease lasts only as long as Postgres's
/// commits do, so the loss of the database counts.
fn is_bereft(record: &Record, claim: &Claim, look: &Look) -> bool {
    let mut losses = record.faults.iter().filter(|fault| fault.kind.loses_data());
    ended_by_others(record, &look.sandbox)
        || losses.any(|fault| fault.began <= look.at && claim.created <= fault.ended)
}

/// Its user waited for it to be Ready, through the faults and beyond. No fault excuses this, since a lost pod is replaced.
pub fn not_ready(record: &Record) -> Vec<String> {
    let complaint = |claim: &Claim| {
        let last = claim.looks.last().filter(|last| last.standing != Standing::Ready)?;
        Some(format!("{} was not Ready in the end, at {:.3?}: {}", claim.name, last.at, last.why))
    };
    record.claims.iter().filter(|claim| claim.awaited).filter_map(complaint).collect()
}

/// From the moment that it is Ready, a claim has one Sandbox and one pod.
pub fn lost_pods(record: &Record) -> Vec<String> {
    let complaint = |claim: &Claim| {
        let ready_from = claim.looks.iter().position(|look| look.standing == Standing::Ready)?;
        let first = &claim.looks[ready_from];
        claim.looks[ready_from..].iter().find_map(|look| {
            let what = match &look.pod_uid {
                _ if look.sandbox != first.sandbox => format!("named {:?} instead", look.sandbox),
                _ if is_bereft(record, claim, look) => return None,
                _ if !look.has_sandbox => "had no such Sandbox".into(),
                None => "had no such pod".into(),
                uid if *uid != first.pod_uid => "had another pod of that name".into(),
                Some(_) => return None,
            };
            Some(format!("{} was Ready with {}, and at {:.3?} {what}", claim.name, first.sandbox, look.at))
        })
    };
    record.claims.iter().filter_map(complaint).collect()
}

/// No fault excuses this, and a pod never passes from one claim to a later one.
pub fn shared_pods(record: &Record) -> Vec<String> {
    let mut by_pod = BTreeMap::<&str, BTreeSet<&str>>::new();
    for claim in &record.claims {
        for look in claim.looks.iter().filter(|look| !look.sandbox.is_empty()) {
            by_pod.entry(&look.sandbox).or_default().insert(&claim.name);
        }
    }
    let shared = by_pod.into_iter().filter(|(_, claims)| claims.len() > 1);
    shared.map(|(pod, claims)| format!("{pod} served the claims {claims:?}")).collect()
}
