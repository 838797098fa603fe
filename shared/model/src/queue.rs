//! The order of those who wait for a pool, and how its free slots are shared among them.
//!
//! The order is by priority. Within one, identities take turns, and each one's calls are first come, first served.
//! Nobody holds a pod while waiting for more, so no two batches can starve each other.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use crate::request::{Priority, Request, Size};
use crate::{PoolSpec, Time};

/// A call's place. They are given out in order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct Ticket(pub i64);

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Waiter {
    pub ticket: Ticket,
    pub key: Option<String>,
    pub batch: bool,
    pub priority: Priority,
    #[serde(flatten)]
    pub size: Size,
    /// It was served once, and needs pods in place of those whose hook failed.
    pub resumed: bool,
    /// How many slots have gone to calls behind it, while too few were free for it. As many are kept for it.
    pub passed: usize,
}

/// What an identity has had of the pool.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct Usage {
    /// When it was last served while others waited.
    pub served_at: Option<Time>,
    /// Its live leases. They are counted only if the pool has a `maxPerCaller`.
    pub held: usize,
}

#[derive(Clone, Debug, Deserialize)]
struct Caller {
    holder: String,
    #[serde(flatten)]
    usage: Usage,
    waiters: Vec<Waiter>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Queue(Vec<Caller>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    /// From the call's `min` to its `count`.
    Slots(usize),
    Wait,
    /// Its identity holds too many leases to get `min` more.
    OverLimit,
}

/// Where a waiter stands. The fields are the criteria, in order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    priority: Priority,
    /// A resumed batch holds pods, so whoever it waited behind might be waiting for those.
    is_new: bool,
    /// How many calls of its identity are ahead of it: every identity has one turn before any has two.
    round: usize,
    /// Whoever was served longest ago goes first, so that being served moves an identity to the back.
    served_at: Option<Time>,
    ticket: Ticket,
}

/// A waiter who could be served, if enough slots were free.
struct InLine<'a> {
    /// Its identity's index.
    caller: usize,
    waiter: &'a Waiter,
    position: Position,
}

impl Ticket {
    /// For the `nth` of the calls that have no place, which come after all that do.
    pub fn of_newcomer(nth: usize) -> Ticket {
        Ticket(i64::MAX / 2 + nth as i64)
    }
}

impl Waiter {
    pub fn of(request: &Request, ticket: Ticket, size: Size, resumed: bool) -> Waiter {
        let Request { key, batch, priority, .. } = request;
        Waiter { ticket, key: key.clone(), batch: *batch, priority: *priority, size, resumed, passed: 0 }
    }
}

impl Usage {
    /// How many more leases it may have.
    pub fn room(self, spec: &PoolSpec) -> usize {
        spec.max_per_caller.map_or(usize::MAX, |limit| (limit as usize).saturating_sub(self.held))
    }
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_waiter_of(&self, priority: Priority) -> bool {
        self.0.iter().flat_map(|caller| &caller.waiters).any(|waiter| waiter.priority == priority)
    }

    /// Adds a waiter, or brings the one with its ticket up to date. `usage` is for an identity that has no other.
    pub fn put(&mut self, holder: &str, usage: Usage, waiter: Waiter) {
        let Some(caller) = self.0.iter_mut().find(|caller| caller.holder == holder) else {
            return self.0.push(Caller { holder: holder.into(), usage, waiters: vec![waiter] });
        };
        match caller.waiters.iter_mut().find(|known| known.ticket == waiter.ticket) {
            Some(known) => *known = Waiter { passed: known.passed, ..waiter },
            None => caller.waiters.push(waiter),
        }
    }

    /// How many slots the pool needs beyond its `warm` ones to serve everybody.
    pub fn demand(&self, spec: &PoolSpec) -> usize {
        let line = self.line(spec);
        let reserve = line.iter().map(|entry| entry.waiter.priority.must_leave(spec)).max().unwrap_or(0);
        line.iter().map(|entry| entry.waiter.size.min).sum::<usize>()
            + reserve.saturating_sub(spec.least_warm() as usize)
    }

