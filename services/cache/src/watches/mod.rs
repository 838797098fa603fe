//! The leases that are watched on this replica. One is read again when news concerns it, and one sweep for all of them
//! finds what no news announces: a renewal or a shared lease's release elsewhere, and whatever NATS lost.
//! One loop makes every read, so that they arrive in order.

mod registry;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use warmpod_api::{Error, Reason};
use warmpod_model::Lease;
use warmpod_store::{Result, Store};

use self::registry::{Reading, Registry};
use crate::errors::store_error;

const MOST_WATCHES: usize = 10_000;
const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// A busy pool has news all the time, and what comes meanwhile shares one query.
const BETWEEN_READS: Duration = Duration::from_millis(20);
const LEASES_AT_ONCE: usize = 500;

#[derive(Default)]
pub struct Watches {
    registry: Mutex<Registry>,
    has_news: Notify,
}

/// One caller's watch. It ends when dropped.
pub struct Watch {
    watches: Arc<Watches>,
    id: String,
    readings: watch::Receiver<Reading>,
}

impl Watch {
    /// The lease as it is next read, changed or not.
    pub async fn next(&mut self) -> Reading {
        self.readings.changed().await.expect("the sender stays while the lease has a watch");
        self.readings.borrow_and_update().clone()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.watches.registry.lock().remove(&self.id);
    }
}

impl Watches {
    pub fn add(self: &Arc<Self>, lease: &Lease) -> std::result::Result<Watch, Error> {
        let mut registry = self.registry.lock();
        if registry.watches >= MOST_WATCHES {
            return Err(Reason::QueueFull
                .because(format!("{MOST_WATCHES} leases are already watched on this replica")));
        }
        let readings = registry.add(lease);
        self.has_news.notify_one();
        Ok(Watch { watches: self.clone(), id: lease.id.clone(), readings })
    }

    pub fn note_lease(&self, id: &str) {
        self.note(|registry| registry.note_lease(id));
    }

    pub fn note_renewal(&self, id: &str) {
        self.note(|registry| registry.note_renewal(id));
    }

    pub fn note_pod(&self, name: &str) {
        self.note(|registry| registry.note_pod(name));
    }

    /// The pool's queue has changed.
    pub fn note_demand(&self, pool_uid: &str) {
        self.note(|registry| registry.note_demand(pool_uid));
    }

    fn note(&self, makes_due: impl FnOnce(&mut Registry) -> bool) {
        if makes_due(&mut self.registry.lock()) {
            self.has_news.notify_one();
        }
    }

    pub async fn serve(&self, store: &Store) -> ! {
        let mut sweep_at = Instant::now() + SWEEP_EVERY;
        loop {
            let _ = tokio::time::timeout_at(sweep_at, self.has_news.notified()).await;
            let sweeps = Instant::now() >= sweep_at;
            if sweeps {
                self.registry.lock().sweep();
            }
            if let Err(error) = self.read_all_due(store).await {
                // The holders then watch again, perhaps on a replica that can reach Postgres.
                let error = store_error(error);
                self.registry.lock().fail_all(&error);
                // What is still due would else wait for the next sweep, since a second note of it wakes nobody.
                self.has_news.notify_one();
            }
            if sweeps {
                sweep_at = Instant::now() + SWEEP_EVERY;
            }
            tokio::time::sleep(BETWEEN_READS).await;
        }
    }

    /// News other than a renewal is read between the queries of stamps, so that it does not wait for a whole sweep.
    async fn read_all_due(&self, store: &Store) -> Result<()> {
        self.read_due(store).await?;
        let ids = Vec::from_iter(self.registry.lock().due_stamps.drain());
        for chunk in ids.chunks(LEASES_AT_ONCE) {
            let mut stamps = store.lease_stamps(&Vec::from_iter(chunk.iter().map(String::as_str))).await?;
            chunk.iter().for_each(|id| self.registry.lock().take_stamp(id, stamps.remove(id)));
            self.read_due(store).await?;
        }
        Ok(())
    }

    async fn read_due(&self, store: &Store) -> Result<()> {
        let uids = Vec::from_iter(self.registry.lock().due_pools.drain());
        if !uids.is_empty() {
            let pools = store.pool_notices(&uids).await?;
            self.registry.lock().take_pools(&pools);
        }
        let ids = Vec::from_iter(self.registry.lock().due_leases.drain());
        for chunk in ids.chunks(LEASES_AT_ONCE) {
            let mut leases = store.leases(&Vec::from_iter(chunk.iter().map(String::as_str))).await?;
            chunk.iter().for_each(|id| self.registry.lock().take_lease(id, leases.remove(id)));
        }
        Ok(())
    }
}
