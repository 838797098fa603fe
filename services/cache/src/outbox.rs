//! Publishes the events that have committed, whichever service wrote them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use warmpod_bus::{Bus, News};
use warmpod_runtime::telemetry;
use warmpod_store::Store;

const BATCH: usize = 256;
/// For the provisioner's events, and those that a dead replica left.
const POLL: Duration = Duration::from_millis(500);
/// Labelling and refill yield to a burst: a grant's event waits until no grant has come for this long,
/// and 2 ms more for each that has come, since a burst's grants come in batches.
const LINGER: Duration = Duration::from_millis(20);
/// A lone grant is no burst, and its pod is best labelled before the next caller comes.
const LINGER_ALONE: Duration = Duration::from_millis(4);
const LONGEST_LINGER: Duration = Duration::from_secs(1);
const LONGEST_LULL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Outbox {
    now: Notify,
    soon: Notify,
    /// Since the last lull.
    grants: AtomicU64,
    /// Traceparents by pool UID. These are not stored: the provisioner's timer makes up for a lost one.
    demands: Mutex<HashMap<String, String>>,
}

impl Outbox {
    pub fn flush(&self) {
        self.now.notify_one();
    }

    pub fn flush_soon(&self, grants: usize) {
        self.grants.fetch_add(grants as u64, Ordering::Relaxed);
        self.soon.notify_one();
    }

    /// Asks for the pool to be planned again.
    pub fn demand(&self, pool_uid: &str) {
        self.demands.lock().insert(pool_uid.into(), telemetry::current());
        self.flush();
    }

    /// The same, once the grants that are coming have been served.
    pub fn demand_soon(&self, pool_uid: &str) {
        self.demands.lock().entry(pool_uid.into()).or_default();
        self.flush_soon(0);
    }

    pub async fn relay(&self, store: &Store, bus: &Bus) -> ! {
        loop {
            match self.publish(store, bus).await {
                Ok(BATCH) => continue,
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot publish events; will try again");
                    tokio::time::sleep(2 * POLL).await;
                    continue;
                }
            }
            let soon = async {
                if tokio::time::timeout(POLL, self.soon.notified()).await.is_ok() {
                    let lull = async {
                        while tokio::time::timeout(self.linger(), self.soon.notified()).await.is_ok() {}
                    };
                    let _ = tokio::time::timeout(LONGEST_LINGER, lull).await;
                }
                self.grants.store(0, Ordering::Relaxed);
            };
            tokio::select! {
                () = self.now.notified() => {}
                () = soon => {}
            }
        }
    }

    fn linger(&self) -> Duration {
        match self.grants.load(Ordering::Relaxed) {
            1 => LINGER_ALONE,
            grants => (LINGER + Duration::from_millis(2 * grants)).min(LONGEST_LULL),
        }
    }

    async fn publish(&self, store: &Store, bus: &Bus) -> anyhow::Result<usize> {
        let changes = store.unpublished(BATCH).await?;
        let ids: Vec<i64> = changes.iter().map(|change| change.id).collect();
        let demands = std::mem::take(&mut *self.demands.lock());
        let mut news: Vec<_> =
            demands.into_iter().map(|(pool_uid, trace)| (News::Demand { pool_uid }, trace)).collect();
        news.extend(
            changes
                .into_iter()
                .map(|change| (change.trace.clone(), change))
                .map(|(trace, change)| (News::Change(Box::new(change)), trace)),
        );
        if !news.is_empty() {
            bus.publish_all(&news).await?;
        }
        if !ids.is_empty() {
            store.mark_published(&ids).await?;
        }
        Ok(ids.len())
    }
}
