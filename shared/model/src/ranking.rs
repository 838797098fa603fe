//! Which pod a caller gets.

use crate::{Pod, PoolSpec, Time, shard};

/// How far a node is trusted. Pods on the better ones are tried first, and none is ruled out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeTrust {
    Sound,
    /// It has a suspect, or was lately slow to answer.
    Doubted,
    /// This very call has waited too long for a pod on it.
    Stalling,
}

/// The lowest is granted first. The fields are the criteria, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// A pod that does not answer costs its caller far more than any other choice could.
    node: NodeTrust,
    /// Callers should get an edit as soon as there are pods that have it.
    outdated: bool,
    /// Slots in use: a shared pool's calls are spread over its pods.
    load: usize,
    /// Replicas that all want the best pod keep losing to each other, so one that has lost draws lots.
    lot: Option<u64>,
    /// The pod that has been ready longest is the nearest to its `maxAge`, and lets the newest go idle.
    ready_at: Option<Time>,
}

impl Rank {
    /// `shuffle` seeds the lots.
    pub fn of(pod: &Pod, load: usize, spec: &PoolSpec, node: NodeTrust, shuffle: Option<u64>) -> Rank {
        Rank {
            node,
            outdated: pod.revision != spec.revision,
            load,
            lot: shuffle.map(|seed| shard::score(&seed.to_le_bytes(), &pod.name)),
            ready_at: pod.ready_at,
        }
    }

    /// No pod that became ready later can be better.
    pub fn is_ideal(self) -> bool {
        self.node == NodeTrust::Sound && !self.outdated && self.load == 0 && self.lot.is_none()
    }

    pub fn with_one_more_lease(self) -> Rank {
        Rank { load: self.load + 1, ..self }
    }
}
