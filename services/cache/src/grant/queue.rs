//! This replica's places in the queues.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use warmpod_api::{Error, Reason};
use warmpod_model::{Lease, Pool};
use warmpod_runtime::telemetry;

use crate::api::store_error;
use crate::ledger::Ledger;

const MOST_PER_REPLICA: usize = 10_000;
const QUERIES_AT_ONCE: usize = 4;

pub struct Queue {
    ledger: Arc<Ledger>,
    most_per_pool: usize,
    tickets: Mutex<HashSet<i64>>,
    /// A flood of callers waits here, and leaves the connections to the other calls.
    turns: Arc<Semaphore>,
}

/// Gives its place up when dropped, as when the caller hangs up.
pub struct Ticket<'a> {
    queue: &'a Queue,
    pool_uid: String,
    pub number: i64,
    /// The grant has removed the entry already.
    pub served: bool,
}

impl Queue {
    pub fn new(ledger: Arc<Ledger>, most_per_pool: usize) -> Queue {
        Queue {
            ledger,
            most_per_pool,
            tickets: Mutex::default(),
            turns: Arc::new(Semaphore::new(QUERIES_AT_ONCE)),
        }
    }

    pub async fn join(&self, pool: &Pool) -> Result<Ticket<'_>, Error> {
        let _turn = self.turns.acquire().await;
        if self.tickets.lock().len() >= MOST_PER_REPLICA {
            return Err(
                Reason::QueueFull.because(format!("{MOST_PER_REPLICA} callers already wait on this replica"))
            );
        }
        let number = self
            .ledger
            .store
            .enqueue(&pool.uid, self.most_per_pool, &telemetry::current())
            .await
            .map_err(store_error)?;
        let Some(number) = number else {
            let message = format!(
                "pool {} has no free pod, and its queue is full at {} (--max-waiters)",
                pool.name, self.most_per_pool
            );
            return Err(Reason::QueueFull.because(message));
        };
        self.tickets.lock().insert(number);
        self.ledger.outbox.demand(&pool.uid);
        self.ledger.demanded.raise(&pool.uid);
        Ok(Ticket { queue: self, pool_uid: pool.uid.clone(), number, served: false })
    }

    /// Every caller who finds no pod asks this, and again while it waits.
    pub async fn lease_by_key(&self, pool: &Pool, holder: &str, key: &str) -> Result<Option<Lease>, Error> {
        let _turn = self.turns.acquire().await;
        self.ledger.store.lease_by_key(&pool.uid, holder, key).await.map_err(store_error)
    }

    /// Takes the caller's old place again.
    pub async fn rejoin(&self, ticket: &mut Ticket<'_>) -> Result<(), Error> {
        ticket.served = false;
        self.ledger
            .store
            .requeue(ticket.number, &ticket.pool_uid, &telemetry::current())
            .await
            .map_err(store_error)?;
        self.ledger.outbox.demand(&ticket.pool_uid);
        Ok(())
    }

    pub async fn keep_alive(&self) -> warmpod_store::Result<()> {
        let tickets: Vec<i64> = self.tickets.lock().iter().copied().collect();
        if tickets.is_empty() { Ok(()) } else { self.ledger.store.keep_waiting(&tickets).await }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.queue.tickets.lock().remove(&self.number);
        if !self.served {
            let (ledger, number, pool_uid) =
                (self.queue.ledger.clone(), self.number, std::mem::take(&mut self.pool_uid));
            let turns = self.queue.turns.clone();
            tokio::spawn(async move {
                let _turn = turns.acquire().await;
                // Should this fail, the entry lapses.
                if ledger.store.dequeue(number).await.is_ok() {
                    ledger.outbox.demand(&pool_uid);
                }
            });
        }
    }
}
