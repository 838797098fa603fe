//! What an acquire adds to its pool's hit rate.

use crate::PoolSpec;
use crate::acquire::{Refusal, Start, Step};
use crate::request::Size;

/// In pods: those that were free when the call came, and those that were not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arrival {
    pub hits: u32,
    pub misses: u32,
}

/// Whether a call that takes this step has found free pods, if the step tells. The first that does decides. So a call
/// counts as soon as it begins to wait, and not at all if its key answers it or more pods would not have helped it.
pub fn found_pods(step: &Step) -> Option<bool> {
    match step {
        Step::CallHooks | Step::Reply(Start::Warm | Start::Cold) => Some(true),
        Step::Join | Step::Refuse(Refusal::Shortage) => Some(false),
        _ => None,
    }
}

impl Arrival {
    pub fn of(size: Size, found: usize, spec: &PoolSpec) -> Arrival {
        let slots = spec.max as usize * spec.sharing.map_or(1, |sharing| sharing.slots as usize);
        // No size of the pool gives a caller more than its limit.
        let most = spec.max_per_caller.map_or(slots, |limit| slots.min(limit as usize));
        let asked = size.count.min(most).max(size.min);
        Arrival { hits: found as u32, misses: asked.saturating_sub(found) as u32 }
    }
}
