//! Pools of thousands of pods, which take longer than a scenario's patience.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::StreamExt;
use serde_json::{Value, json};
use warmpod_client::Lease;
use warmpod_client::v1::Pool;
use warmpod_crd::LEASE_LABEL;
use warmpod_tests::pods::Pods;
use warmpod_tests::simulation::Simulation;
use warmpod_tests::{PATIENCE, Stack};

use crate::default_probe;

/// The spec of a pool that is spread over the simulated nodes, and whose leases outlast a benchmark.
pub fn simulated(simulation: &Simulation, warm: usize, max: usize) -> Value {
    let template = simulation.template(None);
    json!({"warm": warm, "max": max, "probe": default_probe(), "template": template, "lease": {"ttl": "1h"}})
}

/// `None` if the list fails, as it may while thousands of pods start.
pub async fn counts(stack: &Stack, pool: &str) -> Option<Pool> {
    stack.client.pools().await.ok()?.into_iter().find(|it| it.name == pool)
}

/// Waits until the pool has this many free and leased pods and none is ending, for as long as it makes progress.
pub async fn wait_for_pods(stack: &Stack, pool: &str, free: usize, leased: usize) {
    let wanted = Some([free, leased, 0]);
    let (mut last, mut changed) = (None, Instant::now());
    while last != wanted {
        assert!(
            changed.elapsed() < PATIENCE,
            "{pool} is stuck at {last:?} free, leased and ending pods, of {wanted:?}"
        );
        tokio::time::sleep(Duration::from_millis(250)).await;
        let Some(now) = counts(stack, pool).await else { continue };
        let now = Some([now.ready, now.leased, now.terminating].map(|count| count as usize));
        if now != last {
            (last, changed) = (now, Instant::now());
        }
    }
}

/// Waits until this many of the namespace's pods carry a lease's label.
pub async fn wait_for_labels(api: &Pods, count: usize) {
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

pub fn ids(leases: &[Lease]) -> Vec<String> {
    leases.iter().map(|lease| lease.id.clone()).collect()
}

pub async fn release_all(stack: &Stack, leases: &[Lease]) {
    for result in stack.client.release_many(&ids(leases)).await.expect("leases can be released") {
        result.expect("the lease ends");
    }
}
