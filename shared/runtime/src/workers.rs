//! One loop per key, so that a slow pod or pool delays no other. A notification only wakes the loop,
//! which reads the state again.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

pub trait Job: Send + Sync + 'static {
    type Key: Clone + Eq + Hash + Send + Sync;
    /// What a key's loop remembers between steps.
    type Memory: Default + Send;

    /// Returns when to run next at the latest, or `None` to end the loop. `woken`: something may have changed.
    fn step(
        &self,
        key: &Self::Key,
        memory: &mut Self::Memory,
        woken: bool,
    ) -> impl Future<Output = Option<Duration>> + Send;

    /// Cuts the pause short, for a loop whose own work goes on between its steps.
    fn step_is_due(_: &mut Self::Memory) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

pub struct Workers<J: Job> {
    pub job: J,
    running: Mutex<HashMap<J::Key, watch::Sender<()>>>,
}

impl<J: Job> Workers<J> {
    pub fn new(job: J) -> Arc<Workers<J>> {
        Arc::new(Workers { job, running: Mutex::default() })
    }

    /// Runs a step soon, starting the key's loop if there is none.
    pub fn wake(self: &Arc<Self>, key: J::Key) {
        let mut running = self.running.lock();
        running.entry(key.clone()).or_insert_with(|| self.spawn(key)).send_replace(());
    }

    /// Starts the key's loop if there is none, and else leaves it to its own pace.
    pub fn ensure(self: &Arc<Self>, key: J::Key) {
        self.running.lock().entry(key.clone()).or_insert_with(|| self.spawn(key));
    }

    fn spawn(self: &Arc<Self>, key: J::Key) -> watch::Sender<()> {
        let (waker, mut wakes) = watch::channel(());
        let workers = self.clone();
        tokio::spawn(async move {
            let mut memory = J::Memory::default();
            let mut woken = true;
            loop {
                wakes.mark_unchanged();
                // Boxed, so that an idle loop does not keep a whole step's state.
                if let Some(pause) = Box::pin(workers.job.step(&key, &mut memory, woken)).await {
                    woken = tokio::select! {
                        biased;
                        _ = wakes.changed() => true,
                        () = J::step_is_due(&mut memory) => true,
                        () = tokio::time::sleep(pause) => false,
                    };
                    continue;
                }
                let mut running = workers.running.lock();
                woken = wakes.has_changed().unwrap_or(false);
                if !woken {
                    running.remove(&key);
                    return;
                }
            }
        });
        waker
    }
}

/// Runs `work` now, and again `period` after each run.
pub async fn every<F: Future<Output = Result<(), impl std::fmt::Display>>>(
    period: Duration,
    what: &str,
    mut work: impl FnMut() -> F,
) -> ! {
    let mut failing = false;
    loop {
        let outcome = work().await.map_err(|error| error.to_string());
        match (&outcome, failing) {
            (Err(error), false) => tracing::warn!(error, "cannot {what}; will keep trying"),
            (Ok(()), true) => tracing::info!("can {what} again"),
            _ => {}
        }
        failing = outcome.is_err();
        tokio::time::sleep(period).await;
    }
}
