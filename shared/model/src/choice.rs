//! Which pod a caller gets.

use crate::{Pod, PoolSpec, Time};

/// How far a node is trusted. Pods on the better ones are tried first, and none is ruled out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Sound,
    /// It has a suspect, or was lately slow to answer.
    Doubted,
    /// This very call is still waiting for a pod on it.
    Stalling,
}

/// The best pod that the pool offers: by its node, then the current template, then the least loaded, then
/// the one ready longest. `candidates` come in that last order, each with a label and its slots in use.
///
/// Replicas that all want the best pod keep losing to each other. One that has lost passes `shuffle`,
/// to pick among the equally good.
pub fn choose<'a, Label>(
    candidates: impl Iterator<Item = (Label, &'a Pod, usize)>,
    spec: &PoolSpec,
    standing: impl Fn(&str) -> Standing,
    shuffle: Option<u64>,
    now: Time,
) -> Option<Label> {
    let mut best = None;
    for (label, pod, load) in candidates {
        if load >= pod.slot_count() || !spec.offers(pod, now) {
            continue;
        }
        let lot = shuffle.map(|seed| crate::shard::score(&seed.to_le_bytes(), &pod.name));
        let rank = (standing(pod.node().unwrap_or_default()), pod.revision != spec.revision, load, lot);
        if rank == (Standing::Sound, false, 0, None) {
            return Some(label);
        }
        if best.as_ref().is_none_or(|(other, _)| rank < *other) {
            best = Some((rank, label));
        }
    }
    best.map(|(_, label)| label)
}

/// First come, first served: a caller may take a slot only if one is left for everybody ahead of it.
/// `queue` holds the tickets in order; a caller with none stands behind them all.
pub fn is_turn_of(ticket: Option<i64>, queue: &[i64], free: usize) -> bool {
    let ahead = ticket.map_or(queue.len(), |ticket| queue.partition_point(|other| *other < ticket));
    ahead < free
}
