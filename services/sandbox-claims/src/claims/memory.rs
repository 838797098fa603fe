//! What a claim's loop remembers from one step to the next.

use std::time::Instant;

use futures::channel::oneshot;
use serde_json::Value;
use tokio::task::JoinSet;
use warmpod_client::Lease;
use warmpod_model::Time;

/// None of it has to survive a crash.
#[derive(Default)]
pub struct Memory {
    /// When this process first saw it, if it had no Sandbox then: by the clock that times its wait, and by the calendar.
    pub first_seen: Option<(Instant, Time)>,
    /// It has had to wait for a pod of its pool.
    pub has_waited: bool,
    pub has_been_ready: bool,
    pub waiting: Option<Waiting>,
    /// The version of the claim that this loop last wrote over.
    pub superseded: String,
    pub failures: u32,
}

pub struct Waiting {
    pub since: Instant,
    pub explained: Instant,
    /// This replica was the one to say that the claim waits.
    pub was_first: bool,
    pub place: Option<Place>,
}

/// Dropping it leaves the queue.
pub struct Place {
    /// The WarmPool, and the claim's generation.
    pub asked: (String, Value),
    pub granted: oneshot::Receiver<Lease>,
    pub _task: JoinSet<()>,
}

impl Waiting {
    pub fn granted(&mut self) -> Option<Lease> {
        let outcome = self.place.as_mut()?.granted.try_recv();
        if !matches!(outcome, Ok(None)) {
            self.place = None;
        }
        outcome.ok().flatten()
    }
}
