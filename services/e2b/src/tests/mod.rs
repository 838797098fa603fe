//! The rules and the parsers, with no I/O.

mod keys;
mod listing;
mod options;
mod requests;

use std::time::Duration;

use pbjson_types::Timestamp;
use proptest::test_runner::{Config, RngSeed};
use warmpod_client::Lease;
use warmpod_client::v1::lease::State;

use crate::sandbox::OWNER;

const NOW: Duration = Duration::from_secs(1000);

/// Runs from a fixed seed, or from $WARMPOD_SEED.
fn seeded() -> Config {
    let seed = std::env::var("WARMPOD_SEED").map_or(1, |seed| seed.parse().unwrap());
    Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

/// A sandbox's, which began at that second, has 100 s left, and lasts for an hour at most.
fn lease(number: u128, began: i64) -> Lease {
    let time = |seconds| Some(Timestamp { seconds, nanos: 0 });
    Lease {
        id: uuid::Uuid::from_u128(number).to_string(),
        namespace: "team".into(),
        pool: "base".into(),
        state: State::Active.into(),
        labels: [(OWNER.into(), "ann".into())].into(),
        agent_token: format!("token-{number}"),
        created_at: time(began),
        expires_at: time(NOW.as_secs().cast_signed() + 100),
        max_expires_at: time(began + 3600),
        ..Lease::default()
    }
}
