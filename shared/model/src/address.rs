//! Whether an address that answered is still its pod's, for a pod that does not name itself in its replies.
//! A pod that is never dialled gives no reply at all, so for it the same look-up also says whether it is still Ready.

use std::time::Duration;

use crate::{Observation, Pod};

/// A quiet cluster's view is never this old, since its watches end sooner.
const FRESH_VIEW: Duration = Duration::from_secs(5);

/// What the API server said of the pod.
#[derive(Debug)]
pub enum LookUp {
    Found(Box<Observation>),
    NotFound,
    NoAnswer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Grant,
    /// Whatever answered, it was not this pod as it is on record.
    PassOver,
    /// Nobody can tell who would get the payload.
    Withhold,
    /// Nothing was dialled, and Kubernetes has given no recent word either.
    Unverified,
}

/// A payload cannot be taken back, so it is worth a call however fresh the view is.
pub fn needs_look_up(view_age: Duration, has_payload: bool) -> bool {
    has_payload || view_age > FRESH_VIEW
}

pub fn judge(pod: &Pod, found: &LookUp, view_age: Duration, has_payload: bool) -> Verdict {
    let is_there = |live: &Observation| pod.is(live) && live.ip == pod.ip() && live.end().is_none();
    let is_vouched_for = |live: &Observation| pod.probe.dials() || live.objection(pod.node_health).is_none();
    match found {
        LookUp::Found(live) if is_there(live) && is_vouched_for(live) => Verdict::Grant,
        LookUp::Found(_) | LookUp::NotFound => Verdict::PassOver,
        LookUp::NoAnswer if !pod.probe.dials() && view_age > FRESH_VIEW => Verdict::Unverified,
        LookUp::NoAnswer if has_payload && view_age > FRESH_VIEW => Verdict::Withhold,
        LookUp::NoAnswer => Verdict::Grant,
    }
}
