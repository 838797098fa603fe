//! Granting: pick a candidate, probe it, commit the lease. It touches neither Kubernetes nor NATS.

mod acquisition;
mod queue;
mod refusal;
mod shelf;
mod trial;

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use warmpod_api::{Error, Reason};
use warmpod_model::Lease;
use warmpod_runtime::metrics::{Counters, Timings};

use self::acquisition::Acquisition;
use self::queue::Queue;
use self::shelf::Shelf;
use self::trial::SlowNodes;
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
}

pub struct Granted {
    pub lease: Lease,
    /// False if the key named this lease already.
    pub created: bool,
    pub waited: bool,
}

pub struct Granter {
    ledger: Arc<Ledger>,
    shelves: moka::sync::Cache<(String, String), Arc<Shelf>>,
    slow_nodes: Arc<SlowNodes>,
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
        let shelves =
            moka::sync::Cache::builder().max_capacity(10_000).time_to_idle(Duration::from_secs(600)).build();
        let queue = Queue::new(ledger.clone(), max_waiters);
        Granter { ledger, shelves, slow_nodes: Arc::default(), queue, max_staleness, closing }
    }

    pub async fn acquire(&self, wish: Wish<'_>) -> Result<Granted, Error> {
        let shelf = self.shelves.get_with((wish.namespace.into(), wish.pool.into()), Arc::default);
        Acquisition::new(self, shelf, wish).run().await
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
