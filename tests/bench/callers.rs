//! Many callers at once, and what they saw.

use std::time::Instant;

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use warmpod_client::{Client, Error};
use warmpod_tests::Stack;

use crate::samples::Samples;
use crate::target;

/// Each has a connection of its own, and does not retry.
pub fn connect(stack: &Stack, count: usize) -> Vec<Client> {
    (0..count).map(|_| stack.client_of(0, &stack.token)).collect()
}

/// Runs `count` callers on a thread of their own, so that a caller who is timed does not queue behind them.
pub fn aside<T: Send + 'static>(
    stack: &Stack,
    token: &str,
    count: usize,
    work: impl AsyncFnOnce(Vec<Client>) -> T + Send + 'static,
) -> JoinHandle<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("a runtime can be made");
    let clients = {
        // A connection is served by the runtime in which its client was made.
        let _inside = runtime.enter();
        (0..count).map(|_| stack.client_of(0, token)).collect()
    };
    tokio::task::spawn_blocking(move || runtime.block_on(work(clients)))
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
