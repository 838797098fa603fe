//! Which slots of the pods in a reading this replica takes to be free.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warmpod_model::Pod;
use warmpod_store::Candidate;

/// How long a pod that failed its probe is passed over in readings that still show it.
const BARRED_FOR: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Free,
    /// A call of this replica is about to take it.
    Tried,
    Taken,
}

struct Stall {
    candidate: Arc<Candidate>,
    /// With when this replica last changed each.
    slots: Vec<(Use, Option<Instant>)>,
    load: usize,
    barred: bool,
}

#[derive(Default)]
pub struct Stalls {
    /// The one ready longest first.
    stalls: Vec<Stall>,
    by_name: HashMap<String, usize>,
    /// Row versions, by pod.
    barred: HashMap<String, (i64, Instant)>,
}

impl Stalls {
    /// Takes over a reading, but for what has happened here since it was asked for.
    pub fn restock(&mut self, mut candidates: Vec<Candidate>, asked_at: Instant) {
        self.barred.retain(|_, (_, at)| at.elapsed() < BARRED_FOR);
        candidates.sort_by_key(|candidate| candidate.pod.ready_at);
        let stall = |candidate: Candidate| {
            let name = &candidate.pod.name;
            let mut slots = vec![(Use::Free, None); candidate.pod.slot_count()];
            for slot in &candidate.taken {
                slots.get_mut(*slot).into_iter().for_each(|slot| slot.0 = Use::Taken);
            }
            let before = self.by_name.get(name).map_or(&[][..], |index| &self.stalls[*index].slots);
            for (slot, old) in slots.iter_mut().zip(before) {
                if old.0 == Use::Tried || old.1 >= Some(asked_at) {
                    *slot = *old;
                }
            }
            let load = slots.iter().filter(|slot| slot.0 != Use::Free).count();
            let barred = self.barred.get(name).is_some_and(|(version, _)| *version >= candidate.version);
            Stall { candidate: Arc::new(candidate), slots, load, barred }
        };
        self.stalls = candidates.into_iter().map(stall).collect();
        self.by_name = self
            .stalls
            .iter()
            .enumerate()
            .map(|(index, stall)| (stall.candidate.pod.name.clone(), index))
            .collect();
    }

    /// Those with a free slot, each with its place here and its load.
    pub fn open(&self) -> impl Iterator<Item = (usize, &Pod, usize)> {
        let open = self
            .stalls
            .iter()
            .enumerate()
            .filter(|(_, stall)| !stall.barred && stall.load < stall.slots.len());
        open.map(|(index, stall)| (index, &stall.candidate.pod, stall.load))
    }

    /// Marks a free slot of an open stall as tried. Each replica starts looking elsewhere, so that they rarely meet.
    pub fn try_slot(&mut self, index: usize, start: usize) -> Option<(Arc<Candidate>, usize)> {
        let stall = &mut self.stalls[index];
        let count = stall.slots.len();
        let slot =
            (0..count).map(|step| (start + step) % count).find(|slot| stall.slots[*slot].0 == Use::Free)?;
        stall.slots[slot].0 = Use::Tried;
        stall.load += 1;
        Some((stall.candidate.clone(), slot))
    }

    /// `committed`: Postgres has it so, which an earlier reading may not show.
    pub fn set(&mut self, pod: &str, slot: usize, now: Use, committed: bool) {
        let Some(stall) = self.by_name.get(pod).map(|index| &mut self.stalls[*index]) else { return };
        let Some(slot) = stall.slots.get_mut(slot) else { return };
        stall.load = stall.load + usize::from(now != Use::Free) - usize::from(slot.0 != Use::Free);
        *slot = (now, committed.then(Instant::now));
    }

    /// Keeps the pod from all calls until its row changes.
    pub fn bar(&mut self, candidate: &Candidate) {
        self.barred.insert(candidate.pod.name.clone(), (candidate.version, Instant::now()));
        if let Some(index) = self.by_name.get(&candidate.pod.name) {
            self.stalls[*index].barred = true;
        }
    }
}
