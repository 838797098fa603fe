//! The guard against mass eviction. When most of a pool is silent to us while Kubernetes calls it Ready,
//! the fault may be our own network.

use std::time::Duration;

use crate::transition::VERDICT_SHELF_LIFE;
use crate::{Pod, PodState, PoolSpec, PoolState, Time};

/// For how long a pod that answers again still counts as silent when another is to be retired. When the network comes
/// back, the probes that it swallowed fail after the first pods have answered, and would find the guard off.
pub fn recovery_period(spec: &PoolSpec) -> Duration {
    spec.probe.timeout + VERDICT_SHELF_LIFE
}

#[derive(Clone, Copy, Debug)]
pub struct Silence {
    /// Suspects that Kubernetes calls Ready. Before an eviction, also the pods within their [`recovery_period`].
    pub disputed: usize,
    /// Ready and suspect pods.
    pub running: usize,
}

impl Silence {
    pub fn of(state: &PoolState) -> Silence {
        Silence {
            disputed: state.count(Pod::is_silent_to_us_only),
            running: state.counted.pods()
                + state.count(|pod| matches!(pod.state, PodState::Ready | PodState::Suspect)),
        }
    }

    pub fn is_widespread(self) -> bool {
        self.disputed * 2 > self.running
    }

    /// Whether disputed pods go one at a time.
    pub fn limits_evictions(self, spec: &PoolSpec) -> bool {
        // With probes rarer than the grace, the first pods are condemned before most have been asked.
        self.is_widespread() || spec.probe.period > spec.suspect_grace
    }

    /// Whether one more disputed pod may be retired, the last such having gone at `previous`.
    pub fn permits_eviction(self, previous: Option<Time>, spec: &PoolSpec, now: Time) -> bool {
        !self.limits_evictions(spec)
            || previous.is_none_or(|previous| now.since(previous) >= spec.suspect_grace)
    }
}
