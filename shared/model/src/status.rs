//! Works out a pool's status from its state.

use crate::cause::pods;
use crate::explain::{self, Obstacle, Shortage};
use crate::guard::Silence;
use crate::{
    Cause, CauseKind, Condition, ConditionKind, Pod, PodState, PoolSpec, PoolState, PoolStatus, show_duration,
};

pub fn status(state: &PoolState) -> PoolStatus {
    let (spec, now) = (state.pool.spec.as_ref(), state.now);
    let count = |test: &dyn Fn(&Pod) -> bool| state.count(test) as u32;
    let is_old = |revision: &str| spec.is_some_and(|spec| spec.revision != revision);
    let mut status = PoolStatus {
        generation: state.pool.generation,
        warm_target: state.warm() as u32,
        ready: spec.map_or(0, |spec| state.offered(spec)) as u32,
        starting: count(&Pod::is_starting),
        resetting: count(&|pod| pod.state == PodState::Resetting),
        suspect: count(&|pod| pod.state == PodState::Suspect),
        leased: count(&|pod| pod.is_held(now)) + state.counted.held as u32,
        terminating: count(&|pod| !pod.is_live() && pod.holds_capacity(now)),
        outdated: count(&|pod| {
            pod.is_live()
                && (pod.is_shared() || !pod.used || pod.state == PodState::Resetting)
                && is_old(&pod.revision)
        }) + state.counted.count_free(|group| is_old(&group.revision)) as u32,
        waiting: state.waiting as u32,
        resources: state.counted.requests.clone(),
        conditions: Vec::new(),
    };
    for seen in state.pods.iter().filter(|pod| pod.holds_capacity(now)).filter_map(|pod| pod.seen.as_ref()) {
        status.resources.add(&seen.requests);
    }
    let conditions = [
        (ConditionKind::Ready, ready(state, &status)),
        (ConditionKind::Valid, valid(state)),
        (ConditionKind::Degraded, degraded(state)),
        (ConditionKind::UpToDate, up_to_date(state, &status)),
        (ConditionKind::EvictionLimited, eviction_limited(state)),
    ];
    let auto_warm = state
        .target
        .as_ref()
        .map(|target| (ConditionKind::AutoWarm, (!target.is_limited, target.cause.clone())));
    for (kind, (holds, cause)) in conditions.into_iter().chain(auto_warm) {
        let before = state.pool.status.condition(kind).filter(|old| old.holds == holds);
        status.conditions.push(Condition {
            kind: kind.as_str().into(),
            holds,
            cause,
            since: before.map_or(now, |old| old.since),
        });
    }
    status
}

/// It goes by the spec's `warm` even in a pool that sizes itself, or it would flap with the target.
fn ready(state: &PoolState, status: &PoolStatus) -> (bool, Cause) {
    let (pool, serving) = (&state.pool, state.serving());
    let hook = || explain::blocking_hook(state, serving.as_ref()?);
    if !pool.deleting
        && status.waiting <= status.ready
        && pool.spec.as_ref().is_some_and(|spec| status.ready >= spec.warm)
    {
        return match hook() {
            Some(obstacle) => (false, obstacle.in_full()),
            None => (true, Cause::of(CauseKind::Warm, "the pool has the free pods that it should")),
        };
    }
    let obstacle =
        || serving.as_ref().and_then(|spec| obstacle(state, spec)).or_else(hook).map(|it| it.in_full());
    let cause = match explain::shortage(state) {
        Shortage::Invalid(problem) => Cause::new("InvalidSpec", problem),
        Shortage::Deleting => {
            Cause::new("Deleting", format!("waiting for {} under a lease", pods(status.leased as usize)))
        }
        Shortage::AtMax(message) => explain::at_max(state, message).in_full(),
        Shortage::Unhealthy(cause) => obstacle().unwrap_or(cause),
        Shortage::Starting(message) => obstacle().unwrap_or_else(|| Cause::of(CauseKind::Filling, message)),
    };
    (false, cause)
}

fn obstacle(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    explain::trouble(state, spec).or_else(|| explain::hindrance(state, spec))
}

fn valid(state: &PoolState) -> (bool, Cause) {
    match (&state.pool.invalid, &state.pool.spec) {
        (None, _) => (true, Cause::new("Accepted", "")),
        (Some(problem), None) => (false, Cause::new("InvalidSpec", problem)),
        (Some(problem), Some(_)) => {
            (false, Cause::new("InvalidSpec", format!("{problem}; the last valid spec stays in force")))
        }
    }
}

fn degraded(state: &PoolState) -> (bool, Cause) {
    let serving = || state.serving().and_then(|spec| obstacle(state, &spec));
    // The hook comes last, since its record stands until a grant, which any of the others may be preventing.
    let hook = || explain::failing_hook(state, &state.serving()?);
    match explain::failing_revision(state)
        .or_else(serving)
        .or_else(|| explain::delayed_trial(state))
        .or_else(hook)
    {
        Some(obstacle) => (true, obstacle.in_full()),
        None => (false, Cause::new("Healthy", "")),
    }
}

fn up_to_date(state: &PoolState, status: &PoolStatus) -> (bool, Cause) {
    if let Some(Obstacle { cause, remedy }) = explain::failing_revision(state) {
        let cause = Cause::of(CauseKind::RevisionFailing, cause.to_string());
        return (false, Obstacle { cause, remedy }.in_full());
    }
    let untried = state.pool.spec.as_ref().filter(|spec| !spec.strict).zip(state.fallback.as_ref());
    if let Some((newest, fallback)) = untried {
        let trial = state.pods.iter().find(|pod| pod.is_starting() && pod.revision == newest.revision);
        let why = trial.and_then(Pod::cause).map(|cause| format!(" ({cause})")).unwrap_or_default();
        let (new, old) = (&newest.revision, &fallback.spec.revision);
        return (
            false,
            Cause::new("RollingOut", format!("revision {old} serves until a pod of {new} is ready{why}")),
        );
    }
    match status.outdated {
        0 => (true, Cause::new("Current", "")),
        count => (false, Cause::new("RollingOut", format!("{} of an older revision", pods(count as usize)))),
    }
}

fn eviction_limited(state: &PoolState) -> (bool, Cause) {
    let silence = Silence::of(state);
    match state.pool.spec.as_ref().filter(|_| silence.is_widespread() && silence.disputed > 1) {
        Some(spec) => {
            let message = format!(
                "{} of {} do not answer while Kubernetes calls them Ready; the fault may be the network between \
                 warmpod and its pods, so at most one is retired every {}",
                silence.disputed,
                pods(silence.running),
                show_duration(spec.suspect_grace),
            );
            (true, Cause::new("MostPodsSilent", message))
        }
        None => (false, Cause::new("NotNeeded", "")),
    }
}
