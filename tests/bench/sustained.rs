//! The rate of single-use leases that a pool can keep up, which the start and end of real pods bound.

use std::cell::Cell;

use futures::future::join_all;
use serde_json::json;
use warmpod_client::{Acquire, Client};
use warmpod_tests::{PATIENCE, Stack, eventually, seconds};

use crate::callers::{self, Tally};
use crate::profile::Phase;
use crate::samples::rate;
use crate::{default_probe, figure, size};

pub async fn measure(stack: &Stack) -> bool {
    let (caller_count, max, span) = size((8, 24, seconds(20)), (2, 4, seconds(8)));
    println!(
        "{caller_count} callers acquire and release single-use real pods, at most {max} at once; \
         timed for {span:?}, once the first {max} are used up"
    );
    stack.apply("used", json!({"warm": caller_count, "max": max, "probe": default_probe()})).await;
    let (clients, tally, done) = (callers::connect(stack, caller_count), Tally::default(), Cell::new(false));
    let call = async |client: &Client| {
        while !done.get() {
            let cycle = async {
                let lease = client.acquire("used", Acquire::default().wait(PATIENCE)).await?;
                client.release(&lease.id).await
            };
            tally.time(cycle).await;
        }
    };
    let observe = async {
        eventually("the first pods are used up", async || tally.successes() >= max).await;
        let (phase, before) = (Phase::begin(stack), tally.successes());
        tokio::time::sleep(span).await;
        done.set(true);
        (tally.successes() - before, phase.end())
    };
    let (_, (leases, profile)) = tokio::join!(join_all(clients.iter().map(call)), observe);
    figure("single-use leases a second, sustained", format!("{:.1}", rate(leases, profile.lasted)));
    figure("cores busy", format!("{:.2}", profile.busy_cores()));
    tally.report("acquire and release")
}
