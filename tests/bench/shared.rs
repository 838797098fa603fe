//! Acquire and release on a shared pool of real pods, beside taking and giving back the same pods by patches.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::json;
use sqlx::{Connection, Executor};
use warmpod_client::{Acquire, Client, Error, Lease};
use warmpod_tests::pods::{Pods, Seen};
use warmpod_tests::{Stack, seconds};

use crate::callers::{self, Tally};
use crate::machine::settle;
use crate::profile::Phase;
use crate::samples::rate;
use crate::{baseline, default_probe, figure, size, target};

const SLOTS: usize = 4;
const WINDOWS: usize = 6;
const SNAPSHOT_WINDOWS: usize = 3;
const BACKLOG: &str =
    "SELECT (SELECT count(*) FROM events WHERE NOT published), (SELECT count(*) FROM waiters),
                              (SELECT count(*) FROM leases WHERE slot IS NOT NULL)";

struct Window {
    rate: f64,
    /// At its end.
    backlog: i64,
}

pub async fn measure(stack: &Stack) -> bool {
    let (pods, caller_count, window) = size((32, 64, seconds(10)), (3, 6, seconds(1)));
    println!(
        "{caller_count} callers acquire and release for {:?}, on {pods} real pods of {SLOTS} slots; \
         each caller's first cycle is not counted",
        window * WINDOWS as u32
    );
    let sharing = json!({"slots": SLOTS});
    stack
        .fill("shared", json!({"warm": pods, "max": pods, "probe": default_probe(), "sharing": sharing}))
        .await;
    let clients = callers::connect(stack, caller_count);
    for first in join_all(clients.iter().map(cycle)).await {
        assert!(first.expect("the pool is warm").shared, "the pool is shared");
    }

    let (tally, phase) = (Tally::default(), Phase::announce(stack, "shared").await);
    let windows = run(stack, &clients, &tally, WINDOWS, window).await;
    let profile = phase.end();
    let no_error = tally.report("acquire and release");
    let cycles = rate(tally.successes(), profile.lasted);
    figure("cycles a second", format!("{cycles:.0}"));
    profile.print("the cycles", tally.successes(), "lease");
    let no_error = no_error & beside_a_snapshot(stack, &clients, window, cycles).await;

    let patches = patch_rate(stack, window).await;
    let ratio = cycles / (patches / 2.0);
    let [early, late] = [&windows[..WINDOWS / 2], &windows[WINDOWS / 2..]];
    let total = |half: &[Window]| half.iter().map(|window| window.rate).sum::<f64>();
    let worst = |half: &[Window]| half.iter().map(|window| window.backlog).max().unwrap_or_default();
    let (drift, growth) = (total(late) / total(early), worst(late) - worst(early));
    figure("cycles over the baseline's single patches", format!("{:.1}", cycles / patches));
    no_error
        & target("cycles over the baseline's cycles", format!("{ratio:.1}"), "at least 8", ratio >= 8.0)
        & target(
            "rate of the second half over the first",
            format!("{drift:.2}"),
            "at least 0.9",
            drift >= 0.9,
        )
        & target(
            "backlog of the second half, less the first's",
            growth.to_string(),
            "at most one for each caller",
            growth <= caller_count as i64,
        )
}

async fn run(
    stack: &Stack,
    clients: &[Client],
    tally: &Tally,
    count: usize,
    window: Duration,
) -> Vec<Window> {
    let done = Cell::new(false);
    let call = async |client: &Client| {
        while !done.get() {
            tally.time(cycle(client)).await;
        }
    };
    let observe = async {
        let windows = observe(stack, tally, count, window).await;
        done.set(true);
        windows
    };
    tokio::join!(join_all(clients.iter().map(call)), observe).1
}

/// While a snapshot is open, as it is throughout a `pg_dump`, Postgres must keep every row that is replaced.
/// Returns whether there was no error.
async fn beside_a_snapshot(stack: &Stack, clients: &[Client], window: Duration, usual_rate: f64) -> bool {
    println!("The same, with a snapshot held open:");
    let (mut dump, tally) = (stack.database().await, Tally::default());
    let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SELECT FROM leases LIMIT 1";
    dump.execute(begin).await.expect("a snapshot can be taken");
    let windows = run(stack, clients, &tally, SNAPSHOT_WINDOWS, window).await;
    dump.close().await.expect("the connection closes");
    let last = windows[SNAPSHOT_WINDOWS - 1].rate;
    figure("the last window's rate, over that with no snapshot", format!("{:.2}", last / usual_rate));
    tally.report("acquire and release")
}

async fn cycle(client: &Client) -> Result<Lease, Error> {
    let lease = client.acquire("shared", Acquire::default()).await?;
    client.release(&lease.id).await
}

/// Prints each window's rate, and the backlog at its end.
async fn observe(stack: &Stack, tally: &Tally, count: usize, window: Duration) -> Vec<Window> {
    let mut db = stack.database().await;
    let (began, mut windows) = (tokio::time::Instant::now(), Vec::new());
    let mut last = (0, Instant::now());
    for end in (1..=count as u32).map(|passed| window * passed) {
        tokio::time::sleep_until(began + end).await;
        let (before, since) = std::mem::replace(&mut last, (tally.successes(), Instant::now()));
        let rate = rate(last.0 - before, since.elapsed());
        let (outbox, waiters, live): (i64, i64, i64) =
            sqlx::query_as(BACKLOG).fetch_one(&mut db).await.expect("the query is valid");
        let pending =
            join_all(stack.services.iter().map(|service| service.metric("warmpod_bus_pending"))).await;
        let messages = pending.iter().sum::<f64>() as i64;
        println!(
            "  until {:>2} s: {rate:>6.0} cycles a second; \
             outbox {outbox}, in NATS {messages}, waiters {waiters}, live leases {live}",
            end.as_secs()
        );
        windows.push(Window { rate, backlog: outbox + messages + waiters + live });
    }
    windows
}

/// Each pod has one caller, since two would only make each other's guards fail.
async fn patch_rate(stack: &Stack, span: Duration) -> f64 {
    baseline::stop_warmpod(stack).await;
    let api = Pods::connect(stack.namespace()).await;
    let mut pods = api.list().await;
    let cycle = async |pod: &mut Seen| {
        baseline::take(&api, pod).await;
        baseline::give_back(&api, pod).await;
    };
    join_all(pods.iter_mut().map(cycle)).await;
    settle(seconds(20)).await;
    let (phase, began, cycles) = (Phase::begin(stack), Instant::now(), Cell::new(0));
    let call = async |pod: &mut Seen| {
        while began.elapsed() < span {
            cycle(pod).await;
            cycles.set(cycles.get() + 1);
        }
    };
    join_all(pods.iter_mut().map(call)).await;
    let profile = phase.end();
    let cycles = rate(cycles.get(), profile.lasted);
    figure("baseline: cycles a second, with warmpod stopped", format!("{cycles:.0}"));
    figure("baseline: single patches a second", format!("{:.0}", 2.0 * cycles));
    figure("baseline: cores busy", format!("{:.2}", profile.busy_cores()));
    2.0 * cycles
}
