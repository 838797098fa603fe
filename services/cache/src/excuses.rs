//! The leases whose renewal failed through no fault of their holders. Each gets a whole `ttl` more.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warmpod_api::{Error, Reason};
use warmpod_model::time_of_lease;
use warmpod_store::{Result, Store};

/// Their IDs come from callers who may not have been checked.
const MOST: usize = 100_000;
/// A caller who hangs up sooner was not kept waiting.
const SLOW: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Excuses(Mutex<HashSet<String>>);

/// A renewal in flight. If it is dropped after a long wait, its caller has given up on it.
pub struct Renewal<'a> {
    excuses: &'a Excuses,
    lease: Option<String>,
    began: Instant,
}

impl Excuses {
    pub fn watch(&self, lease: String) -> Renewal<'_> {
        Renewal { excuses: self, lease: time_of_lease(&lease).map(|_| lease), began: Instant::now() }
    }

    /// Records them, with the heartbeat.
    pub async fn beat(&self, store: &Store) -> Result<()> {
        let leases = Vec::from_iter(self.0.lock().drain());
        store.beat(&leases).await.inspect_err(|_| leases.iter().cloned().for_each(|lease| self.add(lease)))
    }

    fn add(&self, lease: String) {
        let mut leases = self.0.lock();
        if leases.len() < MOST && warmpod_model::is_name(&lease) {
            leases.insert(lease);
        }
    }
}

impl Renewal<'_> {
    pub fn end(mut self, error: Option<&Error>) {
        let is_ours =
            |error: &Error| matches!(error.reason, Reason::AuthUnavailable | Reason::StoreUnavailable);
        if let Some(lease) = self.lease.take().filter(|_| error.is_some_and(is_ours)) {
            self.excuses.add(lease);
        }
    }
}

impl Drop for Renewal<'_> {
    fn drop(&mut self) {
        if let Some(lease) = self.lease.take().filter(|_| self.began.elapsed() >= SLOW) {
            self.excuses.add(lease);
        }
    }
}
