//! The latest calls, in a bounded number of slots.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

const SLOTS_A_SPAN: f64 = 16.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Window {
    slots: VecDeque<Slot>,
}

/// Its calls are taken to be spread evenly.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Slot {
    first: f64,
    last: f64,
    calls: f64,
}

impl Window {
    /// When the latest call came.
    pub fn latest(&self) -> f64 {
        self.slots.back().map_or(0.0, |slot| slot.last)
    }

    pub fn add(&mut self, at: f64, calls: f64, span: f64) {
        match self.slots.back_mut().filter(|slot| at - slot.first < span / SLOTS_A_SPAN) {
            Some(slot) => (slot.last, slot.calls) = (at, slot.calls + calls),
            None => self.slots.push_back(Slot { first: at, last: at, calls }),
        }
        while self.slots[0].last < at - span || self.slots.len() > 2 * SLOTS_A_SPAN as usize {
            self.slots.pop_front();
        }
    }

    /// The calls within `span` before `end`, which is not before the latest.
    pub fn count(&self, end: f64, span: f64) -> f64 {
        let from = end - span;
        let within = |slot: &Slot| match slot.first > from {
            true => slot.calls,
            false => 1.0 + (slot.calls - 2.0).max(0.0) * (slot.last - from) / (slot.last - slot.first),
        };
        self.slots.iter().filter(|slot| slot.last > from).map(within).sum::<f64>().round()
    }
}
