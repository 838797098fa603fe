//! Why a pool has no pod to give, in words for its conditions and its refusals.

use crate::cause::pods;
use crate::plan::Unplaced;
use crate::{Cause, Ending, Pod, PodState, PoolSpec, PoolState, backoff};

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
    if let Some(cause) = trouble(state, spec) {
        return Shortage::Unhealthy(cause);
    }
    let coming = occupied - held - state.offered(spec);
    let slots = spec.sharing.map_or(1, |sharing| sharing.slots as usize);
    if occupied >= max && (coming == 0 || coming * slots < state.waiting) {
        return at_max();
    }
    let starting = state.count(|pod| pod.is_starting() && pod.revision == spec.revision);
    let mut message = format!("{} starting{}", pods(starting), held_back(state, spec));
    if let Some(pod) = state.pods.iter().find(|pod| pod.is_starting() && pod.unanswered.is_some()) {
        message +=
            &format!("; {} does not answer yet: {}", pod.name, pod.unanswered.as_deref().unwrap_or_default());
    } else if let Some(pod) = state.pods.iter().find(|pod| pod.awaits_kubelet()) {
        message += &format!("; {} runs, but the kubelet does not call it Ready yet", pod.name);
    } else if let resetting @ 1.. = state.count(|pod| pod.state == PodState::Resetting) {
        message += &format!(", and {resetting} being reset");
    } else if starting == 0 && occupied >= max {
        message = "it is waiting for retired pods to stop before it starts new ones".into();
    } else if starting == 0 {
        message = "no pod has been started yet".into();
    }
    Shortage::Starting(message)
}

/// What is wrong with the pool's pods, if anything is.
pub fn trouble(state: &PoolState, spec: &PoolSpec) -> Option<Cause> {
    cannot_start(state, spec).or_else(|| silent(state))
}

/// What is wrong with the newest revision, if it has never worked and another has.
pub fn failing_revision(state: &PoolState) -> Option<Cause> {
    let (newest, fallback) = state.pool.spec.as_ref().zip(state.fallback.as_ref())?;
    let cause = cannot_start(state, newest)
        .or_else(|| Some(fallback.failed_trial.as_ref()?.end.as_ref()?.cause.clone()))?;
    let meanwhile = match newest.strict {
        true => "the pool is Strict, so no older one serves".into(),
        false => format!("revision {} serves meanwhile", fallback.spec.revision),
    };
    Some(Cause::new(
        &cause.reason,
        format!("revision {} fails, and {meanwhile}: {}", newest.revision, cause.message),
    ))
}

pub(crate) fn cannot_start(state: &PoolState, spec: &PoolSpec) -> Option<Cause> {
    let is_newest = state.pool.spec.as_ref().is_some_and(|newest| newest.revision == spec.revision);
    let refused =
        |cause| Cause::new("CreateRefused", format!("the API server refuses the template: {cause}"));
    failing(state, spec)
        .or_else(|| stalled(state, spec))
        .or_else(|| state.refusal.as_ref().filter(|_| is_newest).map(refused))
}

fn failing(state: &PoolState, spec: &PoolSpec) -> Option<Cause> {
    let streak = backoff::streak(state, spec)?;
    let end = streak.latest.end.as_ref()?;
    let (reason, what) = match end.how {
        Ending::Refused => ("CreateRefused", "the API server refused it".into()),
        Ending::Rejected => {
            ("PodsRejected", format!("node {} rejected it", streak.latest.node().unwrap_or("?")))
        }
        Ending::Fault | Ending::Routine => ("PodsFailing", "it did not start".into()),
    };
    Some(Cause::new(reason, format!("new pods keep failing; as for the latest, {what}: {}", end.cause)))
}

fn stalled(state: &PoolState, spec: &PoolSpec) -> Option<Cause> {
    let stalled: Vec<(&Pod, &Cause)> = (state.pods.iter())
        .filter(|pod| pod.is_starting() && pod.revision == spec.revision)
        .filter_map(|pod| Some((pod, pod.seen.as_ref()?.problem.as_ref()?)))
        .collect();
    let (pod, problem) = stalled.iter().min_by_key(|(pod, _)| (pod.created_at, &pod.name))?;
    let message = format!(
        "{} cannot start{}; {}: {}",
        pods(stalled.len()),
        held_back(state, spec),
        pod.name,
        problem.message
    );
    Some(Cause::new(&problem.reason, message))
}

/// A clause to add if the pool would ask for more pods, were it not for those that wait for a node.
fn held_back(state: &PoolState, spec: &PoolSpec) -> String {
    let unplaced = Unplaced::of(state);
    let slots = spec.sharing.map_or(1, |sharing| sharing.slots as usize);
    let expected = state.offered(spec) + state.count(Pod::is_starting);
    let is_short = expected < state.warm() || expected * slots < state.warm() + state.waiting;
    if unplaced.room() == 0 && is_short && state.occupied() < spec.max as usize {
        format!(", and no more are made while {} wait for a node", unplaced.count)
    } else {
        String::new()
    }
}

fn silent(state: &PoolState) -> Option<Cause> {
    let suspects =
        || state.pods.iter().filter(|pod| pod.state == PodState::Suspect && !pod.is_held(state.now));
    let pod = suspects().min_by_key(|pod| &pod.name)?;
    Some(Cause::new(
        "PodsSilent",
        format!("{} out of use; {}: {}", pods(suspects().count()), pod.name, pod.cause()?),
    ))
}
