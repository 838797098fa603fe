//! Many callers at once, and what they saw.

use std::time::Instant;

use parking_lot::Mutex;
use warmpod_client::v1::Pool;
use warmpod_client::{Client, Error};
use warmpod_tests::{PATIENCE, Stack};

use crate::samples::Samples;
use crate::target;

/// Each has a connection of its own, and does not retry.
pub fn connect(stack: &Stack, count: usize) -> Vec<Client> {
    (0..count).map(|_| stack.client_of(0, &stack.token)).collect()
}

#[derive(Default)]
pub struct Tally {
    /// Of the calls that succeeded.
    pub samples: Mutex<Samples>,
    errors: Mutex<Vec<Error>>,
}

impl Tally {
    pub async fn time<T>(&self, call: impl Future<Output = Result<T, Error>>) {
        let began = Instant::now();
        match call.await {
            Ok(_) => self.samples.lock().add(began.elapsed()),
            Err(error) => self.errors.lock().push(error),
        }
    }

    pub fn successes(&self) -> usize {
        self.samples.lock().count()
    }

    /// Prints the latencies and the errors, and returns whether there was no error.
    pub fn report(&self, what: &str) -> bool {
        self.samples.lock().print(what);
        let errors = self.errors.lock();
        if let Some(first) = errors.first() {
            println!("  the first error: {first}");
        }
        target("errors", errors.len().to_string(), "0", errors.is_empty())
    }
}

/// Waits until the pools together have this many free and leased pods, for as long as they make progress.
pub async fn wait_for_pods(stack: &Stack, free: usize, leased: usize) {
    let (mut last, mut changed) = ((0, 0), Instant::now());
    while last != (free, leased) {
        assert!(
            changed.elapsed() < PATIENCE,
            "stuck at {last:?} free and leased pods, of {:?}",
            (free, leased)
        );
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        // A list may time out while thousands of pods start.
        let Ok(pools) = stack.client.pools().await else { continue };
        let sum = |count: fn(&Pool) -> u32| pools.iter().map(count).sum::<u32>() as usize;
        let counts = (sum(|pool| pool.ready), sum(|pool| pool.leased));
        if counts != last {
            (last, changed) = (counts, Instant::now());
        }
    }
}
