//! A healthy pool's cold starts, before and while a large pool beside it is in trouble. There are no targets.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::time::sleep;
use warmpod_client::Acquire;
use warmpod_tests::pods::Pods;
use warmpod_tests::pools::template;
use warmpod_tests::simulation::Simulation;
use warmpod_tests::{PATIENCE, Stack, seconds};

use crate::baseline::stop_warmpod;
use crate::machine::settle;
use crate::pools::{counts, simulated, wait_for_pods};
use crate::profile::Phase;
use crate::samples::Samples;
use crate::{default_probe, figure, size};

const HEALTHY: &str = "healthy";
const TROUBLED: &str = "troubled";
/// So that no cold start waits for an earlier pod to end.
const HEALTHY_MAX: usize = 20;
const BETWEEN_STARTS: Duration = Duration::from_millis(250);

pub async fn silence(stack: &Stack) -> bool {
    // Every pod's probe is due within 10 s.
    let (count, nodes, span) = size((2000, 20, seconds(25)), (20, 2, seconds(12)));
    println!(
        "{count} pods on {nodes} simulated nodes stop answering at once; cold starts of simulated pods for {span:?}"
    );
    let simulation = Simulation::start(stack, nodes).await;
    stack.apply(HEALTHY, simulated(&simulation, 0, HEALTHY_MAX)).await;
    stack.apply(TROUBLED, simulated(&simulation, count, count)).await;
    wait_for_pods(stack, TROUBLED, count, 0).await;
    let begin = async { simulation.set_silent(|pod| pod.starts_with(TROUBLED)) };
    let suspects = async || counts(stack, TROUBLED).await.map_or(0, |pool| pool.suspect as usize);
    compare(stack, span, begin, "most suspects at once", suspects).await;
    simulation.end(stack).await;
    true
}

pub async fn unschedulable(stack: &Stack) -> bool {
    let (count, span) = size((10_000, seconds(20)), (20, seconds(3)));
    println!("A pool of {count} that the real scheduler cannot place; cold starts of real pods for {span:?}");
    stack.apply(HEALTHY, json!({"warm": 0, "max": HEALTHY_MAX, "probe": default_probe()})).await;
    let template = template(json!({}), json!({"nodeSelector": {"example.com/hardware": "missing"}}));
    let begin = stack.apply(TROUBLED, json!({"warm": count, "max": count, "template": template}));
    let api = Pods::connect(stack.namespace()).await;
    let pending = async || api.list().await.iter().filter(|pod| pod.name.starts_with(TROUBLED)).count();
    compare(stack, span, begin, "most Pending pods", pending).await;
    stop_warmpod(stack).await;
    api.delete_all().await;
    true
}

/// `begin` starts the trouble, and `count` says how many pods it has reached.
async fn compare(
    stack: &Stack,
    span: Duration,
    begin: impl Future<Output = ()>,
    counted: &str,
    count: impl AsyncFn() -> usize,
) {
    // One that is not counted, since a pool's first pod has to prove its template.
    cold_starts(stack, Duration::ZERO).await;
    settle(seconds(5)).await;
    cold_starts(stack, span / 3).await.print("cold start, before");

    let phase = Phase::begin(stack);
    begin.await;
    let watch = async {
        let (began, mut most) = (Instant::now(), 0);
        while began.elapsed() < span {
            sleep(seconds(2)).await;
            most = most.max(count().await);
        }
        most
    };
    let (meanwhile, most) = tokio::join!(cold_starts(stack, span), watch);
    meanwhile.print("cold start, meanwhile");
    figure(counted, most.to_string());
    figure("cores busy meanwhile", format!("{:.2}", phase.end().busy_cores()));
}

/// At least one.
async fn cold_starts(stack: &Stack, span: Duration) -> Samples {
    let (began, mut samples) = (Instant::now(), Samples::default());
    while samples.count() == 0 || began.elapsed() < span {
        let lease = samples.time(stack.client.acquire(HEALTHY, Acquire::default().wait(PATIENCE))).await;
        stack.client.release(&lease.expect("a pod is granted").id).await.expect("the lease ends");
        sleep(BETWEEN_STARTS).await;
    }
    samples
}
