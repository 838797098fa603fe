//! A warm acquire beside the least that a pool built on the API server must do: one guarded pod patch.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;
use warmpod_client::Acquire;
use warmpod_tests::pools::assert_answers;
use warmpod_tests::{Stack, eventually, seconds};

use crate::samples::Samples;
use crate::target;

const PODS: usize = 30;
const ROUNDS: usize = 8;
const COLD_STARTS: usize = 10;
/// Enough for the work that a call leaves behind, such as the kubelet's, to be done before the next.
const SPACING: Duration = Duration::from_millis(100);

pub async fn measure(stack: &Stack) -> bool {
    println!("One caller, over gRPC; {PODS} real pods a round, in a pool at its max");
    let probe = json!({"httpGet": {"port": "http", "path": "/healthz"}});
    stack.apply("warm", json!({"warm": PODS, "max": PODS, "probe": probe})).await;
    let mut series: [(Samples, Samples); 2] = Default::default();
    for round in 0..ROUNDS {
        let (acquires, patches) = &mut series[round % 2];
        run_round(stack, [Duration::ZERO, SPACING][round % 2], acquires, patches).await;
    }
    stack.kubernetes.delete("warmpools/warm").await;
    eventually("its pods are gone", async || stack.kubernetes.list("pods").await.is_empty()).await;

    let mut met = true;
    for ((acquires, patches), pace) in series.iter().zip(["back to back", "100 ms apart"]) {
        acquires.print(&format!("warm acquire, {pace}"));
        patches.print(&format!("pod patch, {pace}"));
        let ratio = acquires.percentile(50).div_duration_f64(patches.percentile(50));
        met &= target("median acquire over median patch", format!("{ratio:.2}"), "at most 0.5", ratio <= 0.5);
    }

    stack.apply("cold", json!({"warm": 0, "probe": probe})).await;
    let mut cold = Samples::default();
    for _ in 0..COLD_STARTS {
        let lease = cold.time(stack.client.acquire("cold", Acquire::default())).await.expect("a pod starts");
        stack.client.release(&lease.id).await.expect("the lease ends");
        eventually("its pod is gone", async || stack.kubernetes.list("pods").await.is_empty()).await;
    }
    cold.print("cold acquire");
    met
}

/// Patches each free pod once, then leases them all, then gives them back.
async fn run_round(stack: &Stack, spacing: Duration, acquires: &mut Samples, patches: &mut Samples) {
    let pause = async || {
        // Even a sleep of nothing waits for the timer's next tick.
        if !spacing.is_zero() {
            sleep(spacing).await;
        }
    };
    stack.free_pods("warm", PODS).await;
    sleep(seconds(3)).await;
    for pod in stack.kubernetes.list("pods").await {
        let path = format!("pods/{}", pod["metadata"]["name"].as_str().expect("a pod has a name"));
        let patch = json!({"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"], "labels": {"claimed": "yes"}}});
        patches.time(stack.kubernetes.patch(&path, patch)).await;
        pause().await;
    }
    sleep(seconds(2)).await;
    let mut leases = Vec::new();
    for _ in 0..PODS {
        let acquire = stack.client.acquire("warm", Acquire::default().wait(Duration::ZERO));
        leases.push(acquires.time(acquire).await.expect("the pool is warm"));
        pause().await;
    }
    for lease in &leases {
        assert_answers(lease).await;
        stack.client.release(&lease.id).await.expect("the lease ends");
    }
}
