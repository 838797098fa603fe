//! What callers and holders see when a node dies or a pod hangs.

use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::join_all;
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::time::sleep;
use warmpod_client::v1::lease::Notice;
use warmpod_client::v1::pod::State;
use warmpod_client::{Acquire, Lease};
use warmpod_tests::faults::{PowerCut, signal_server};
use warmpod_tests::pools::{ask, spread_template};
use warmpod_tests::{Stack, seconds};

use crate::samples::{Samples, millis};
use crate::{default_probe, size, target};

const DEAD_NODE: &str = "node-1";
const PERIOD: Duration = seconds(2);
const TIMEOUT: Duration = seconds(1);

pub async fn node_loss(stack: &Stack) -> bool {
    let (warm, calls, probe) = (size(20, 6), size(60, 3), default_probe());
    let pods = stack
        .fill("p", json!({"warm": warm, "max": 3 * warm, "probe": probe, "template": spread_template()}))
        .await;
    let doomed: Vec<_> = pods.iter().filter(|pod| pod.node == DEAD_NODE).collect();
    println!(
        "A node with {} of {warm} warm pods loses power; one acquire a second for {calls} s, with default timings",
        doomed.len()
    );
    // Callers should meet the dead node first, so the older pods of the other one are taken beforehand.
    for _ in pods.iter().take_while(|pod| pod.node != DEAD_NODE) {
        stack.acquire("p").await;
    }
    stack.free_pods("p", warm).await;
    sleep(seconds(3)).await;

    let cut = PowerCut::of(DEAD_NODE);
    let (began, mut tick) = (Instant::now(), tokio::time::interval(seconds(1)));
    let (mut acquires, mut dead, mut refused, mut ready_for) = (Samples::default(), 0, 0, Duration::ZERO);
    for _ in 0..calls {
        tick.tick().await;
        match acquires.time(stack.client.acquire("p", Acquire::default().wait(Duration::ZERO))).await {
            Ok(lease) => {
                let on_dead_node = lease.pod.as_ref().is_some_and(|pod| pod.node == DEAD_NODE);
                dead +=
                    usize::from(on_dead_node || ask(&lease, reqwest::Method::GET, "/", "").await.is_err());
                stack.client.release(&lease.id).await.expect("the lease ends");
            }
            Err(_) => refused += 1,
        }
        if stack.kubernetes.calls_ready(&format!("nodes/{DEAD_NODE}")).await {
            ready_for = began.elapsed();
        }
    }
    let all = stack.client.pods(None, true).await.expect("pods can be listed");
    let healthy_deleted = all
        .iter()
        .filter(|pod| pod.node != DEAD_NODE && pod.state() >= State::Retired && pod.reason != "Used")
        .count();
    cut.end(&stack.kubernetes).await;

    println!("  Kubernetes called the dead node Ready for {} s", ready_for.as_secs());
    acquires.print("acquire, without waiting");
    let slowest = acquires.percentile(100);
    target("dead pods granted", dead.to_string(), "0", dead == 0)
        & target("acquires refused", refused.to_string(), "0", refused == 0)
        & target(
            "slowest warm acquire",
            millis(slowest),
            "under 250 ms",
            slowest < Duration::from_millis(250),
        )
        & target("healthy pods deleted", healthy_deleted.to_string(), "0", healthy_deleted == 0)
}

pub async fn silent_pods(stack: &Stack) -> bool {
    let warm = size(20, 3);
    println!(
        "{warm} leased pods are stopped with SIGSTOP, at random times; probe period {PERIOD:?}, timeout {TIMEOUT:?}"
    );
    let probe = json!({"httpGet": {"port": "http", "path": "/healthz"}, "periodSeconds": PERIOD.as_secs(), "timeoutSeconds": TIMEOUT.as_secs()});
    stack.fill("p", json!({"warm": warm, "max": warm, "probe": probe})).await;
    let leases = join_all((0..warm).map(|_| stack.acquire("p"))).await;
    let freeze = async |lease: &Lease| {
        let mut watch = stack.client.watch(&lease.id).await.expect("the lease can be watched");
        sleep((PERIOD * 5).mul_f64(rand::random())).await;
        signal_server(&lease.pod.as_ref().expect("a lease has a pod").uid, Signal::SIGSTOP);
        let began = Instant::now();
        while !watch
            .next()
            .await
            .expect("the lease lives")
            .expect("the watch lasts")
            .notices()
            .any(|notice| notice == Notice::Silent)
        {}
        began.elapsed()
    };
    let mut notices = Samples::default();
    join_all(leases.iter().map(freeze)).await.into_iter().for_each(|took| notices.add(took));

    notices.print("from silence to the notice");
    let (slowest, limit) = (notices.percentile(100), PERIOD * 2 + TIMEOUT);
    target("slowest notice", millis(slowest), &format!("under {limit:?}"), slowest < limit)
}
