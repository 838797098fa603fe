//! Failures that the API server, a kubelet, the scheduler or the evictor has reported.

use super::obstacle::Obstacle;
use super::remedies;
use super::room::held_back;
use crate::cause::pods;
use crate::{Cause, Ending, Pod, PodState, PoolSpec, PoolState, backoff};

/// What is wrong with the pool's pods, if anything is.
pub fn trouble(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    cannot_start(state, spec).or_else(|| silent(state))
}

/// What is wrong with the newest revision, if it has never worked and another has.
pub fn failing_revision(state: &PoolState) -> Option<Obstacle> {
    let (newest, fallback) = state.pool.spec.as_ref().zip(state.fallback.as_ref())?;
    let obstacle = cannot_start(state, newest).or_else(|| {
        let trial = fallback.failed_trial.as_ref()?;
        Some(Obstacle { cause: trial.end.as_ref()?.cause.clone(), remedy: remedies::for_pod(trial) })
    })?;
    let meanwhile = match newest.strict {
        true => "the pool is Strict, so no older one serves".into(),
        false => format!("revision {} serves meanwhile", fallback.spec.revision),
    };
    Some(obstacle.after(&format!("revision {} fails, and {meanwhile}", newest.revision)))
}

pub fn cannot_start(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    let is_newest = state.pool.spec.as_ref().is_some_and(|newest| newest.revision == spec.revision);
    let refused = |cause: &Cause| {
        let evidence = format!("the API server refuses the template: {cause}");
        Obstacle::new("CreateRefused", evidence, remedies::for_refusal(cause))
    };
    failing(state, spec)
        .or_else(|| stalled(state, spec))
        .or_else(|| state.refusal.as_ref().filter(|_| is_newest).map(refused))
}

fn failing(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    let latest = backoff::streak(state, spec)?.latest;
    let end = latest.end.as_ref()?;
    let (reason, what) = match end.how {
        Ending::Refused => ("CreateRefused", "the API server refused it".into()),
        Ending::Rejected => ("PodsRejected", format!("node {} rejected it", latest.node().unwrap_or("?"))),
        Ending::Fault | Ending::Routine => ("PodsFailing", "it did not start".into()),
    };
    let evidence = format!("new pods keep failing; as for the latest, {what}: {}", end.cause);
    Some(Obstacle::new(reason, evidence, remedies::for_pod(latest)))
}

/// One failure is no streak. But if it took a whole `startTimeout`, the pool has not recovered just because the next
/// pod is new.
pub fn timed_out(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    let has_timed_out = |pod: &&Pod| {
        let lasted = pod.failed_at().zip(pod.scheduled_at).map(|(end, began)| end.since(began));
        pod.revision == spec.revision
            && pod.failed_at() > state.proof_of(spec)
            && lasted.is_some_and(|span| span >= spec.start_timeout)
    };
    let pod = state.failures.iter().find(has_timed_out).filter(|_| state.count(Pod::is_starting) > 0)?;
    let evidence = format!("{} did not start, and another pod is being tried: {}", pod.name, pod.cause()?);
    Some(Obstacle::new("PodsFailing", evidence, remedies::for_pod(pod)))
}

fn stalled(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    let stalled: Vec<(&Pod, &Cause)> = (state.pods.iter())
        .filter(|pod| pod.is_starting() && pod.revision == spec.revision)
        .filter_map(|pod| Some((pod, pod.seen.as_ref()?.problem.as_ref()?)))
        .collect();
    let (pod, problem) = stalled.iter().min_by_key(|(pod, _)| (pod.created_at, &pod.name))?;
    // The kubelet's word on a back-off does not say how the container ended.
    let exit = pod.seen.as_ref()?.last_exit.as_ref().filter(|_| problem.reason == "CrashLoopBackOff");
    let exit = exit.map(|exit| format!(" ({exit})")).unwrap_or_default();
    let (count, held_back) = (pods(stalled.len()), held_back(state, spec));
    let evidence = format!("{count} cannot start{held_back}; {}{exit}: {}", pod.name, problem.message);
    Some(Obstacle::new(&problem.reason, evidence, remedies::for_problem(pod, problem)))
}

fn silent(state: &PoolState) -> Option<Obstacle> {
    let suspects =
        || state.pods.iter().filter(|pod| pod.state == PodState::Suspect && !pod.is_held(state.now));
    let pod = suspects().min_by_key(|pod| &pod.name)?;
    let evidence = format!("{} out of use; {}: {}", pods(suspects().count()), pod.name, pod.cause()?);
    Some(Obstacle::new("PodsSilent", evidence, remedies::for_pod(pod)))
}
