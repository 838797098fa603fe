//! The guard against mass eviction. When most of a pool is silent to us while Kubernetes calls it Ready,
//! the fault may be our own network.

use std::time::Duration;

use crate::{Pod, PodState, Time};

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
    pub fn permits_eviction(self, previous: Option<Time>, grace: Duration, now: Time) -> bool {
        !self.is_widespread() || previous.is_none_or(|previous| now.since(previous) >= grace)
    }
}
