//! Which pods carry the lease label. A disruption budget selects it, so a drain waits for those and no others.

use std::time::Duration;

use crate::{Cause, CauseKind, Pod, Time, time_of_lease};

/// A shared pod's leases come and go too fast to follow, so it keeps its label for this long after the last.
const LINGER: Duration = Duration::from_secs(30);
/// The label also witnesses that the database had this lease, so a busy pod's moves on to a later one.
const RELABEL_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    /// A single-use pod's lease, with its caller's labels and annotations.
    Leased(String),
    /// A recent lease of a shared pod.
    InUse(String),
    Free,
}

/// What is to be written to the pod, if anything is.
pub fn due(pod: &Pod, now: Time) -> Option<Mark> {
    let label = pod.seen.as_ref().filter(|_| pod.is_live())?.lease_label.as_ref();
    if !pod.is_shared() {
        let lease = pod.holders.first()?;
        let again = pod.metadata_refusal.as_ref().is_some_and(may_pass);
        return (label != Some(lease) || again).then(|| Mark::Leased(lease.clone()));
    }
    let lately = pod.last_lease.as_ref().filter(|_| pod.used_at.is_some_and(|at| now.since(at) < LINGER));
    match (pod.holders.iter().chain(lately).max(), label) {
        (Some(lease), None) => Some(Mark::InUse(lease.clone())),
        (Some(lease), Some(label)) => {
            let [new, old] = [lease, label].map(|id| time_of_lease(id).unwrap_or_default());
            (new.since(old) > RELABEL_AFTER).then(|| Mark::InUse(lease.clone()))
        }
        (None, Some(_)) if !pod.is_set_aside(now) => Some(Mark::Free),
        (None, _) => None,
    }
}

/// Whether the same labels and annotations may be taken on another try.
pub fn may_pass(refusal: &Cause) -> bool {
    refusal.is(CauseKind::InternalError)
}
