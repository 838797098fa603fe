//! Process 1 of a sandbox. docs/agent.md says what it serves.

mod accounts;
mod connect;
mod error;
mod files;
mod frames;
mod http;
mod metrics;
mod user;

fn main() {}

/// Property tests try the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(49983);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
