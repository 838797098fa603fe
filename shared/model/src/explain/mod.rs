//! Why a pool has no pod to give, in words for its conditions and its refusals.
//!
//! There are two kinds of obstacle. A *trouble* is a failure that Kubernetes or the evictor has found, and makes an
//! acquire fail as unhealthy. A *hindrance* is something that takes too long, or a hook that fails. It only explains:
//! no plan reads it, and it changes no error code.
//!
//! No message has an age in it, because every change of a message is a write to the API server.

mod holdups;
mod hooks;
mod obstacle;
mod probes;
mod remedies;
mod room;
mod troubles;

pub use self::holdups::pod_to_ask_about;
pub(crate) use self::hooks::{blocking_hook, failing_hook};
pub(crate) use self::obstacle::Obstacle;
pub(crate) use self::room::at_max;
pub(crate) use self::troubles::{cannot_start, failing_revision, trouble};
use crate::cause::pods;
use crate::{Cause, ConditionKind, PodState, PoolSpec, PoolState};

/// The age at which [`PoolState::view_is_fresh`] ends.
const STALE_VIEW: std::time::Duration = std::time::Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shortage {
    Invalid(String),
    Deleting,
    AtMax(String),
    Unhealthy(Cause),
    Starting(String),
}

pub fn shortage(state: &PoolState) -> Shortage {
    let spec = &match state.serving() {
        _ if state.pool.deleting => return Shortage::Deleting,
        None => return Shortage::Invalid(state.pool.invalid.clone().unwrap_or_default()),
        Some(spec) => spec,
    };
    let max = spec.max as usize;
    // A shared pod with a free slot is no reason to be short.
    let held = state.counted.held + state.count(|pod| pod.is_held(state.now) && !spec.offers(pod, state.now));
    let occupied = state.occupied();
    let at_max = || Shortage::AtMax(format!("it is at its cap of {}, with {held} leased", pods(max)));
    if held >= max {
        return at_max();
    }
    if let Some(obstacle) = trouble(state, spec) {
        return Shortage::Unhealthy(obstacle.cause);
    }
    let coming = occupied - held - state.offered(spec);
    let slots = spec.sharing.map_or(1, |sharing| sharing.slots as usize);
    if occupied >= max && (coming == 0 || coming * slots < state.waiting) {
        return at_max();
    }
    Shortage::Starting(delay(state, spec).map_or_else(|| progress(state, spec), |delay| delay.cause.message))
}

/// What keeps the pool from filling by this spec, though no pod has been found to fail.
pub(crate) fn hindrance(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    if state.pool.deleting {
        return None;
    }
    stale_view(state).or_else(|| delay(state, spec))
}

/// What keeps the pod that tries the newest revision from being ready, while an older revision serves.
pub(crate) fn delayed_trial(state: &PoolState) -> Option<Obstacle> {
    let (newest, fallback) = state.pool.spec.as_ref().zip(state.fallback.as_ref())?;
    let (new, old) = (&newest.revision, &fallback.spec.revision);
    let obstacle = holdups::late_starts(state, newest)?;
    Some(obstacle.after(&format!("revision {old} serves until a pod of {new} is ready")))
}

fn delay(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    holdups::late_starts(state, spec)
        .or_else(|| troubles::timed_out(state, spec))
        .or_else(|| holdups::late_resets(state, spec))
        .or_else(|| room::lingering(state, spec))
}

fn stale_view(state: &PoolState) -> Option<Obstacle> {
    // The watcher reports a new pool a moment before it says how recent its view is.
    let known_since = state.pool.status.condition(ConditionKind::Valid)?.since;
    (!state.view_is_fresh && state.now.since(known_since) >= STALE_VIEW).then(|| {
        Obstacle::new(
            "ViewStale",
            "there has been no word from Kubernetes for over 15s, so no new pod becomes ready, and grants stop \
             at the cache's --max-staleness",
            "No field of the pool is at fault: run `warmpod doctor`, and check the watcher, NATS and the API server",
        )
    })
}

/// How far a pool has come with which nothing is known to be wrong.
fn progress(state: &PoolState, spec: &PoolSpec) -> String {
    let starting = state.count(|pod| pod.is_starting() && pod.revision == spec.revision);
    let message = format!("{} starting{}", pods(starting), room::held_back(state, spec));
    let mut silent = state.pods.iter().filter(|pod| pod.is_starting());
    if let Some((pod, error)) = silent.find_map(|pod| Some((pod, pod.unanswered.as_ref()?))) {
        format!("{message}; {} does not answer yet: {error}", pod.name)
    } else if let Some(pod) = state.pods.iter().find(|pod| pod.awaits_kubelet()) {
        format!("{message}; {} runs, but the kubelet does not call it Ready yet", pod.name)
    } else if let resetting @ 1.. = state.count(|pod| pod.state == PodState::Resetting) {
        format!("{message}, and {resetting} being reset")
    } else if starting > 0 {
        message
    } else if state.occupied() >= spec.max as usize {
        "it is waiting for retired pods to stop before it starts new ones".into()
    } else if !state.confirmed {
        "no pod has been started yet, because the provisioner has yet to check the spec with the API server"
            .into()
    } else {
        "no pod has been started yet".into()
    }
}