    /// What each waiter may take of `free` slots now.
    pub fn shares(&self, spec: &PoolSpec, mut free: usize) -> HashMap<Ticket, Share> {
        let mut room = Vec::from_iter(self.0.iter().map(|caller| caller.usage.room(spec)));
        let mut shares = HashMap::new();
        for (caller, room) in self.0.iter().zip(&room) {
            let share =
                |waiter: &Waiter| if waiter.size.min > *room { Share::OverLimit } else { Share::Wait };
            shares.extend(caller.waiters.iter().map(|waiter| (waiter.ticket, share(waiter))));
        }
        let line = self.line(spec);
        for class in line.chunk_by(|a, b| a.waiter.priority == b.waiter.priority) {
            free = free.saturating_sub(class[0].waiter.priority.must_leave(spec));
            let mut blocked = HashSet::new();
            for InLine { caller, waiter, .. } in class {
                let min = waiter.size.min;
                if min <= free.min(room[*caller]) && !blocked.contains(caller) {
                    shares.insert(waiter.ticket, Share::Slots(min));
                    (free, room[*caller]) = (free - min, room[*caller] - min);
                } else {
                    blocked.insert(*caller);
                    free = free.saturating_sub(waiter.passed.min(min));
                }
            }
            // While somebody waits, no batch gets more than it needs, and a lower priority gets nothing.
            if !blocked.is_empty() {
                break;
            }
            for InLine { caller, waiter, .. } in class {
                let more = (waiter.size.count - waiter.size.min).min(free).min(room[*caller]);
                shares.insert(waiter.ticket, Share::Slots(waiter.size.min + more));
                (free, room[*caller]) = (free - more, room[*caller] - more);
            }
        }
        shares
    }

    /// For each batch that is left waiting, how many of the `granted` slots went to calls behind it.
    pub fn passed_over(&self, spec: &PoolSpec, granted: &HashMap<Ticket, usize>) -> Vec<(Ticket, usize)> {
        let (mut behind, mut passed) = (0, Vec::new());
        for InLine { waiter, .. } in self.line(spec).iter().rev() {
            match granted.get(&waiter.ticket) {
                Some(slots) => behind += slots,
                None if behind > 0 && waiter.size.min > 1 => passed.push((waiter.ticket, behind)),
                None => {}
            }
        }
        passed
    }

    /// Each waiter with its identity, in the order of their turns. Those that get no turn as things stand come last.
    pub fn in_order(&self, spec: &PoolSpec) -> Vec<(&str, &Waiter)> {
        let turns = self.line(spec).into_iter().enumerate().map(|(turn, entry)| (entry.waiter.ticket, turn));
        let turns: HashMap<_, _> = turns.collect();
        let callers = self.0.iter();
        let mut all =
            Vec::from_iter(callers.flat_map(|it| it.waiters.iter().map(|waiter| (&*it.holder, waiter))));
        all.sort_by_key(|(_, waiter)| {
            (turns.get(&waiter.ticket).copied().unwrap_or(usize::MAX), waiter.ticket)
        });
        all
    }

    /// In order, without those that repeat an earlier call's key, or would take their identity over its limit.
    fn line(&self, spec: &PoolSpec) -> Vec<InLine<'_>> {
        let mut line = Vec::new();
        for (index, caller) in self.0.iter().enumerate() {
            let mut waiters = Vec::from_iter(&caller.waiters);
            waiters.sort_by_key(|waiter| (waiter.priority, !waiter.resumed, waiter.ticket));
            let (mut keys, mut room) = (HashSet::new(), caller.usage.room(spec));
            waiters.retain(|waiter| {
                let fits = waiter.size.min <= room
                    && waiter.key.as_ref().is_none_or(|key| keys.insert((key, waiter.batch)));
                room -= if fits { waiter.size.min } else { 0 };
                fits
            });
            for class in waiters.chunk_by(|a, b| a.priority == b.priority) {
                line.extend(class.iter().enumerate().map(|(round, waiter)| {
                    let Waiter { priority, resumed, ticket, .. } = **waiter;
                    let served_at = caller.usage.served_at;
                    let position = Position { priority, is_new: !resumed, round, served_at, ticket };
                    InLine { caller: index, waiter, position }
                }));
            }
        }
        line.sort_by(|a, b| a.position.cmp(&b.position));
        line
    }
}
