//! Which slots of a pool's candidates one replica takes to be free. It saves reads and needless races between that
//! replica's calls. The commit does not trust it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::ranking::{NodeTrust, Rank};
use crate::request::Size;
use crate::stock::Candidate;
use crate::{Pod, PoolSpec, Time};

/// How long a pod that failed its probe is passed over in readings that still show it.
const BARRED_FOR: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Free,
    /// A call of this replica is about to take it.
    Claimed,
    Held,
}

#[derive(Clone, Copy)]
struct Slot {
    state: Use,
    /// When this replica last committed a change of it.
    changed_at: Option<Instant>,
}

struct Entry {
    candidate: Arc<Candidate>,
    slots: Vec<Slot>,
    /// How many of them are not free.
    load: usize,
    barred: bool,
}

#[derive(Default)]
pub struct FreeSlots {
    /// The best first, as far as that depends on no call.
    entries: Vec<Entry>,
    by_name: HashMap<String, usize>,
    /// Row versions, by pod.
    barred: HashMap<String, (i64, Instant)>,
    /// In the whole pool, as far as the reading counted them, less those that are claimed.
    free: usize,
}

/// How one call chooses.
pub struct Choice<'a> {
    pub spec: &'a PoolSpec,
    pub suits: &'a dyn Fn(&Pod) -> bool,
    pub trust: &'a dyn Fn(&str) -> NodeTrust,
    pub shuffle: Option<u64>,
    /// Each replica looks for a pod's free slot from another one on, so that they rarely meet.
    pub first_slot: usize,
    pub now: Time,
}

impl Entry {
    fn has_room(&self) -> bool {
        !self.barred && self.load < self.slots.len()
    }
}

impl FreeSlots {
    /// Takes over a reading of `free` slots, but for what has happened here since it was asked for.
    pub fn replace(&mut self, candidates: Vec<Candidate>, free: usize, spec: &PoolSpec, asked_at: Instant) {
        self.barred.retain(|_, (_, at)| asked_at.saturating_duration_since(*at) < BARRED_FOR);
        let (mut entries, mut free) = (Vec::new(), free);
        for candidate in candidates {
            let name = &candidate.pod.name;
            let before = self.by_name.get(name).map_or(&[][..], |index| &self.entries[*index].slots);
            let mut slots = vec![Slot { state: Use::Free, changed_at: None }; candidate.pod.slot_count()];
            for taken in &candidate.taken {
                slots.get_mut(*taken).into_iter().for_each(|slot| slot.state = Use::Held);
            }
            for (slot, old) in slots.iter_mut().zip(before) {
                if old.state == Use::Claimed || old.changed_at >= Some(asked_at) {
                    *slot = *old;
                }
            }
            let load = slots.iter().filter(|slot| slot.state != Use::Free).count();
            free = (free + candidate.taken.len()).saturating_sub(load);
            let barred = self.barred.get(name).is_some_and(|(version, _)| *version >= candidate.version);
            entries.push(Entry { candidate: Arc::new(candidate), slots, load, barred });
        }
        entries.sort_by_cached_key(|entry| Rank::of(&entry.candidate.pod, 0, spec, NodeTrust::Sound, None));
        let names = entries.iter().map(|entry| entry.candidate.pod.name.clone());
        self.by_name = names.zip(0..).collect();
        (self.entries, self.free) = (entries, free);
    }

    pub fn free(&self) -> usize {
        self.free
    }

    /// Claims the best slots: up to `size.count`, and none unless `size.min` are to be had.
    pub fn claim(&mut self, size: Size, choice: &Choice) -> Vec<(Arc<Candidate>, usize)> {
        let (mut ranked, mut ideal, mut room) = (Vec::new(), 0, 0);
        for (index, entry) in self.entries.iter().enumerate().filter(|(_, entry)| entry.has_room()) {
            let pod = &entry.candidate.pod;
            if ideal >= size.count {
                break;
            }
            if choice.spec.offers(pod, choice.now) && (choice.suits)(pod) {
                let node = (choice.trust)(pod.node().unwrap_or_default());
                let rank = Rank::of(pod, entry.load, choice.spec, node, choice.shuffle);
                ideal += usize::from(rank.is_ideal());
                room += entry.slots.len() - entry.load;
                ranked.push(Reverse((rank, index)));
            }
        }
        let wanted = if room < size.min { 0 } else { size.count };
        let (mut ranked, mut claimed) = (BinaryHeap::from(ranked), Vec::new());
        while claimed.len() < wanted
            && let Some(Reverse((rank, index))) = ranked.pop()
        {
            let entry = &self.entries[index];
            let mut slots = (0..entry.slots.len()).map(|step| (choice.first_slot + step) % entry.slots.len());
            let slot = slots.find(|slot| entry.slots[*slot].state == Use::Free).expect("it has room");
            claimed.push((entry.candidate.clone(), slot));
            self.set(index, slot, Slot { state: Use::Claimed, changed_at: None });
            if self.entries[index].has_room() {
                ranked.push(Reverse((rank.with_one_more_lease(), index)));
            }
        }
        claimed
    }

    /// A claim has come to nothing.
    pub fn give_back(&mut self, pod: &str, slot: usize) {
        self.set_by_name(pod, slot, Slot { state: Use::Free, changed_at: None });
    }

    /// Postgres has a lease on the slot, which a reading from before `now` may not show.
    pub fn note_grant(&mut self, pod: &str, slot: usize, now: Instant) {
        self.set_by_name(pod, slot, Slot { state: Use::Held, changed_at: Some(now) });
    }

    pub fn note_release(&mut self, pod: &str, slot: usize, now: Instant) {
        self.set_by_name(pod, slot, Slot { state: Use::Free, changed_at: Some(now) });
    }

    /// Keeps the pod from all calls until its row changes.
    pub fn bar(&mut self, candidate: &Candidate, now: Instant) {
        self.barred.insert(candidate.pod.name.clone(), (candidate.version, now));
        if let Some(index) = self.by_name.get(&candidate.pod.name) {
            self.entries[*index].barred = true;
        }
    }

    pub fn has_pod_beyond(&self, nodes: &[String]) -> bool {
        let is_beyond = |pod: &Pod| nodes.iter().all(|node| Some(node.as_str()) != pod.node());
        self.entries.iter().any(|entry| entry.has_room() && is_beyond(&entry.candidate.pod))
    }

    fn set_by_name(&mut self, pod: &str, slot: usize, new: Slot) {
        if let Some(index) = self.by_name.get(pod) {
            self.set(*index, slot, new);
        }
    }

    fn set(&mut self, index: usize, slot: usize, new: Slot) {
        let entry = &mut self.entries[index];
        let Some(slot) = entry.slots.get_mut(slot) else { return };
        let [was_used, is_used] = [slot.state, new.state].map(|state| usize::from(state != Use::Free));
        entry.load = entry.load + is_used - was_used;
        self.free = (self.free + was_used).saturating_sub(is_used);
        *slot = new;
    }
}
