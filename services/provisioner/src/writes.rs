//! One pool's writes to Kubernetes, which go on between its plans.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;

/// A write that has not shown in the row by then is made again, by whichever replica notices.
pub const WRITE_PATIENCE: Duration = Duration::from_secs(3);
/// Writes that end together share a plan, and one that came too early is not tried again in a tight loop.
const BEFORE_PLAN: Duration = Duration::from_millis(50);

/// With the name of the pod, of its lease, or of the Service to collect.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Write {
    Create(String),
    Label(String),
    /// Its node is going, so this does not wait for a `Label` that is queued.
    LabelAtOnce(String),
    Unlabel(String),
    Service(String),
    Collect(String),
    /// Of the row, once the kubelet's Events about a pod have been read. A pool has one at a time.
    Warning,
}

#[derive(Default)]
pub struct Writes {
    /// Each returns whether it was attempted.
    in_flight: JoinSet<(Write, bool)>,
    /// When each recent write ended; `None` while it lasts.
    recent: HashMap<Write, Option<Instant>>,
}

impl Writes {
    /// Whether it is in flight, or has only just ended.
    pub fn is_recent(&self, write: &Write) -> bool {
        self.recent.contains_key(write)
    }

    /// Unless the same write is recent.
    pub fn start<F>(&mut self, write: Write, work: impl FnOnce() -> F)
    where
        F: Future<Output = bool> + Send + 'static,
    {
        if !self.is_recent(&write) {
            self.recent.insert(write.clone(), None);
            let work = work();
            self.in_flight.spawn(async move { (write, work.await) });
        }
    }

    /// Lets the writes that ended long enough ago be made again.
    pub fn forget_old(&mut self) {
        while let Some(ended) = self.in_flight.try_join_next() {
            self.note_end(ended);
        }
        self.recent.retain(|_, ended| ended.is_none_or(|ended| ended.elapsed() < WRITE_PATIENCE));
    }

    /// Returns soon after the end of a write that a plan has to follow.
    pub async fn plan_is_due(&mut self) {
        while let Some(ended) = self.in_flight.join_next().await {
            if self.note_end(ended) {
                return tokio::time::sleep(BEFORE_PLAN).await;
            }
        }
        std::future::pending().await
    }

    /// Returns whether a plan has to follow. None has to follow a label, and one that did would label a burst's pods
    /// while its callers are being served.
    fn note_end(&mut self, ended: Result<(Write, bool), JoinError>) -> bool {
        match ended {
            Ok((write, true)) => {
                let is_label = matches!(write, Write::Label(_));
                self.recent.insert(write, Some(Instant::now()));
                !is_label
            }
            Ok((write, false)) => {
                self.recent.remove(&write);
                true
            }
            Err(error) => {
                tracing::error!(%error, "a write to Kubernetes did not end");
                false
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use tokio::time::{sleep, timeout};

    use super::*;

    fn label() -> Write {
        Write::Label("p-1".into())
    }

    async fn is_plan_due(writes: &mut Writes) -> bool {
        timeout(2 * BEFORE_PLAN, writes.plan_is_due()).await.is_ok()
    }

    #[tokio::test(start_paused = true)]
    async fn a_plan_follows_the_end_of_a_write_but_not_a_label_or_a_write_in_flight() {
        let mut writes = Writes::default();
        writes.start(label(), || ready(true));
        writes.start(Write::Create("p-2".into()), async || {
            sleep(3 * BEFORE_PLAN - Duration::from_millis(1)).await;
            true
        });
        assert!(!is_plan_due(&mut writes).await);
        assert!(is_plan_due(&mut writes).await);
        assert!(!is_plan_due(&mut writes).await);
    }

    #[tokio::test(start_paused = true)]
    async fn a_label_that_came_too_early_is_tried_again_after_a_pause() {
        let (mut writes, began) = (Writes::default(), Instant::now());
        writes.start(label(), || ready(false));
        assert!(is_plan_due(&mut writes).await);
        assert_eq!((began.elapsed(), writes.is_recent(&label())), (BEFORE_PLAN, false));
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_is_not_repeated_while_it_lasts_or_has_only_just_ended() {
        let mut writes = Writes::default();
        writes.start(label(), async || {
            sleep(2 * WRITE_PATIENCE).await;
            true
        });
        for (thirds, is_recent) in [(5, true), (2, true), (2, true), (2, false)] {
            sleep(thirds * WRITE_PATIENCE / 3).await;
            writes.forget_old();
            assert_eq!(writes.is_recent(&label()), is_recent);
        }
    }
}
