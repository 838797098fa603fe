//! Which leases are watched, and which of them are due to be read.
//!
//! No watch gets an older reading after a newer one. A new watch begins with a reading of its own, so whatever was
//! being read of its lease meanwhile is dropped, unless it is the lease's end, which nothing follows.

use std::collections::{HashMap, HashSet};

use tokio::sync::watch;
use warmpod_api::Error;
use warmpod_model::{Lease, Notice, PoolNotices};
use warmpod_store::Stamp;

use crate::errors::lease_not_found;

pub type Reading = Result<Lease, Error>;

#[derive(Default)]
pub struct Registry {
    /// By lease ID.
    leases: HashMap<String, Watched>,
    /// Lease IDs by pod name.
    by_pod: HashMap<String, HashSet<String>>,
    /// How many watched leases each shared pool has, by its UID.
    shared_pools: HashMap<String, usize>,
    pub watches: usize,
    pub due_leases: HashSet<String>,
    /// Those of which only the stamp is to be read.
    pub due_stamps: HashSet<String>,
    pub due_pools: HashSet<String>,
}

struct Watched {
    namespace: String,
    pool_uid: String,
    pod: String,
    shared: bool,
    readings: watch::Sender<Reading>,
    /// Counted here, because a watch drops its receiver only after it has let go of the registry's lock.
    watches: usize,
    /// Of its latest stamp.
    version: Option<String>,
}

impl Registry {
    pub fn add(&mut self, lease: &Lease) -> watch::Receiver<Reading> {
        let watched = self.leases.entry(lease.id.clone()).or_insert_with(|| {
            self.by_pod.entry(lease.pod.clone()).or_default().insert(lease.id.clone());
            if lease.shared {
                *self.shared_pools.entry(lease.pool_uid.clone()).or_default() += 1;
            }
            Watched {
                namespace: lease.namespace.clone(),
                pool_uid: lease.pool_uid.clone(),
                pod: lease.pod.clone(),
                shared: lease.shared,
                readings: watch::Sender::new(Ok(lease.clone())),
                watches: 0,
                version: None,
            }
        });
        watched.watches += 1;
        self.watches += 1;
        // It may have changed since its caller read it.
        self.due_leases.insert(lease.id.clone());
        watched.readings.subscribe()
    }

    pub fn remove(&mut self, id: &str) {
        let watched = self.leases.get_mut(id).expect("a watch's lease is registered");
        watched.watches -= 1;
        self.watches -= 1;
        if watched.watches > 0 {
            return;
        }
        let Watched { pool_uid, pod, shared, .. } = self.leases.remove(id).expect("it was just there");
        if self.by_pod.get_mut(&pod).is_some_and(|ids| ids.remove(id) && ids.is_empty()) {
            self.by_pod.remove(&pod);
        }
        if let Some(count) = self.shared_pools.get_mut(&pool_uid).filter(|_| shared) {
            *count -= 1;
            if *count == 0 {
                self.shared_pools.remove(&pool_uid);
            }
        }
    }

    /// Like the other notes, it returns whether anything has become due.
    pub fn note_lease(&mut self, id: &str) -> bool {
        self.leases.contains_key(id) && self.due_leases.insert(id.into())
    }

    pub fn note_renewal(&mut self, id: &str) -> bool {
        self.leases.contains_key(id) && self.due_stamps.insert(id.into())
    }

    pub fn note_pod(&mut self, name: &str) -> bool {
        self.by_pod.get(name).map(|ids| self.due_leases.extend(ids.iter().cloned())).is_some()
    }

    pub fn note_demand(&mut self, pool_uid: &str) -> bool {
        self.shared_pools.contains_key(pool_uid) && self.due_pools.insert(pool_uid.into())
    }

    pub fn sweep(&mut self) {
        self.due_stamps.extend(self.leases.keys().cloned());
        let pools = HashSet::<&String>::from_iter(self.leases.values().map(|watched| &watched.pool_uid));
        self.due_pools.extend(pools.into_iter().cloned());
    }

    /// The leases whose `Wanted` notice is out of date become due.
    pub fn take_pools(&mut self, pools: &HashMap<String, PoolNotices>) {
        for (id, Watched { pool_uid, shared, readings, .. }) in &self.leases {
            let Some(pool) = pools.get(pool_uid) else { continue };
            let is_shown =
                readings.borrow().as_ref().is_ok_and(|it| it.notices.contains_key(&Notice::Wanted));
            if pool.is_wanted(*shared) != is_shown {
                self.due_leases.insert(id.clone());
            }
        }
    }

