//! A hook that fails. Its pool is full of ready pods, and serves nobody.

use super::obstacle::Obstacle;
use super::probes::undeclared;
use crate::{Past, PoolSpec, PoolState, backoff};

/// A failing hook that makes the pool not Ready. Only an acquire can show that the hook works again, and none may come
/// while the pool is not Ready, so this lapses. A pod that refuses a payload may well take the next caller's.
pub fn blocking_hook(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    let end = state.past.hook_failures.first()?.end.as_ref()?;
    let blames_payload = [": status 400 ", ": status 422 "].iter().any(|it| end.cause.message.contains(it));
    failing_hook(state, spec).filter(|_| !blames_payload && state.now.since(end.at) < backoff::MEMORY)
}

pub fn failing_hook(state: &PoolState, spec: &PoolSpec) -> Option<Obstacle> {
    let failures = &state.past.hook_failures;
    let count = failures.iter().take_while(|pod| pod.revision == spec.revision).count();
    let pod = failures.first().filter(|_| count >= Past::HOOK_FAILURES && !state.pool.deleting)?;
    let (end, hook) = pod.end.as_ref().zip(pod.hook.as_ref())?;
    let ports = undeclared(pod, "hook", hook.port).unwrap_or_default();
    let evidence = format!(
        "the hook has failed for the latest leases, and none has been granted since; {}: {}{ports}",
        pod.name, end.cause.message,
    );
    let remedy = match pod.agent {
        true => {
            "The agent takes this hook: check that no NetworkPolicy keeps warmpod's cache from port 49983, and that \
             the agent is not starved by the first container's resources.limits in spec.template"
        }
        false => {
            "Check that the server accepts the callers' payloads (their errors quote its reply) and that a \
             NetworkPolicy admits warmpod's cache; or change spec.onLease.port, spec.onLease.path or \
             spec.onLease.timeoutSeconds"
        }
    };
    Some(Obstacle::new("HookFailed", evidence, remedy))
}
