//! What a pool had to offer at one instant, and whether it may grant at all.

use std::time::Duration;

use serde::Deserialize;

use crate::queue::{Queue, Share, Ticket, Usage, Waiter};
use crate::request::{Priority, Request, Size};
use crate::{Pod, Pool, PoolSpec, Time};

/// It is a hint: the commit checks all of it again.
#[derive(Debug)]
pub struct Stock {
    pub pool: Option<Pool>,
    /// Pods with a free slot: all of them, or a shortlist that has the best.
    pub candidates: Vec<Candidate>,
    /// The pool may have more than those.
    pub is_partial: bool,
    /// Slots. They are counted only as far as the candidates, the queue and the reserve could need them.
    pub free: usize,
    pub queue: Queue,
    /// Nodes on which the pool has a suspect.
    pub doubted_nodes: Vec<String>,
    /// The age of the view of this namespace, or, for an unknown pool, of the latest view of any.
    pub view_age: Option<Duration>,
    /// The database is known to have lost no lease.
    pub trusted: bool,
    pub now: Time,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Candidate {
    /// Of the pod's row.
    pub version: i64,
    /// Without its holders.
    pub pod: Pod,
    /// The slots that are held.
    pub taken: Vec<usize>,
}

/// Why a call gets no pod. No wait would change it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denial {
    /// The database may have gone back in time.
    Untrusted,
    ViewStale {
        age: Option<Duration>,
    },
    PoolNotFound,
    PoolDeleting,
    PoolInvalid(String),
    /// The pool does not take the call's payload or metadata.
    Unsuitable(String),
    /// The call needs more slots than the pool could ever give it.
    TooLarge {
        most: usize,
    },
}

impl Stock {
    /// The pool, if it may grant to this call.
    pub fn admit(&self, request: &Request, max_staleness: Duration) -> Result<(&Pool, &PoolSpec), Denial> {
        if !self.trusted {
            return Err(Denial::Untrusted);
        }
        if self.view_age.is_none_or(|age| age > max_staleness) {
            return Err(Denial::ViewStale { age: self.view_age });
        }
        let pool = self.pool.as_ref().ok_or(Denial::PoolNotFound)?;
        if pool.deleting {
            return Err(Denial::PoolDeleting);
        }
        let invalid = || Denial::PoolInvalid(pool.invalid.clone().unwrap_or_default());
        let spec = pool.spec.as_ref().ok_or_else(invalid)?;
        check_data(request, spec).map_err(Denial::Unsuitable)?;
        let slots = spec.max as usize * spec.sharing.map_or(1, |sharing| sharing.slots as usize);
        let most = slots.saturating_sub(request.priority.must_leave(spec));
        // An ordinary call waits even for a pool whose `max` is 0, as that may be about to be raised.
        let is_ordinary = !request.batch && request.priority == Priority::Normal;
        if request.size.min > most && !is_ordinary {
            Err(Denial::TooLarge { most })
        } else {
            Ok((pool, spec))
        }
    }

    /// What a call that has no place in the queue may take, supposing that its identity's turn has come.
    pub fn share_of_newcomer(
        &self,
        request: &Request,
        spec: &PoolSpec,
        wanted: Size,
        resumed: bool,
    ) -> Share {
        // It takes whatever it finds, such as a slot that was released since the reading.
        if !request.batch
            && request.priority == Priority::Normal
            && !self.queue.has_waiter_of(Priority::Normal)
        {
            return Share::Slots(1);
        }
        let (mut queue, ticket) = (self.queue.clone(), Ticket::of_newcomer(0));
        queue.put(&request.holder, Usage::default(), Waiter::of(request, ticket, wanted, resumed));
        queue.shares(spec, self.free)[&ticket]
    }
}

fn check_data(request: &Request, spec: &PoolSpec) -> Result<(), String> {
    if !request.payload.is_empty() && spec.hook.is_none() {
        Err(format!("pool {} has no spec.onLease, so it takes no payload", request.pool))
    } else if !request.metadata.is_empty() && spec.sharing.is_some() {
        Err(format!("pool {} is shared, so a lease cannot label or annotate its pod", request.pool))
    } else {
        spec.agent.as_ref().map_or(Ok(()), |_| crate::agent::check_payload(&request.payload))?;
        spec.metadata.permit(&request.metadata)
    }
}
