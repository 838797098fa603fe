//! The leases whose renewal failed through no fault of their holders. Each gets a whole `ttl` more.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warmpod_api::{Error, Reason};
use warmpod_model::{is_name, time_of_lease};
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
    leases: &'a [String],
    began: Instant,
}

impl Excuses {
    pub fn watch<'a>(&'a self, leases: &'a [String]) -> Renewal<'a> {
        Renewal { excuses: self, leases, began: Instant::now() }
    }

    /// Records them, with the heartbeat.
    pub async fn beat(&self, store: &Store) -> Result<()> {
        let leases = Vec::from_iter(self.0.lock().drain());
        store.beat(&leases).await.inspect_err(|_| self.add(&leases))
    }

    fn add(&self, ids: &[String]) {
        let mut leases = self.0.lock();
        let room = MOST.saturating_sub(leases.len());
        leases.extend(ids.iter().filter(|id| time_of_lease(id).is_some() && is_name(id)).take(room).cloned());
    }
}

impl Renewal<'_> {
    pub fn end(mut self, error: Option<&Error>) {
        let leases = std::mem::take(&mut self.leases);
        if error
            .is_some_and(|error| matches!(error.reason, Reason::AuthUnavailable | Reason::StoreUnavailable))
        {
            self.excuses.add(leases);
        }
    }
}

impl Drop for Renewal<'_> {
    fn drop(&mut self) {
        if self.began.elapsed() >= SLOW {
            self.excuses.add(self.leases);
        }
    }
}
