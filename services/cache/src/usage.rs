//! Records each pool's usage: the calls that this replica served, and in turn with the others, the pods' seconds.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use warmpod_model::arrival::Arrival;
use warmpod_model::usage::Usage;
use warmpod_model::{Lease, Pool};
use warmpod_store::{Result, Store};

use crate::gauges;

pub const METER_EVERY: Duration = Duration::from_secs(5);
/// The time that a grant or a change of a pod has to commit, before the meter passes it.
const METER_LAG: Duration = Duration::from_secs(2);

/// A grant only counts in memory. The counts are written together, every second.
#[derive(Default)]
pub struct Calls {
    /// By pool UID.
    unwritten: Mutex<BTreeMap<String, Usage>>,
}

impl Calls {
    pub fn note_arrival(&self, pool: &Pool, arrival: Arrival) {
        gauges::count_arrival(pool, arrival);
        self.unwritten.lock().entry(pool.uid.clone()).or_default().note_arrival(arrival);
    }

    /// For a call that made this lease, or a batch with it.
    pub fn note_wait(&self, lease: &Lease, wait: Duration) {
        gauges::count_wait(lease, wait);
        self.unwritten.lock().entry(lease.pool_uid.clone()).or_default().note_wait(wait);
    }

    /// A write that fails is not repeated: it may have committed, and its calls would count twice.
    pub async fn write(&self, store: &Store) -> Result<()> {
        let calls = std::mem::take(&mut *self.unwritten.lock());
        if calls.is_empty() { Ok(()) } else { store.record_calls(&calls).await }
    }
}

/// It leaves alone a meter that another replica has just moved, so more replicas do not mean more readings.
pub async fn meter(store: &Store) -> Result<()> {
    store.meter(METER_LAG, METER_EVERY * 4 / 5).await?.iter().for_each(gauges::count_pod_time);
    Ok(())
}
