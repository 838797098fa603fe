//! The leases that are watched on this replica. One is read again when news concerns it, and one sweep for all of them
//! finds what no news announces: a renewal or a shared lease's release elsewhere, and whatever NATS lost.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use warmpod_api::{Error, Reason};
use warmpod_model::{Lease, Notice};
use warmpod_store::{Result, Store};

use crate::errors::{lease_not_found, store_error};

const MOST_WATCHES: usize = 10_000;
const SWEEP_EVERY: Duration = Duration::from_secs(2);
/// A busy pool has news all the time, and what comes meanwhile shares one query.
const BETWEEN_READS: Duration = Duration::from_millis(20);
const LEASES_AT_ONCE: usize = 500;

type Reading = std::result::Result<Lease, Error>;

#[derive(Default)]
pub struct Watches {
    registry: Mutex<Registry>,
    has_news: Notify,
}

#[derive(Default)]
struct Registry {
    /// By lease ID.
    leases: HashMap<String, Watched>,
    /// Lease IDs by pod name.
    by_pod: HashMap<String, HashSet<String>>,
    /// How many watched leases each shared pool has, by its UID.
    shared_pools: HashMap<String, usize>,
    watches: usize,
    due_leases: HashSet<String>,
    due_pools: HashSet<String>,
}

struct Watched {
    /// As it was first watched. Its pod and its pool never change.
    lease: Arc<Lease>,
    readings: watch::Sender<Reading>,
    watches: usize,
    /// What the sweep last found.
    stamp: Option<String>,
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

impl Registry {
    fn add(&mut self, lease: &Lease) -> watch::Receiver<Reading> {
        let watched = self.leases.entry(lease.id.clone()).or_insert_with(|| {
            self.by_pod.entry(lease.pod.clone()).or_default().insert(lease.id.clone());
            if lease.shared {
                *self.shared_pools.entry(lease.pool_uid.clone()).or_default() += 1;
            }
            let readings = watch::Sender::new(Ok(lease.clone()));
            Watched { lease: Arc::new(lease.clone()), readings, watches: 0, stamp: None }
        });
        watched.watches += 1;
        self.watches += 1;
        watched.readings.subscribe()
    }

    fn remove(&mut self, id: &str) {
        let watched = self.leases.get_mut(id).expect("a watch's lease is registered");
        watched.watches -= 1;
        self.watches -= 1;
        if watched.watches > 0 {
            return;
        }
        let lease = watched.lease.clone();
        self.leases.remove(id);
        if self.by_pod.get_mut(&lease.pod).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
            self.by_pod.remove(&lease.pod);
        }
        if let Some(count) = self.shared_pools.get_mut(&lease.pool_uid) {
            *count -= 1;
            if *count == 0 {
                self.shared_pools.remove(&lease.pool_uid);
            }
        }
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
        drop(registry);
        // It may have changed since its caller read it.
        self.note_lease(&lease.id);
        Ok(Watch { watches: self.clone(), id: lease.id.clone(), readings })
    }

    pub fn note_lease(&self, id: &str) {
        let mut registry = self.registry.lock();
        if registry.leases.contains_key(id) {
            registry.due_leases.insert(id.into());
            self.has_news.notify_one();
        }
    }

    pub fn note_pod(&self, name: &str) {
        let registry = &mut *self.registry.lock();
        if let Some(ids) = registry.by_pod.get(name) {
            registry.due_leases.extend(ids.iter().cloned());
            self.has_news.notify_one();
        }
    }

    /// The pool's queue has changed.
    pub fn note_demand(&self, pool_uid: &str) {
        let mut registry = self.registry.lock();
        if registry.shared_pools.contains_key(pool_uid) {
            registry.due_pools.insert(pool_uid.into());
            self.has_news.notify_one();
        }
    }

    pub async fn serve(&self, store: &Store) -> ! {
        let reads = async {
            loop {
                self.has_news.notified().await;
                self.fail_all_on(self.read_due(store).await);
                tokio::time::sleep(BETWEEN_READS).await;
            }
        };
        let sweeps = async {
            loop {
                tokio::time::sleep(SWEEP_EVERY).await;
                self.fail_all_on(self.sweep(store).await);
            }
        };
        tokio::select! {
            never = reads => never,
            never = sweeps => never,
        }
    }

    /// The holders then watch again, perhaps on a replica that can reach Postgres.
    fn fail_all_on(&self, outcome: Result<()>) {
        if let Err(error) = outcome.map_err(store_error) {
            self.registry
                .lock()
                .leases
                .values()
                .for_each(|it| drop(it.readings.send_replace(Err(error.clone()))));
        }
    }

    async fn sweep(&self, store: &Store) -> Result<()> {
        let leases = Vec::from_iter(self.registry.lock().leases.values().map(|it| it.lease.clone()));
        for chunk in leases.chunks(LEASES_AT_ONCE) {
            let mut stamps =
                store.lease_stamps(&Vec::from_iter(chunk.iter().map(|lease| &*lease.id))).await?;
            let registry = &mut *self.registry.lock();
            for lease in chunk {
                let Some(watched) = registry.leases.get_mut(&lease.id) else { continue };
                let stamp = stamps.remove(&lease.id);
                if stamp.is_none() || stamp != watched.stamp {
                    watched.stamp = stamp;
                    registry.due_leases.insert(lease.id.clone());
                }
            }
        }
        let pools = HashSet::<&String>::from_iter(leases.iter().map(|lease| &lease.pool_uid));
        self.registry.lock().due_pools.extend(pools.into_iter().cloned());
        self.has_news.notify_one();
        Ok(())
    }

    async fn read_due(&self, store: &Store) -> Result<()> {
        let uids = Vec::from_iter(self.registry.lock().due_pools.drain());
        if !uids.is_empty() {
            let pools = store.pool_notices(&uids).await?;
            let registry = &mut *self.registry.lock();
            for (id, Watched { lease, readings, .. }) in &registry.leases {
                let Some(pool) = pools.get(&lease.pool_uid) else { continue };
                let is_shown =
                    readings.borrow().as_ref().is_ok_and(|it| it.notices.contains_key(&Notice::Wanted));
                if pool.is_wanted(lease.shared) != is_shown {
                    registry.due_leases.insert(id.clone());
                }
            }
        }
        let ids = Vec::from_iter(self.registry.lock().due_leases.drain());
        for chunk in ids.chunks(LEASES_AT_ONCE) {
            let mut leases = store.leases(&Vec::from_iter(chunk.iter().map(String::as_str))).await?;
            let registry = self.registry.lock();
            for Watched { lease, readings, .. } in chunk.iter().filter_map(|id| registry.leases.get(id)) {
                let reading =
                    leases.remove(&lease.id).ok_or_else(|| lease_not_found(&lease.namespace, &lease.id));
                drop(readings.send_replace(reading));
            }
        }
        Ok(())
    }
}
