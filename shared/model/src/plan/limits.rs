//! How many pods a pool may ask Kubernetes for at once.

use crate::{PodState, PoolState};

/// At most this many creates are outstanding, so that a quota's refusal is heard before the next lot.
const CREATE_WINDOW: usize = 32;

/// The pool's pods that wait for a node. The scheduler tries each again and again, which delays everybody's pods, so
/// they are limited. An autoscaler still sees enough of them to add nodes, and more as the pool grows.
#[derive(Clone, Copy, Debug)]
pub struct Unplaced {
    pub count: usize,
    pub limit: usize,
}

impl Unplaced {
    pub fn of(state: &PoolState) -> Unplaced {
        let placed = state.counted.pods() + state.count(|pod| pod.is_live() && pod.node().is_some());
        let count = state.count(|pod| pod.is_live() && pod.node().is_none() && pod.draining.is_none());
        Unplaced { count, limit: (placed / 2).clamp(100, 500) }
    }

    pub fn room(self) -> usize {
        self.limit.saturating_sub(self.count)
    }
}

pub(super) fn creates_allowed(state: &PoolState) -> usize {
    let outstanding = state.count(|pod| pod.state == PodState::Requested && pod.draining.is_none());
    CREATE_WINDOW.saturating_sub(outstanding).min(Unplaced::of(state).room())
}
