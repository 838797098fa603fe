//! Many callers empty a large pool at once, one caller takes a batch from it, and then the baseline patches the same pods.

use std::cell::Cell;
use std::collections::HashSet;
use std::time::Instant;

use futures::future::join_all;
use futures::{StreamExt, stream};
use warmpod_client::{Acquire, Client};
use warmpod_tests::pods::Pods;
use warmpod_tests::pools::pod_of;
use warmpod_tests::simulation::Simulation;
use warmpod_tests::{Stack, seconds};

use crate::callers::{self, Tally};
use crate::machine::settle;
use crate::pools::{simulated, wait_for_labels, wait_for_pods};
use crate::profile::Phase;
use crate::samples::{millis, rate};
use crate::{baseline, figure, size, target};

pub async fn measure(stack: &Stack) -> bool {
    let (count, caller_count, batch, nodes) = size((2000, 100, 1000, 40), (40, 5, 20, 3));
    println!(
        "{count} acquires from {caller_count} callers and then one batch of {batch}, on {nodes} simulated nodes; \
         the pool has room to refill; each caller's first call is not counted"
    );
    let (simulation, api) = (Simulation::start(stack, nodes).await, Pods::connect(stack.namespace()).await);
    stack.apply("burst", simulated(&simulation, count, 2 * count + caller_count + batch)).await;
    wait_for_pods(stack, "burst", count, 0).await;
    let clients = callers::connect(stack, caller_count);
    for first in join_all(clients.iter().map(|client| client.acquire("burst", Acquire::default()))).await {
        first.expect("the pool is warm");
    }
    wait_for_pods(stack, "burst", count, caller_count).await;
    wait_for_labels(&api, caller_count).await;

    let (tally, started, granted) = (Tally::default(), Cell::new(0), parking_lot::Mutex::new(HashSet::new()));
    let call = async |client: &Client| {
        while started.replace(started.get() + 1) < count {
            let acquire = async {
                let lease = client.acquire("burst", Acquire::default()).await?;
                Ok(granted.lock().insert(lease.pod.expect("a lease has a pod").name))
            };
            tally.time(acquire).await;
        }
    };
    let phase = Phase::announce(stack, "burst").await;
    join_all(clients.iter().map(call)).await;
    let (ended, profile, leases) = (Instant::now(), phase.end(), tally.successes());
    let granted = granted.into_inner();
    assert_eq!(granted.len(), leases, "no pod is granted twice");
    let no_error = tally.report("acquire");
    let acquires = rate(leases, profile.lasted);
    figure("acquires a second", format!("{acquires:.0}"));
    profile.print("the burst", leases, "lease");

    let since_the_end = || format!("{:.1} s", ended.elapsed().as_secs_f64());
    let labelled = async {
        wait_for_labels(&api, caller_count + leases).await;
        figure("after the burst, until every pod is labelled", since_the_end());
    };
    let refilled = async {
        wait_for_pods(stack, "burst", count, caller_count + leases).await;
        figure("after the burst, until the pool is full again", since_the_end());
    };
    tokio::join!(labelled, refilled);

    let batched = batch_rate(stack, batch).await;
    let patches = patch_rate(stack, &api, &granted, caller_count).await;
    simulation.end(stack).await;
    let [burst, batch] = [acquires / patches, batched / patches];
    no_error
        & target("the burst's rate over the baseline's", format!("{burst:.1}"), "at least 12", burst >= 12.0)
        & target("the batch's rate over the baseline's", format!("{batch:.1}"), "at least 30", batch >= 30.0)
}

/// In leases a second, from the call until its reply is decoded.
async fn batch_rate(stack: &Stack, count: usize) -> f64 {
    let phase = Phase::announce(stack, "batch").await;
    let leases = stack.client.acquire_many("burst", count, None, Acquire::default()).await;
    let (profile, leases) = (phase.end(), leases.expect("the pool is warm"));
    let pods: HashSet<&str> = leases.iter().map(pod_of).collect();
    assert_eq!(pods.len(), count, "each lease of the batch has its own pod");
    let leases = rate(count, profile.lasted);
    figure("the batch", millis(profile.lasted));
    figure("leases a second in the batch", format!("{leases:.0}"));
    profile.print("the batch", count, "lease");
    leases
}

/// One guarded patch of each pod that was granted. The other pods serve to open the connections.
async fn patch_rate(stack: &Stack, api: &Pods, granted: &HashSet<String>, caller_count: usize) -> f64 {
    baseline::stop_warmpod(stack).await;
    let (mut pods, mut others): (Vec<_>, Vec<_>) =
        api.list().await.into_iter().partition(|pod| granted.contains(&pod.name));
    join_all(others.iter_mut().take(caller_count).map(|pod| baseline::take(api, pod))).await;
    settle(seconds(20)).await;
    let phase = Phase::begin(stack);
    stream::iter(&mut pods).for_each_concurrent(caller_count, |pod| baseline::take(api, pod)).await;
    let profile = phase.end();
    let patches = rate(pods.len(), profile.lasted);
    figure("baseline: patches a second, with warmpod stopped", format!("{patches:.0}"));
    figure("baseline: cores busy", format!("{:.2}", profile.busy_cores()));
    patches
}
