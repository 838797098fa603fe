//! Granting: pick a candidate, probe it, commit the lease. It touches neither Kubernetes nor NATS.

mod acquisition;
mod delivery;
mod queue;
mod refusal;
mod shelf;
mod stalls;
mod statements;
mod trial;

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio_util::sync::CancellationToken;
use warmpod_api::{Error, Reason};
use warmpod_model::{Lease, Metadata};
use warmpod_runtime::metrics::{Counters, Timings};

use self::acquisition::Acquisition;
use self::queue::Queue;
use self::shelf::Shelf;
use self::statements::{Grants, Releases};
use self::trial::Pace;
use crate::api::store_error;
use crate::ledger::Ledger;

static DURATION: LazyLock<Timings> = LazyLock::new(|| {
    Timings::new("acquire_duration_seconds", "Successful acquires", "start", &["warm", "cold", "repeat"])
});
static REFUSALS: LazyLock<Counters> = LazyLock::new(|| {
    let expected = [
        Reason::PoolAtMax,
        Reason::PoolStarting,
        Reason::PoolUnhealthy,
        Reason::QueueFull,
        Reason::ViewStale,
    ];
    Counters::new("acquire_refusals", "Refused acquires", "reason", &expected.map(Reason::as_str))
});

/// A checked acquire request.
pub struct Wish<'a> {
    pub namespace: &'a str,
    pub pool: &'a str,
    pub holder: &'a str,
    pub key: Option<&'a str>,
    pub wait: Duration,
    pub ttl: Option<Duration>,
    pub metadata: &'a Metadata,
    pub payload: Bytes,
}

pub struct Granted {
    pub lease: Lease,
    /// False if the key named this lease already.
    pub created: bool,
    pub waited: bool,
}

pub struct Granter {
    ledger: Arc<Ledger>,
    shelves: Cache<(String, String), Arc<Shelf>>,
    /// Shared leases that were lately granted here, by ID, so that their release needs no read.
    recent: Cache<String, Arc<Lease>>,
    pace: Arc<Pace>,
    queue: Queue,
    max_staleness: Duration,
    closing: CancellationToken,
}

impl Granter {
    pub fn new(
        ledger: Arc<Ledger>,
        max_staleness: Duration,
        max_waiters: usize,
        closing: CancellationToken,
    ) -> Granter {
        LazyLock::force(&DURATION);
        LazyLock::force(&REFUSALS);
        let shelves = Cache::builder().max_capacity(10_000).eviction_policy(EvictionPolicy::lru());
        let shelves = shelves.time_to_idle(Duration::from_secs(600)).build();
        let recent = Cache::builder().max_capacity(4096).eviction_policy(EvictionPolicy::lru()).build();
        let queue = Queue::new(ledger.clone(), max_waiters);
        Granter { ledger, shelves, recent, pace: Arc::default(), queue, max_staleness, closing }
    }

    pub async fn acquire(&self, wish: Wish<'_>) -> Result<Granted, Error> {
        let shelf = self.shelf(wish.namespace, wish.pool);
        let granted = Acquisition::new(self, &shelf, wish).run().await?;
        if !granted.created {
            self.ledger.witnesses.note_active(&granted.lease);
        }
        if granted.lease.shared {
            self.recent.insert(granted.lease.id.clone(), Arc::new(granted.lease.clone()));
        }
        Ok(granted)
    }

    /// A shared lease as it was granted. Whose it is and what it holds never change.
    pub fn recall(&self, namespace: &str, id: &str) -> Option<Arc<Lease>> {
        self.recent.remove(id).filter(|lease| lease.namespace == namespace)
    }

    /// Frees a shared lease's slot. `None` if the lease has ended, or something else is changing it.
    pub async fn release(&self, lease: Arc<Lease>) -> Result<Option<Lease>, Error> {
        let shelf = self.shelf(&lease.namespace, &lease.pool);
        let (lease, released) = shelf.releases.submit(lease).await.map_err(store_error)?;
        if let Some(slot) = lease.slot.filter(|_| released.is_some()) {
            shelf.note_release(&lease.pod, slot);
            self.ledger.restocked.raise(&lease.pool_uid);
        }
        Ok(released)
    }

    fn shelf(&self, namespace: &str, pool: &str) -> Arc<Shelf> {
        self.shelves.get_with((namespace.into(), pool.into()), || {
            let grants = Grants { ledger: self.ledger.clone(), max_staleness: self.max_staleness };
            Arc::new(Shelf::new(grants, Releases(self.ledger.clone())))
        })
    }

    pub async fn keep_waiting(&self) -> warmpod_store::Result<()> {
        self.queue.keep_alive().await
    }
}

/// Counts an acquire that began at `began`, and returns how it started.
pub fn record(outcome: &Result<Granted, Error>, began: Instant) -> Option<&'static str> {
    let start = match outcome {
        Ok(Granted { created: false, .. }) => "repeat",
        Ok(Granted { waited: true, .. }) => "cold",
        Ok(_) => "warm",
        Err(error) => {
            REFUSALS.inc(error.reason.as_str());
            return None;
        }
    };
    DURATION.observe(start, began.elapsed());
    Some(start)
}
