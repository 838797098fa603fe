//! Which pods carry the lease label. A disruption budget selects it, so a drain waits for those and no others.

use std::time::Duration;

use crate::{Cause, CauseKind, Pod, Time, time_of_lease};

/// A reused pod's leases come and go too fast to follow, so it keeps its label for this long after the last.
const LINGER: Duration = Duration::from_secs(30);
/// The label also witnesses that the database had this lease, so a busy pod's moves on to a later one.
const RELABEL_AFTER: Duration = Duration::from_secs(60);
/// A recycled pod's label, which outlasts its lease. With that lease's ID there, whatever selects the lease would find
/// the next holder's pod.
pub const IN_USE: &str = "in-use";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The pod's only lease, with its caller's labels and annotations.
    Leased(String),
    /// A recent lease of a shared pod, or [`IN_USE`].
    InUse(String),
    /// [`IN_USE`] in place of this lease, which has ended, and of its labels and annotations.
    Released(String),
    Free,
}

/// What is to be written to the pod, if anything is.
pub fn due(pod: &Pod, now: Time) -> Option<Mark> {
    let label = pod.seen.as_ref().filter(|_| pod.is_live())?.lease_label.as_ref();
    // One that was set aside may have passed to a later holder than the one on record.
    if pod.is_recycled() && (!pod.lease_has_metadata || pod.set_aside_at.is_some()) {
        return due_on_recycled(pod, label.is_some(), now);
    }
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

/// While it has no lease with labels or annotations. A lease that is over before a plan has seen it costs no write.
fn due_on_recycled(pod: &Pod, is_labelled: bool, now: Time) -> Option<Mark> {
    let awaits_unlabelling = pod.recycling.as_ref().is_some_and(|recycling| recycling.awaits_unlabelling);
    if let Some(lease) = pod.resetting_after().filter(|_| awaits_unlabelling) {
        return Some(Mark::Released(lease.into()));
    }
    if is_labelled {
        let is_idle = !pod.is_held(now) && pod.freed_at().is_none_or(|at| now.since(at) >= LINGER);
        return is_idle.then_some(Mark::Free);
    }
    (!pod.holders.is_empty()).then(|| Mark::InUse(IN_USE.into()))
}

/// Whether the pod has the label that its holder's lease gives it, and with it that lease's own.
pub fn is_shown(pod: &Pod, lease: &str) -> bool {
    pod.lease_label().is_some_and(|label| label == lease || (pod.is_recycled() && !pod.lease_has_metadata))
}

/// Whether the same labels and annotations may be taken on another try.
pub fn may_pass(refusal: &Cause) -> bool {
    refusal.is(CauseKind::InternalError)
}
