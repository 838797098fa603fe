//! Publishes the events that have committed, whichever service wrote them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use warmpod_bus::{Bus, News};
use warmpod_runtime::telemetry;
use warmpod_store::Store;

const BATCH: usize = 256;
/// For the provisioner's events, and those that a dead replica left.
const POLL: Duration = Duration::from_millis(500);
/// Labelling and refill yield to a burst: a grant's event waits until no grant has come for this long,
/// and 2 ms more for each that has come, since a burst's grants come in batches.
const LINGER: Duration = Duration::from_millis(20);
/// A lone grant's pod is best labelled before the next caller comes. A burst's first grant often commits alone too,
/// and is told apart by the acquires that are still under way.
const LINGER_ALONE: Duration = Duration::from_millis(4);
const LONGEST_LINGER: Duration = Duration::from_secs(1);
const LONGEST_LULL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Outbox {
    now: Notify,
    soon: Notify,
    /// Since the last lull.
    grants: AtomicU64,
    acquires: TaskTracker,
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

    /// The acquire counts as under way until this is dropped.
    pub fn note_acquire(&self) -> TaskTrackerToken {
        self.acquires.token()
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
                if self.is_granting_within(POLL).await {
                    let _ = timeout(LONGEST_LINGER, self.lull()).await;
                }
                self.grants.store(0, Ordering::Relaxed);
            };
            tokio::select! {
                () = self.now.notified() => {}
                () = soon => {}
            }
        }
    }

    /// Returns when grants have stopped coming.
    async fn lull(&self) {
        let grants = || self.grants.load(Ordering::Relaxed);
        if grants() == 1 && !self.is_granting_within(LINGER_ALONE).await && self.acquires.is_empty() {
            return;
        }
        let linger = || (LINGER + Duration::from_millis(2 * grants())).min(LONGEST_LULL);
        while self.is_granting_within(linger()).await {}
    }

    async fn is_granting_within(&self, span: Duration) -> bool {
        timeout(span, self.soon.notified()).await.is_ok()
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

#[cfg(test)]
mod tests {
    use super::*;

    /// One commit has come, and the relay has been woken by it.
    async fn after_grants(count: usize) -> Outbox {
        let outbox = Outbox::default();
        outbox.flush_soon(count);
        assert!(outbox.is_granting_within(POLL).await);
        outbox
    }

    #[tokio::test(start_paused = true)]
    async fn a_lone_grant_is_published_sooner_than_a_bursts() {
        for (count, is_published) in [(1, true), (2, false)] {
            let outbox = after_grants(count).await;
            drop(outbox.note_acquire());
            assert_eq!(timeout(2 * LINGER_ALONE, outbox.lull()).await.is_ok(), is_published);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_grant_with_acquires_behind_it_lingers_as_a_bursts_does() {
        let outbox = after_grants(1).await;
        let _under_way = outbox.note_acquire();
        let mut lull = std::pin::pin!(outbox.lull());
        assert!(timeout(LINGER, &mut lull).await.is_err());
        outbox.flush_soon(99);
        assert!(timeout(LONGEST_LULL / 2, &mut lull).await.is_err());
        assert!(timeout(LONGEST_LULL, &mut lull).await.is_ok());
    }
}
