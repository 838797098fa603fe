//! The guard against mass eviction. When most of a pool is silent to us while Kubernetes calls it Ready,
//! the fault may be our own network.

use crate::{Pod, PodState, PoolSpec, Time};

#[derive(Clone, Copy, Debug)]
pub struct Silence {
    /// Suspects that Kubernetes calls Ready.
    pub disputed: usize,
    /// Ready and suspect pods.
    pub running: usize,
}

impl Silence {
    pub fn among(pods: &[Pod]) -> Silence {
        Silence {
            disputed: pods.iter().filter(|pod| pod.is_silent_to_us_only()).count(),
            running: pods
                .iter()
                .filter(|pod| matches!(pod.state, PodState::Ready | PodState::Suspect))
                .count(),
        }
    }

    pub fn is_widespread(self) -> bool {
        self.disputed * 2 > self.running
    }

    /// Whether one more disputed pod may be retired, the last such having gone at `previous`.
    pub fn permits_eviction(self, previous: Option<Time>, spec: &PoolSpec, now: Time) -> bool {
        // With probes rarer than the grace, the first pods are condemned before most have been asked.
        let limited = self.is_widespread() || spec.probe.period > spec.suspect_grace;
        !limited || previous.is_none_or(|previous| now.since(previous) >= spec.suspect_grace)
    }
}
