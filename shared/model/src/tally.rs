//! The count of a large pool's quiet pods, which spares its plan from reading them.
//!
//! A pod is quiet if it is ready and not shared, and nothing is to be done about it: it is free, or it is held and has
//! its label. Each counted pod's row keeps its [`Entry`], so that the entry can be taken out again when the pod changes.
//! [`Entry`] and [`Tally`] are stored as JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Pod, PodState, Pool, PoolSpec, Resources, Time, mark};

/// A plan reads this many free pods of each [`Group`] all the same, so that it has some to dismiss.
pub const SAMPLE: usize = 32;
/// Quiet pods are counted once there are more than this many new ones. So a small pool is never counted, and a pod
/// that is granted as soon as it is ready costs no write.
pub const MOST_UNCOUNTED: usize = 64;

/// Free pods that a plan treats alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group {
    pub revision: String,
    /// They are so near their age limit that their replacements are due.
    pub aging: bool,
}

/// What one quiet pod adds to the tally.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// `None` if it is held.
    pub group: Option<Group>,
    /// The lowest of a group are dismissed first.
    pub turn: i64,
    /// When the clock alone makes this entry wrong.
    pub until: Option<Time>,
    pub node: String,
    pub requests: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// In order, and without empty groups.
    pub free: Vec<(Group, usize)>,
    pub held: usize,
    pub by_node: BTreeMap<String, usize>,
    pub requests: Resources,
}

impl Entry {
    /// `None` unless the pod is quiet.
    pub fn of(pod: &Pod, pool: &Pool, now: Time) -> Option<Entry> {
        let spec = pool.spec.as_ref().filter(|_| !pool.deleting && is_undisturbed(pod, now))?;
        let seen = pod.seen.as_ref()?;
        let held = Entry {
            group: None,
            turn: 0,
            until: None,
            node: seen.node.clone()?,
            requests: seen.requests.clone(),
        };
        if pod.is_held(now) {
            // The plan and the NetworkPolicy must know of each recycled pod that is on its way out.
            let stays = pod.comes_back() && pod.revision == spec.revision;
            return (stays || !pod.is_recycled()).then_some(held);
        }
        let ready_at = pod.ready_at.filter(|_| pod.is_grantable() && pod.lease_label().is_none())?;
        let aging = spec.aging_from(pod).is_some_and(|from| from <= now);
        let (turn, until) = match spec.offered_until(pod) {
            Some(end) if end <= now => return None,
            Some(end) if aging => (end.0, Some(end)),
            _ => (-ready_at.0, spec.aging_from(pod)),
        };
        Some(Entry { group: Some(Group { revision: pod.revision.clone(), aging }), turn, until, ..held })
    }
}

fn is_undisturbed(pod: &Pod, now: Time) -> bool {
    pod.state == PodState::Ready
        && !pod.is_shared()
        && pod.is_kubernetes_ready()
        && pod.draining.is_none()
        && pod.cordoned_at.is_none()
        && pod.maybe_held_until.is_none()
        && !pod.needs_service()
        && mark::due(pod, now).is_none()
}

impl Tally {
    pub fn add(&mut self, entry: &Entry) {
        match entry.group.as_ref().map(|group| (group, self.place_of(group))) {
            None => self.held += 1,
            Some((_, Ok(index))) => self.free[index].1 += 1,
            Some((group, Err(index))) => self.free.insert(index, (group.clone(), 1)),
        }
        *self.by_node.entry(entry.node.clone()).or_default() += 1;
        self.requests.add(&entry.requests);
    }

    pub fn remove(&mut self, entry: &Entry) {
        match entry.group.as_ref().map(|group| self.place_of(group)) {
            None => self.held = self.held.saturating_sub(1),
            Some(Ok(index)) if self.free[index].1 > 1 => self.free[index].1 -= 1,
            Some(Ok(index)) => drop(self.free.remove(index)),
            Some(Err(_)) => {}
        }
        match self.by_node.get_mut(&entry.node) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.by_node.remove(&entry.node)),
        }
        self.requests.subtract(&entry.requests);
    }

    fn place_of(&self, group: &Group) -> Result<usize, usize> {
        self.free.binary_search_by(|(other, _)| other.cmp(group))
    }

    /// How many it counts. They are all ready, and each takes one of the pool's `max` places.
    pub fn pods(&self) -> usize {
        self.held + self.count_free(|_| true)
    }

    pub fn count_free(&self, test: impl Fn(&Group) -> bool) -> usize {
        self.free.iter().filter(|(group, _)| test(group)).map(|(_, count)| count).sum()
    }

    /// How many of them this pool may grant.
    pub fn offered_by(&self, spec: &PoolSpec) -> usize {
        self.count_free(|group| !spec.strict || group.revision == spec.revision)
    }
}
