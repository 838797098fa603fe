//! Many callers empty a large pool at once, and then patch the same pods.

use std::cell::Cell;
use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::json;
use warmpod_client::{Acquire, Client};
use warmpod_crd::LEASE_LABEL;
use warmpod_tests::pods::Pods;
use warmpod_tests::simulation::Simulation;
use warmpod_tests::{PATIENCE, Stack, seconds};

use crate::callers::{self, Tally, wait_for_pods};
use crate::machine::settle;
use crate::profile::Phase;
use crate::samples::rate;
use crate::{baseline, default_probe, figure, size, target};

pub async fn measure(stack: &Stack) -> bool {
    let (count, caller_count, nodes) = size((2000, 100, 40), (40, 5, 3));
    println!(
        "{count} acquires from {caller_count} callers, on {nodes} simulated nodes; the pool has room to refill; \
         each caller's first call is not counted"
    );
    let (simulation, api) = (Simulation::start(stack, nodes).await, Pods::connect(stack.namespace()).await);
    let (max, template) = (2 * count + caller_count, simulation.template(None));
    stack
        .apply("burst", json!({"warm": count, "max": max, "probe": default_probe(), "template": template}))
        .await;
    wait_for_pods(stack, count, 0).await;
    let clients = callers::connect(stack, caller_count);
    for first in join_all(clients.iter().map(|client| client.acquire("burst", Acquire::default()))).await {
        first.expect("the pool is warm");
    }
    wait_for_pods(stack, count, caller_count).await;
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
    profile.print_per_lease(leases);

    let since_the_end = || format!("{:.1} s", ended.elapsed().as_secs_f64());
    let labelled = async {
        wait_for_labels(&api, caller_count + leases).await;
        figure("after the burst, until every pod is labelled", since_the_end());
    };
    let refilled = async {
        wait_for_pods(stack, count, caller_count + leases).await;
        figure("after the burst, until the pool is full again", since_the_end());
    };
    tokio::join!(labelled, refilled);

    let patches = patch_rate(stack, &api, &granted, caller_count).await;
    simulation.end(stack).await;
    let ratio = acquires / patches;
    no_error & target("rate over the baseline's", format!("{ratio:.1}"), "at least 10", ratio >= 10.0)
}

async fn wait_for_labels(api: &Pods, count: usize) {
    let mut labelled = HashSet::new();
    let watch = async {
        while labelled.len() < count {
            let mut pods = api.watch(&format!("labelSelector={LEASE_LABEL}")).await;
            while labelled.len() < count
                && let Some(pod) = pods.next().await
            {
                labelled.insert(pod.name);
            }
        }
    };
    let patience = PATIENCE + Duration::from_millis(100) * count as u32;
    tokio::time::timeout(patience, watch).await.expect("every leased pod is labelled");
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
