//! Counts the pods that callers ask for. Those of pools with `autoWarm` go on to Postgres, in the background.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use warmpod_bus::{Bus, News};
use warmpod_model::arrival::Arrival;
use warmpod_model::request::Request;
use warmpod_model::{Pool, PoolSpec};
use warmpod_store::{Arrived, Store};

/// Calls within this time share a row. A write waits as long, so that the call which caused it has its reply first.
const TICK: Duration = Duration::from_millis(20);
const BETWEEN_WRITES: Duration = Duration::from_millis(80);
/// A caller who keeps asking with one key counts again after this long, or a pool that had shrunk would never hear of it.
const RETRIES_WITHIN: Duration = Duration::from_secs(30);

pub struct ArrivalCounter {
    epoch: Instant,
    /// By pool UID, and ticks since the epoch.
    unwritten: Mutex<HashMap<(String, u64), Arrival>>,
    has_news: Notify,
    /// The hashed keys of calls that found no pod, and have got none since.
    unserved: Cache<u64, ()>,
    hasher: RandomState,
}

/// A call that has just learnt how many pods the pool has for it.
pub struct Attempt<'a> {
    pub request: &'a Request,
    pub pool: &'a Pool,
    pub spec: &'a PoolSpec,
    pub began: Instant,
    pub found: usize,
    /// No earlier attempt was of this call.
    pub is_first: bool,
}

impl ArrivalCounter {
    pub fn new() -> ArrivalCounter {
        let unserved = Cache::builder().max_capacity(10_000).eviction_policy(EvictionPolicy::lru());
        ArrivalCounter {
            epoch: Instant::now(),
            unwritten: Mutex::default(),
            has_news: Notify::new(),
            unserved: unserved.time_to_live(RETRIES_WITHIN).build(),
            hasher: RandomState::new(),
        }
    }

    /// Returns what the attempt adds to the hit rate, if it is the one that counts for its call.
    pub fn note(&self, attempt: Attempt) -> Option<Arrival> {
        let Attempt { request, pool, spec, began, found, is_first } = attempt;
        if self.follow_key(request, pool, found > 0) || !is_first {
            return None;
        }
        let arrival = Arrival::of(request.size, found, spec);
        if spec.auto_warm.is_some() {
            let tick = (began.saturating_duration_since(self.epoch).as_millis() / TICK.as_millis()) as u64;
            let mut unwritten = self.unwritten.lock();
            let sum = unwritten.entry((pool.uid.clone(), tick)).or_default();
            *sum = Arrival { hits: sum.hits + arrival.hits, misses: sum.misses + arrival.misses };
            self.has_news.notify_one();
        }
        Some(arrival)
    }

    /// Returns whether a call with this key has lately gone without a pod.
    fn follow_key(&self, request: &Request, pool: &Pool, is_served: bool) -> bool {
        let Some(key) = &request.key else { return false };
        let key = self.hasher.hash_one((&pool.uid, &request.holder, key, request.batch));
        match is_served {
            true => self.unserved.remove(&key).is_some(),
            false => !self.unserved.entry(key).or_insert(()).is_fresh(),
        }
    }

    /// The demand bypasses the outbox, since waking that would cut short every other pool's yield to a burst.
    pub async fn relay(&self, store: &Store, bus: &Bus) -> ! {
        loop {
            self.has_news.notified().await;
            sleep(TICK).await;
            let demand = |pool_uid| (News::Demand { pool_uid }, String::new());
            let demands = Vec::from_iter(self.write(store).await.into_iter().map(demand));
            // The outbox reports a failing bus, and the provisioner's timer makes up for a lost demand.
            let _ = tokio::join!(timeout(BETWEEN_WRITES, bus.publish_all(&demands)), sleep(BETWEEN_WRITES));
        }
    }

    /// Returns the pools' UIDs. A write that fails is not repeated: it may have committed, and its calls would count
    /// twice.
    pub async fn write(&self, store: &Store) -> BTreeSet<String> {
        let unwritten = std::mem::take(&mut *self.unwritten.lock());
        let arrived = Vec::from_iter(unwritten.into_iter().map(|((pool_uid, tick), pods)| {
            let at = self.epoch + Duration::from_millis(tick * TICK.as_millis() as u64);
            Arrived { pool_uid, ago: at.elapsed(), pods }
        }));
        if !arrived.is_empty()
            && let Err(error) = store.record_arrivals(&arrived).await
        {
            tracing::warn!(%error, "cannot record the latest arrivals");
            return BTreeSet::new();
        }
        arrived.into_iter().map(|it| it.pool_uid).collect()
    }
}
