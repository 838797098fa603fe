//! A hook that fails. Its pool is full of ready pods, and serves nobody.

use super::obstacle::Obstacle;
use super::probes::undeclared;
use crate::{PoolSpec, PoolState, Time};

/// With the time of the latest failure. One failure may be the pod's own, so it takes two in a row.
pub fn failing_hook(state: &PoolState, spec: &PoolSpec) -> Option<(Obstacle, Time)> {
    let mut failures = state.past.hook_failures.iter().take_while(|pod| pod.revision == spec.revision);
    let (pod, _) = failures.next().zip(failures.next())?;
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
    Some((Obstacle::new("HookFailed", evidence, remedy), end.at))
}
