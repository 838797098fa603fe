//! When a pod is given up that was set aside because the database may have lost its lease.

use std::time::Duration;

use super::Planner;
use crate::{Fact, Pod, PodState, PoolSpec};

/// No pod that may be held is given up sooner.
const LEAST: Duration = Duration::from_secs(30);

impl Planner<'_> {
    /// `short_of`: how many places the pool needs for pods that it can grant.
    pub(super) fn give_up_set_aside(&mut self, spec: &PoolSpec, mut short_of: usize) {
        let state = self.state;
        // Until then, the rows lack the labels that the pods have got since.
        if !state.confirmed {
            return;
        }
        let mut pods = Vec::from_iter(state.pods.iter().filter(|pod| pod.is_set_aside(state.now)));
        pods.sort_by_key(|pod| pod.lease_label().is_some());
        // Their places will be free within `LEAST`, so no pod that probably has a holder goes for those.
        let mut unlabelled_left = 0;
        for pod in pods {
            let is_labelled = pod.lease_label().is_some();
            let kept = kept_for(pod, spec, short_of > if is_labelled { unlabelled_left } else { 0 });
            if kept.is_some_and(|span| self.reached(pod.set_aside_at.unwrap_or(pod.created_at) + span)) {
                self.plan.facts.push((pod.name.clone(), Fact::Unclaimed));
                short_of = short_of.saturating_sub(1);
            } else if !is_labelled {
                unlabelled_left += 1;
            }
        }
    }
}

/// `None`: for as long as a lease can last. Within one `ttl`, a holder has learnt that its lease is lost.
fn kept_for(pod: &Pod, spec: &PoolSpec, place_is_needed: bool) -> Option<Duration> {
    let ttl = spec.ttl.max(LEAST);
    match pod.lease_label() {
        // It was never made, or is no more.
        _ if pod.state == PodState::Requested => Some(Duration::ZERO),
        None => Some(if place_is_needed { LEAST } else { ttl }),
        Some(_) if !place_is_needed => None,
        Some(_) if pod.is_reused() => Some(ttl),
        Some(_) => Some(ttl.max(spec.drain_timeout)),
    }
}
