//! Whether a service is ready, and whether it is stopping.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

#[derive(Clone, Default)]
pub struct Service {
    ready: Arc<AtomicBool>,
    stop: CancellationToken,
    holds: TaskTracker,
}

impl Service {
    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
        tracing::info!("ready");
    }

    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed) && !self.stop.is_cancelled()
    }

    /// Returns once the work that must finish has.
    pub(crate) async fn stop(&self) {
        tracing::info!("stopping");
        self.stop.cancel();
        self.holds.close();
        self.holds.wait().await;
    }

    pub async fn stopping(&self) {
        self.stop.cancelled().await;
    }

    /// Services are safe to drop at any point, and are on SIGTERM, but not before this work is done.
    pub async fn finish<T>(&self, work: impl Future<Output = T>) -> T {
        self.holds.track_future(work).await
    }

    /// Tries until a dependency is there.
    pub async fn wait_for<T, E: Display, F: Future<Output = Result<T, E>>>(
        &self,
        what: &str,
        mut attempt: impl FnMut() -> F,
    ) -> T {
        let mut pause = Duration::from_millis(50);
        loop {
            match attempt().await {
                Ok(value) => return value,
                Err(error) => tracing::warn!(%error, "waiting for {what}"),
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(2));
        }
    }
}
