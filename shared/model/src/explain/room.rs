//! What takes the places under a pool's `max`.

use std::time::{Duration, SystemTime};

use super::obstacle::Obstacle;
use crate::cause::pods;
use crate::plan::Unplaced;
use crate::{CauseKind, Pod, PodState, PoolSpec, PoolState};

/// A pod that exits on SIGTERM has stopped long before this.
const STOPPING: Duration = Duration::from_secs(10);

/// The pool would ask for more pods, if nothing held it back.
fn wants_more(state: &PoolState, spec: &PoolSpec) -> bool {
    let slots = spec.sharing.map_or(1, |sharing| sharing.slots as usize);
    let expected = state.offered(spec) + state.count(Pod::is_starting);
    expected < state.warm() || expected * slots < state.warm() + state.waiting
}

/// A clause to add if the pool would ask for more pods, were it not for those that wait for a node.
pub fn held_back(state: &PoolState, spec: &PoolSpec) -> String {
    let unplaced = Unplaced::of(state);
    if unplaced.room() == 0 && wants_more(state, spec) && state.occupied() < spec.max as usize {
        format!(", and no more are made while {} wait for a node", unplaced.count)
    } else {
        String::new()
    }
}

/// `evidence` has the cap and the leases. This adds the other pods that take places.
pub fn at_max(state: &PoolState, mut evidence: String) -> Obstacle {
    let now = state.now;
    for (count, what) in [
        (state.count(|pod| pod.is_set_aside(now)), "of those set aside since the database went back in time"),
        (state.count(Pod::is_starting), "starting"),
        (state.count(|pod| pod.state == PodState::Resetting), "being reset"),
        (state.count(|pod| !pod.is_live() && pod.holds_capacity(now)), "terminating"),
    ] {
        if count > 0 {
            evidence += &format!(", {count} {what}");
        }
    }
    let remedy = format!("See who holds them with `warmpod leases {}`, or raise spec.max", state.pool.name);
    Obstacle { cause: crate::Cause::of(CauseKind::AtMax, evidence), remedy }
}

/// Retired pods that are slow to stop, while the pool needs their places.
pub fn lingering(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    let max = spec.max as usize;
    let stopping = || state.pods.iter().filter(|pod| !pod.is_live() && pod.holds_capacity(state.now));
    let (end, pod) = stopping()
        .filter_map(|pod| Some((pod.end.as_ref()?, pod)))
        .min_by_key(|(end, pod)| (end.at, &pod.name))?;
    let (count, occupied) = (stopping().count(), state.occupied());
    let are_in_the_way = occupied >= max && occupied - count < max && wants_more(state, spec);
    if !are_in_the_way || state.now.since(end.at) < STOPPING {
        return None;
    }
    let until = pod.seen.as_ref().and_then(|seen| seen.deleting);
    let until = until.map(|end| humantime::format_rfc3339_seconds(SystemTime::from(end)));
    let (what, remedy) = match until {
        None => (
            "has not been deleted".into(),
            "Check that the evictor runs, and whether its log says that the API server refuses the delete; \
             meanwhile, raise spec.max",
        ),
        Some(until) if pod.node_health.is_some_and(|node| !node.ready) => (
            format!(
                "is on node {}, which was not Ready, and counts until {until}",
                pod.node().unwrap_or("?")
            ),
            "Bring the node back or remove it, or raise spec.max",
        ),
        Some(until) => (
            format!("was deleted and has not stopped, and counts until its grace period ends at {until}"),
            "Have the server exit on SIGTERM, raise spec.max, or lower \
             spec.template.spec.terminationGracePeriodSeconds",
        ),
    };
    let evidence = format!(
        "it is waiting for retired pods to stop: its cap is {}, with {count} terminating; {} {what}",
        pods(max),
        pod.name,
    );
    Some(Obstacle::new("PodsTerminating", evidence, remedy))
}