    /// Passes a renewal on. If more than that has changed, the whole lease becomes due.
    pub fn take_stamp(&mut self, id: &str, stamp: Option<Stamp>) {
        let Some(watched) = self.leases.get_mut(id).filter(|_| !self.due_leases.contains(id)) else { return };
        let is_read = watched.readings.borrow().is_ok();
        match stamp {
            Some(Stamp { version, ttl, expires_at })
                if is_read && watched.version.as_ref() == Some(&version) =>
            {
                let renew =
                    |reading: &mut Reading| reading.as_mut().is_ok_and(|it| it.set_term(ttl, expires_at));
                watched.readings.send_if_modified(renew);
            }
            stamp => {
                watched.version = stamp.map(|stamp| stamp.version);
                self.due_leases.insert(id.into());
            }
        }
    }

    pub fn take_lease(&self, id: &str, found: Option<Lease>) {
        let has_ended = found.as_ref().is_some_and(|lease| lease.state.has_ended());
        if let Some(watched) = self.leases.get(id).filter(|_| has_ended || !self.due_leases.contains(id)) {
            drop(watched.readings.send_replace(found.ok_or_else(|| lease_not_found(&watched.namespace, id))));
        }
    }

    pub fn fail_all(&self, error: &Error) {
        self.leases.values().for_each(|watched| drop(watched.readings.send_replace(Err(error.clone()))));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use warmpod_model::{LeaseState, Place, Time};

    use super::*;

    const TTL: Duration = Duration::from_secs(60);

    fn lease(expires_at: i64) -> Lease {
        let place = Place {
            uid: "u".into(),
            ip: [192, 0, 2, 1].into(),
            node: "n".into(),
            ports: Default::default(),
            service: None,
            service_ip: None,
            repeatable: false,
            recycled: false,
        };
        Lease {
            id: "a".into(),
            namespace: "ns".into(),
            pool: "p".into(),
            pool_uid: "uid".into(),
            pod: "p-1".into(),
            shared: false,
            slot: Some(0),
            holder: "me".into(),
            key: None,
            place,
            metadata: Default::default(),
            state: LeaseState::Active,
            cause: Default::default(),
            ttl: TTL,
            created_at: Time(0),
            expires_at: Time(expires_at),
            max_expires_at: Time(100),
            ended_at: None,
            notices: Default::default(),
            agent_key: None,
        }
    }

    fn stamp(version: &str, expires_at: i64) -> Option<Stamp> {
        Some(Stamp { version: version.into(), ttl: TTL, expires_at: Time(expires_at) })
    }

    /// Its lease has been read, and so has a stamp of version 1.
    fn settled() -> (Registry, watch::Receiver<Reading>) {
        let mut registry = Registry::default();
        let watch = registry.add(&lease(1));
        assert!(registry.due_leases.remove("a"));
        registry.take_stamp("a", stamp("1", 1));
        assert!(registry.due_leases.remove("a"));
        (registry, watch)
    }

    #[test]
    fn a_renewal_reaches_a_watch_from_the_stamp_alone_and_not_beyond_the_pods_deadline() {
        let (mut registry, mut watch) = settled();
        registry.take_stamp("a", stamp("1", 1));
        assert!(!watch.has_changed().unwrap());
        for (stored, shown) in [(2, 2), (500, 100)] {
            registry.take_stamp("a", stamp("1", stored));
            assert!(watch.has_changed().unwrap() && registry.due_leases.is_empty());
            assert_eq!(watch.borrow_and_update().as_ref().unwrap(), &lease(shown));
        }
    }

    #[test]
    fn a_stamp_of_another_version_or_none_has_the_whole_lease_read() {
        for stamp in [stamp("2", 2), None] {
            let (mut registry, watch) = settled();
            registry.take_stamp("a", stamp);
            assert!(!watch.has_changed().unwrap() && registry.due_leases.contains("a"));
        }
    }

    #[test]
    fn a_new_watch_gets_nothing_that_was_being_read_when_it_began() {
        let (mut registry, _first) = settled();
        let second = registry.add(&lease(3));
        registry.take_stamp("a", stamp("1", 2));
        registry.take_lease("a", Some(lease(2)));
        assert!(!second.has_changed().unwrap() && registry.due_leases.remove("a"));
        registry.take_lease("a", Some(lease(4)));
        assert_eq!(second.borrow().as_ref().unwrap(), &lease(4));
    }

    #[test]
    fn no_new_watch_keeps_a_leases_end_from_the_others() {
        let (mut registry, first) = settled();
        let _second = registry.add(&lease(1));
        let ended = Lease { state: LeaseState::Released, ..lease(1) };
        registry.take_lease("a", Some(ended.clone()));
        assert_eq!(first.borrow().as_ref().unwrap(), &ended);
    }
}
