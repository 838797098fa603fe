//! Which of the leases that calls propose are granted, and why the others are not.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::queue::{Queue, Share, Ticket, Usage, Waiter};
use crate::request::{Priority, Request, Size};
use crate::{Lease, PoolSpec};

/// A lease on a pod that has just answered.
#[derive(Clone, Debug)]
pub struct Draft {
    /// Its times move to when it commits.
    pub lease: Lease,
    /// Of the pod's row, as it was read.
    pub version: i64,
}

/// The leases that one call would have.
#[derive(Clone)]
pub struct Proposal {
    pub request: Arc<Request>,
    pub pool_uid: String,
    /// Of the pool, as it was read.
    pub generation: i64,
    /// The best first. There may be more than it wants, in case some are taken.
    pub drafts: Vec<Draft>,
    pub progress: Progress,
    /// Its place in the queue, if it has waited.
    pub ticket: Option<Ticket>,
    pub max_staleness: Duration,
    /// A W3C traceparent, for the pods' events.
    pub trace: String,
}

/// What a call has from its earlier grants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Reservations whose pods have taken the hook.
    pub prepared: usize,
    /// A hook has failed, so it goes before those who have yet to be served.
    pub resumed: bool,
}

/// Why a proposal was not granted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The database may have gone back in time.
    Untrusted,
    ViewStale,
    /// Its spec has changed, or it is being deleted.
    PoolChanged,
    /// The key names a live lease or batch.
    KeyTaken,
    /// The pods of these drafts have changed or are locked, or their slots are held, and too few others are left.
    PodsTaken(Vec<usize>),
    /// The free slots are due to callers ahead, or to the reserve.
    NotItsTurn,
    OverLimit,
    /// Postgres has undone the commit, because it and another waited for each other.
    Deadlock,
}

/// What Postgres says of one proposal, while no other replica can serve the queue.
#[derive(Clone, Debug)]
pub struct Findings {
    pub key_taken: bool,
    pub usage: Usage,
    /// For each draft: its pod is unchanged, and its slot free.
    pub usable: Vec<bool>,
}

/// Drafts, by their places in a proposal.
pub struct Award {
    pub drafts: Vec<usize>,
    /// To be granted in place of any that another call gets first.
    pub spares: Vec<usize>,
}

pub struct Decision {
    /// For each proposal.
    pub outcomes: Vec<Result<Award, Loss>>,
    /// Batches that wait on, each with how many slots go past it.
    pub passed_over: Vec<(Ticket, usize)>,
}

impl Proposal {
    pub fn size(&self) -> Size {
        self.request.size.less(self.progress.prepared)
    }

    /// A batch has a commit of its own, since that is undone if too few of its leases go in.
    pub fn may_commit_with(&self, other: &Proposal) -> bool {
        (&self.pool_uid, self.generation) == (&other.pool_uid, other.generation)
            && !self.request.batch
            && !other.request.batch
    }

    /// Whether it may be granted with no look at the queue, unless a call of normal priority waits.
    pub fn is_ordinary(&self, spec: &PoolSpec) -> bool {
        !self.request.batch
            && self.request.priority == Priority::Normal
            && self.ticket.is_none()
            && spec.max_per_caller.is_none()
    }
}

pub fn decide(spec: &PoolSpec, free: usize, mut queue: Queue, calls: &[(&Proposal, Findings)]) -> Decision {
    let mut entered = Vec::new();
    for (nth, (proposal, findings)) in calls.iter().enumerate() {
        let (usable, taken): (Vec<usize>, _) =
            (0..findings.usable.len()).partition(|at| findings.usable[*at]);
        let ticket = proposal.ticket.unwrap_or(Ticket::of_newcomer(nth));
        // A call's own reservations have its key too.
        entered.push(if findings.key_taken && proposal.progress.prepared == 0 {
            Err(Loss::KeyTaken)
        } else if usable.len() < proposal.size().min {
            Err(Loss::PodsTaken(taken))
        } else {
            let size = Size { count: proposal.size().count.min(usable.len()), ..proposal.size() };
            let waiter = Waiter::of(&proposal.request, ticket, size, proposal.progress.resumed);
            queue.put(&proposal.request.holder, findings.usage, waiter);
            Ok((ticket, usable))
        });
    }
    let (shares, mut granted) = (queue.shares(spec, free), HashMap::new());
    let outcome = |entry: Result<(Ticket, Vec<usize>), Loss>| {
        let (ticket, mut usable) = entry?;
        match shares[&ticket] {
            Share::Slots(slots) => {
                granted.insert(ticket, slots);
                Ok(Award { spares: usable.split_off(slots), drafts: usable })
            }
            Share::Wait => Err(Loss::NotItsTurn),
            Share::OverLimit => Err(Loss::OverLimit),
        }
    };
    let outcomes = entered.into_iter().map(outcome).collect();
    Decision { outcomes, passed_over: queue.passed_over(spec, &granted) }
}
