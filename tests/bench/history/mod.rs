//! Acquire, renew and list, first with no ended lease in the database and then with millions.

mod rows;

use std::time::{Duration, Instant};

use tokio::time::sleep;
use warmpod_client::Acquire;
use warmpod_tests::simulation::Simulation;
use warmpod_tests::{Stack, seconds};

use crate::acquires::Acquires;
use crate::machine::settle;
use crate::pools::{ids, simulated, wait_for_pods};
use crate::profile::{Phase, Profile};
use crate::rest::number;
use crate::samples::Samples;
use crate::series::Spacing;
use crate::{figure, size, target};

/// So that the cache purges none of the history.
pub const CACHE_FLAGS: &[&str] = &["--retention", "48h", "--history-size", "100Gi"];
const POOL: &str = "measured";
const LIMIT: f64 = 1.3;
const BETWEEN_SERIES: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
enum Call {
    Renew,
    ListPool,
    ListNamespace,
}

const CALLS: [(Call, &str); 3] =
    [(Call::Renew, "renew"), (Call::ListPool, "list the pool"), (Call::ListNamespace, "list the namespace")];

/// For each of [`CALLS`].
type Timings = [(Samples, Profile); 3];

pub async fn measure(stack: &Stack) -> bool {
    let (ended, live, nodes) = size((5_000_000, 100, 10), (20_000, 5, 2));
    println!(
        "A pool with {live} live leases, on {nodes} simulated nodes, beside no ended lease and then {ended}"
    );
    let (simulation, max) = (Simulation::start(stack, nodes).await, live + Acquires::pods_needed());
    stack.apply(POOL, simulated(&simulation, max, max)).await;
    wait_for_pods(stack, POOL, max, 0).await;
    let held = stack.client.acquire_many(POOL, live, None, Acquire::default()).await;
    let held = ids(&held.expect("the pool is warm"));
    let time_all = async |state: &str| {
        settle(seconds(20)).await;
        (time_calls(stack, &held, state).await, Acquires::time(stack, POOL, state.into()).await)
    };

    let (calls_before, acquires_before) = time_all("no history").await;
    acquires_before.give_back(stack, POOL, live).await;
    let began = Instant::now();
    rows::insert(stack, ended).await;
    figure("writing the history", format!("{} s", began.elapsed().as_secs()));
    let (calls, acquires) = time_all("with history").await;

    let mut db = stack.database().await;
    let kept = number(&mut db, "SELECT count(*) FROM leases WHERE ended_at IS NOT NULL").await;
    assert!(kept as usize >= ended, "the history was purged down to {kept} leases");
    let bytes = number(&mut db, "SELECT pg_database_size(current_database())").await;
    figure("database size", format!("{} MiB", bytes >> 20));
    let mut met = acquires.is_within(LIMIT, &acquires_before);
    for (((_, name), before), after) in CALLS.iter().zip(&calls_before).zip(&calls) {
        let ratio = after.0.median_over(&before.0);
        if !target(name, format!("{ratio:.2}"), &format!("at most {LIMIT}"), ratio <= LIMIT) {
            before.1.print("no history", before.0.count(), "call");
            after.1.print("with history", after.0.count(), "call");
            met = false;
        }
    }
    simulation.end(stack).await;
    met
}

async fn time_calls(stack: &Stack, held: &[String], state: &str) -> Timings {
    let (rounds, spacing) = (size(10, 1), Spacing::back_to_back(size(30, 2)));
    let list = async |pool| {
        let page = stack.client.leases(pool, false).await.expect("leases can be listed");
        assert_eq!(page.len(), held.len(), "the live leases are listed");
    };
    let mut timings = Timings::default();
    for _ in 0..rounds {
        for ((call, _), (samples, profile)) in CALLS.iter().zip(&mut timings) {
            let make = async |index: usize| match call {
                Call::Renew => drop(stack.client.renew(&held[index], None).await.expect("the lease is live")),
                Call::ListPool => list(Some(POOL)).await,
                Call::ListNamespace => list(None).await,
            };
            let phase = Phase::begin(stack);
            spacing.run(samples, make).await;
            profile.add(phase.end());
            sleep(BETWEEN_SERIES).await;
        }
    }
    for ((_, name), (samples, _)) in CALLS.iter().zip(&timings) {
        samples.print(&format!("{name}, {state}"));
    }
    timings
}
