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
        let asked = match spec.max_per_caller {
            // It may be the caller's limit that cut the batch short, and no size of the pool would cure that.
            Some(_) => size.min,
            None => size.count.min(slots).max(size.min),
        };
        Arrival { hits: found as u32, misses: asked.saturating_sub(found) as u32 }
    }
}
