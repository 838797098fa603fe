//! This replica's places in the queues.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use warmpod_api::{Error, Reason};
use warmpod_model::grant::Progress;
use warmpod_model::queue::Ticket;
use warmpod_model::request::Request;
use warmpod_runtime::telemetry;
use warmpod_store::Joining;

use crate::errors::store_error;
use crate::state::State;

const MOST_PER_REPLICA: usize = 10_000;
const QUERIES_AT_ONCE: usize = 4;

pub struct Waiters {
    state: Arc<State>,
    most_per_pool: usize,
    tickets: Mutex<HashSet<Ticket>>,
    turns: Arc<Semaphore>,
}

/// It is given up when dropped, as when the caller hangs up.
pub struct Place<'a> {
    waiters: &'a Waiters,
    pool_uid: String,
    pub ticket: Ticket,
    /// The grant has removed the row already.
    pub served: bool,
}

impl Waiters {
    pub fn new(state: Arc<State>, most_per_pool: usize) -> Waiters {
        Waiters {
            state,
            most_per_pool,
            tickets: Mutex::default(),
            turns: Arc::new(Semaphore::new(QUERIES_AT_ONCE)),
        }
    }

    /// To be held for a query of a call that has found no pod. A flood of those waits here, and leaves the connections
    /// to the other calls.
    pub async fn turn(&self) -> SemaphorePermit<'_> {
        self.turns.acquire().await.expect("it is never closed")
    }

    /// Gives the call a place, or its old one again.
    pub async fn join<'a>(
        &'a self,
        place: &mut Option<Place<'a>>,
        request: &Request,
        pool_uid: &str,
        progress: Progress,
    ) -> Result<(), Error> {
        let _turn = self.turn().await;
        // The pool may have been deleted, and another made with its name.
        place.take_if(|place| place.pool_uid != pool_uid);
        if place.is_none() && self.tickets.lock().len() >= MOST_PER_REPLICA {
            return Err(
                Reason::QueueFull.because(format!("{MOST_PER_REPLICA} callers already wait on this replica"))
            );
        }
        let ticket = place.as_mut().map(|place| {
            place.served = false;
            place.ticket
        });
        let (most_waiters, trace) = (self.most_per_pool, &telemetry::current());
        let joining = Joining { request, pool_uid, progress, ticket, most_waiters, trace };
        let Ok(ticket) = self.state.store.join_queue(&joining).await.map_err(store_error)? else {
            return Err(Reason::QueueFull.because(format!(
                "pool {} has no free pod, and its queue is full at {most_waiters} (--max-waiters)",
                request.pool
            )));
        };
        self.tickets.lock().insert(ticket);
        place.get_or_insert_with(|| Place {
            waiters: self,
            pool_uid: pool_uid.into(),
            ticket,
            served: false,
        });
        self.state.outbox.demand(pool_uid);
        self.state.watches.note_demand(pool_uid);
        Ok(())
    }

    pub async fn keep_alive(&self) -> warmpod_store::Result<()> {
        let tickets = Vec::from_iter(self.tickets.lock().iter().copied());
        if tickets.is_empty() { Ok(()) } else { self.state.store.keep_waiting(&tickets).await }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.waiters.tickets.lock().remove(&self.ticket);
        if !self.served {
            let (state, turns) = (self.waiters.state.clone(), self.waiters.turns.clone());
            let (ticket, pool_uid) = (self.ticket, std::mem::take(&mut self.pool_uid));
            tokio::spawn(async move {
                let _turn = turns.acquire().await;
                // Should this fail, the row lapses.
                if state.store.leave_queue(ticket).await.is_ok() {
                    state.outbox.demand(&pool_uid);
                }
            });
        }
    }
}
