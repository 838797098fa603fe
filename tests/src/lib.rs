//! The test bed: warmpod's five services as processes, on the local cluster, with real Postgres and NATS.
//!
//! Each [`Stack`] has its own namespace, database and NATS server, so scenarios run side by side on one
//! cluster. It all has to run under `deploy/local/cluster exec`, which `make test` sees to.

mod accounts;
mod adapters;
mod certificates;
pub mod claims;
pub mod cluster;
mod e2b;
pub mod faults;
pub mod invariants;
mod kubernetes;
mod link;
pub mod pods;
pub mod pools;
pub mod postgres;
mod process;
mod python;
pub mod registry;
mod scenario;
pub mod simulation;
mod stack;
pub mod tenants;

use std::time::{Duration, Instant};

pub use certificates::make_certificates;
pub use e2b::E2b;
pub use kubernetes::Kubernetes;
pub use process::{Process, binary, free_port};
pub use python::{interpreter_pool, python, sandbox_image};
pub use scenario::Scenario;
pub use stack::{SERVICES, Stack, http};

/// Far beyond what anything takes, on slow and shared cores too. Speed is the benchmark's business.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Polls until `check` gives a value.
pub async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_millis(400)),
        )
        .await;
    }
}

pub async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    until(what, async || check().await.then_some(())).await;
}

/// Repeats assertions for a while, to show that something does not happen.
pub async fn throughout(span: Duration, mut assertions: impl AsyncFnMut()) {
    let began = Instant::now();
    while began.elapsed() < span {
        assertions().await;
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
    assertions().await;
}
