//! One caller beside a batch job of another identity, which always has acquires in the queue.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::sleep;
use warmpod_client::{Acquire, Client, Priority};
use warmpod_tests::pools::merge;
use warmpod_tests::simulation::Simulation;
use warmpod_tests::{PATIENCE, Stack, eventually, seconds};

use crate::machine::settle;
use crate::pools::{counts, release_all, simulated};
use crate::profile::{Phase, Profile};
use crate::samples::{Samples, rate};
use crate::series::{PAUSE, WARM_UP};
use crate::{callers, figure, size, target};

const POOL: &str = "flooded";

struct Flood<'a> {
    stack: &'a Stack,
    token: String,
    callers: usize,
    /// How long it keeps a lease.
    hold: Duration,
    warm: usize,
    max: usize,
}

pub async fn measure(stack: &Stack) -> bool {
    let (callers, reserve, max, hold) = size((200, 20, 120, seconds(10)), (10, 2, 6, seconds(2)));
    let (rounds, calls, calls_in_queue) = size((2, 250, 20), (1, 5, 3));
    println!(
        "One caller acquires and releases, {PAUSE:?} apart, in a pool of at most {max} simulated pods with a reserve \
         of {reserve}; alone, and beside {callers} queued LOW acquires whose leases are kept for {hold:?}"
    );
    let (simulation, warm) = (Simulation::start(stack, size(10, 2)).await, 2 * reserve);
    stack.apply(POOL, merge(simulated(&simulation, warm, max), json!({"reserve": reserve}))).await;
    let token = stack.kubernetes.caller("batch-job", &["create"], &[]).await;
    let flood = Flood { stack, token, callers, hold, warm, max };

    let [mut alone, mut beside, mut behind] = <[(Samples, Profile); 3]>::default();
    for _ in 0..rounds {
        flood.clear().await;
        settle(seconds(5)).await;
        time_acquires(stack, calls, &mut alone).await;
        flood.during(Priority::Low, reserve, time_acquires(stack, calls, &mut beside)).await;
    }
    alone.0.print("acquire, alone");
    beside.0.print("acquire, beside the flood");
    let ratio = beside.0.percentile(99).div_duration_f64(alone.0.percentile(99));
    let met = target("p99 beside the flood, over alone", format!("{ratio:.2}"), "at most 2", ratio <= 2.0);
    if !met {
        alone.1.print("alone", alone.0.count(), "timed lease");
        beside.1.print("beside the flood", beside.0.count(), "timed lease");
    }

    println!("With no reserve, behind {callers} queued NORMAL acquires:");
    stack.edit(POOL, json!({"reserve": 0})).await;
    flood.clear().await;
    flood.during(Priority::Normal, 0, time_acquires(stack, calls_in_queue, &mut behind)).await;
    behind.0.print("acquire, behind the queue");
    simulation.end(stack).await;
    met
}

async fn time_acquires(stack: &Stack, count: usize, (samples, profile): &mut (Samples, Profile)) {
    let phase = Phase::begin(stack);
    for index in 0..WARM_UP + count {
        let began = Instant::now();
        let lease = stack.client.acquire(POOL, Acquire::default().wait(PATIENCE)).await;
        if index >= WARM_UP {
            samples.add(began.elapsed());
        }
        stack.client.release(&lease.expect("a pod is granted").id).await.expect("the lease ends");
        sleep(PAUSE).await;
    }
    profile.add(phase.end());
}

impl Flood<'_> {
    /// Does the work once the flood has emptied the pool down to its reserve.
    async fn during(&self, priority: Priority, reserve: usize, work: impl Future<Output = ()>) {
        let ((stop, stopped), hold, share) = (oneshot::channel::<()>(), self.hold, self.max - reserve);
        let job = callers::aside(self.stack, &self.token, self.callers, async move |clients| {
            let granted = Cell::new(0);
            tokio::select! {
                () = keep_queueing(&clients, priority, hold, share, &granted) => {}
                _ = stopped => {}
            }
            granted.get()
        });
        eventually("the flood has emptied the pool", async || {
            counts(self.stack, POOL).await.is_some_and(|pool| {
                // Some pods are always being replaced, and some callers are between two calls.
                let most_of = |count: usize| (count * 3 / 4) as u32;
                pool.ready as usize <= reserve
                    && pool.leased >= most_of(share)
                    && pool.waiting >= most_of(self.callers)
            })
        })
        .await;
        let began = Instant::now();
        work.await;
        let (lasted, waiting) =
            (began.elapsed(), counts(self.stack, POOL).await.expect("the pool exists").waiting);
        drop(stop);
        let granted = rate(job.await.expect("the flood ends").saturating_sub(share), lasted);
        figure("the flood's leases a second, once the pool was empty", format!("{granted:.1}"));
        figure("waiting at the end", waiting.to_string());
    }

    /// Releases what a flood left behind, and waits until the pool is warm.
    async fn clear(&self) {
        eventually("the pool is warm and unused", async || {
            let left = self.stack.client.leases(Some(POOL), false).await.expect("leases can be listed");
            release_all(self.stack, &left).await;
            counts(self.stack, POOL).await.is_some_and(|pool| {
                pool.ready as usize >= self.warm
                    && pool.leased + pool.waiting + pool.starting + pool.terminating == 0
            })
        })
        .await;
    }
}

/// Each caller queues again as soon as it has a lease. `share` is how many leases the pool lets them hold together.
async fn keep_queueing(
    clients: &[Client],
    priority: Priority,
    hold: Duration,
    share: usize,
    granted: &Cell<usize>,
) {
    let call = async |client: &Client| {
        loop {
            let lease = client.acquire(POOL, Acquire::default().priority(priority).wait(PATIENCE)).await;
            let (lease, client) = (lease.expect("the flood is served too"), client.clone());
            granted.set(granted.get() + 1);
            // The first leases are cut short by different amounts, so that pods come free at an even rate.
            let hold = hold.mul_f64(granted.get().min(share) as f64 / share as f64);
            tokio::spawn(async move {
                sleep(hold).await;
                client.release(&lease.id).await.expect("the lease ends");
            });
        }
    };
    join_all(clients.iter().map(call)).await;
}
