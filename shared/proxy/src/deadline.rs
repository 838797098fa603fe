//! When a call times out.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// A time that the call's progress may put off. The clones share it.
#[derive(Clone)]
pub struct Deadline {
    at: Arc<Mutex<Instant>>,
    /// How long the call has after each sign of progress. `None`: the deadline is fixed.
    pub silence: Option<Duration>,
    /// When the caller's right to the pod ends, whatever the call is doing.
    pub until: Option<Instant>,
}

impl Deadline {
    pub fn new(at: Instant, silence: Option<Duration>) -> Deadline {
        Deadline { at: Arc::new(Mutex::new(at)), silence, until: None }
    }

    pub fn cut_at(self, until: Option<Instant>) -> Deadline {
        Deadline { until, ..self }
    }

    pub fn at(&self) -> Instant {
        *self.at.lock()
    }

    pub fn note_progress(&self) {
        if let Some(silence) = self.silence {
            *self.at.lock() = Instant::now() + silence;
        }
    }

    pub async fn passed(&self) {
        while Instant::now() < self.at() {
            sleep_until(self.at()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn progress_puts_off_a_deadline_unless_it_is_fixed() {
        let second = Duration::from_secs(1);
        for (silence, lasts) in [(Some(second * 10), 19), (None, 10)] {
            let began = Instant::now();
            let deadline = Deadline::new(began + second * 10, silence);
            tokio::join!(deadline.passed(), async {
                sleep(second * 9).await;
                deadline.note_progress();
            });
            assert_eq!(began.elapsed().as_secs(), lasts);
        }
    }
}
