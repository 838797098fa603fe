//! What warmpod adds to a pod's own start, when a caller finds the pool empty.

use std::time::{Duration, Instant};

use futures::StreamExt;
use serde_json::{Value, json};
use warmpod_client::Acquire;
use warmpod_tests::pods::{Pods, Seen};
use warmpod_tests::pools::{assert_answers, condition, pod_of};
use warmpod_tests::{PATIENCE, Stack, seconds};

use crate::machine::settle;
use crate::samples::{Samples, millis};
use crate::{default_probe, size, target};

const WARM_UP: usize = 1;

pub async fn measure(stack: &Stack) -> bool {
    let count = size(10, 2);
    println!(
        "{count} acquires from an empty pool of real pods, after {WARM_UP} that is not counted; \
         a pod's own start lasts from its creation until it is Ready, as a watch sees them"
    );
    stack.apply("cold", json!({"warm": 0, "max": WARM_UP + count, "probe": default_probe()})).await;
    let mut watch = Pods::connect(stack.namespace()).await.watch_whole().await;
    let [mut whole, mut own, mut before, mut after, mut beyond] = <[Samples; 5]>::default();
    // The leases are kept, so that no pod is stopped while another starts.
    let mut leased = Vec::new();
    for index in 0..WARM_UP + count {
        settle(seconds(5)).await;
        let mut next = async |test: fn(&Value) -> bool| loop {
            let pod =
                tokio::time::timeout(PATIENCE, watch.next()).await.ok().flatten().expect("a pod starts");
            let name = Seen::of(&pod).name;
            if !leased.contains(&name) && test(&pod) {
                break (name, Instant::now());
            }
        };
        let is_ready = |pod: &Value| condition(&pod["status"], "Ready")["status"] == "True";
        let began = Instant::now();
        let ((lease, granted), ((_, created), (name, ready))) = tokio::join!(
            async { (stack.client.acquire("cold", Acquire::default().wait(PATIENCE)).await, Instant::now()) },
            async { (next(|_| true).await, next(is_ready).await) },
        );
        let lease = lease.expect("a pod is granted");
        assert_eq!(pod_of(&lease), name, "the pod that was timed is the one granted");
        assert_answers(&lease).await;
        leased.push(name);
        if index >= WARM_UP {
            whole.add(granted - began);
            own.add(ready - created);
            before.add(created - began);
            after.add(granted - ready);
            beyond.add((created - began) + (granted - ready));
        }
    }
    whole.print("cold acquire");
    own.print("the pod's own start");
    before.print("from the call until the pod exists");
    after.print("from Ready until the reply");
    beyond.print("beyond the pod's own start");
    let median = beyond.percentile(50);
    let met = median <= Duration::from_millis(100);
    target("median beyond the pod's own start", millis(median), "at most 100 ms", met)
}
