use std::cell::Cell;

use super::*;

#[test]
fn a_pool_grows_by_what_its_calls_need() {
    Scenario::PLAIN.run(async |stack| {
        let (_gateway, caller) = start(stack, PATIENT).await;
        tokio::join!(
            cold_calls_start_as_many_pods_as_they_fill(stack, &caller),
            a_call_does_not_wait_for_a_starting_pod(stack, &caller),
            a_retry_after_a_short_deadline_finds_the_pod_warm(stack, &caller),
        );
    });
}

async fn cold_calls_start_as_many_pods_as_they_fill(stack: &Stack, caller: &Caller) {
    stack.apply("cold", json!({"warm": 0, "max": 10, "sharing": {"slots": 3}})).await;
    let calls = Vec::from_iter((0..7).map(|_| caller.echo(pool("cold"), "until=go")));
    let pods = started(stack, "cold", 3).await;
    arrived(&pods, 7).await;
    join_all(pods.iter().map(|pod| open(pod, "go"))).await;
    join_all(calls).await;
    assert_eq!(stack.events("cold", "Requested").await.len(), 3);
}

async fn a_call_does_not_wait_for_a_starting_pod(stack: &Stack, caller: &Caller) {
    stack.apply("busy", json!({"warm": 0, "max": 2, "sharing": {"slots": 1}, "probe": gated_probe()})).await;
    let first = caller.echo(pool("busy"), "until=go");
    let ready = started(stack, "busy", 1).await;
    open(&ready[0], "ready").await;
    arrived(&ready, 1).await;

    // It starts a pod that never gets ready.
    let second = caller.echo(pool("busy"), "");
    started(stack, "busy", 2).await;
    open(&ready[0], "go").await;
    for echo in [first.await, second.await, caller.echo(pool("busy"), "").await] {
        assert_eq!(echo.pod_uid, ready[0].uid);
    }
}

async fn a_retry_after_a_short_deadline_finds_the_pod_warm(stack: &Stack, caller: &Caller) {
    stack.apply("slow", json!({"warm": 0, "max": 5, "sharing": {"slots": 1}, "probe": gated_probe()})).await;
    let hasty = async || refusal(caller.get(pool("slow"), "/").header("warmpod-timeout", "500ms")).await;
    for _ in 0..3 {
        eventually("a hasty call is told the cause", async || hasty().await.1 == "POOL_STARTING").await;
    }
    let pod = &started(stack, "slow", 1).await[0];
    open(pod, "ready").await;
    stack.event(&pod.name, "Ready").await;
    assert_eq!(caller.echo(pool("slow"), "").await.pod_uid, pod.uid);
    assert_eq!(stack.events("slow", "Requested").await.len(), 1);
}

#[test]
fn gateways_share_the_slots_and_neither_starves_the_other() {
    Scenario::PLAIN.run(async |stack| {
        let pods = stack.fill("p", json!({"warm": 2, "max": 2, "sharing": {"slots": 1}})).await;
        let ((_first, one), (_second, other)) = (start(stack, PATIENT).await, start(stack, PATIENT).await);
        let open_all = async |gate| join_all(pods.iter().map(|pod| open(pod, gate))).await;

        let calls = [one.echo(pool("p"), "until=a"), other.echo(pool("p"), "until=a")];
        arrived(&pods, 2).await;
        let third = async || refusal(one.get(pool("p"), "/echo").header("warmpod-timeout", "500ms")).await;
        eventually("a third call is told of the cap", async || third().await.1 == "POOL_AT_MAX").await;
        assert_eq!((arrivals(&pods[..1]).await, arrivals(&pods[1..]).await), (1, 1));
        open_all("a").await;
        join_all(calls).await;

        // The other gateway holds an idle lease, and would for an hour.
        other.echo(pool("p"), "").await;
        let calls = [one.echo(pool("p"), "until=b"), one.echo(pool("p"), "until=b")];
        arrived(&pods, 5).await;

        // With more callers than slots, no lease of the first gateway is ever idle.
        let served = Cell::new(false);
        let crowd = join_all((0..6).map(async |_| {
            while !served.get() {
                one.echo(pool("p"), "delay=50").await;
            }
        }));
        tokio::join!(crowd, async {
            open_all("b").await;
            join_all(calls).await;
            for _ in 0..3 {
                other.echo(pool("p"), "").await;
            }
            served.set(true);
        });
    });
}

#[test]
fn a_pod_stays_while_it_is_used_and_goes_when_it_is_not() {
    Scenario::PLAIN.run(async |stack| {
        let spec = json!({"warm": 0, "max": 1, "sharing": {"slots": 2}, "idleTimeout": "2s"});
        tokio::join!(stack.apply("p", spec.clone()), stack.apply("rolled", spec));
        let ((_first, caller), (_second, patient)) = (start(stack, &[]).await, start(stack, PATIENT).await);
        let steady = async {
            let pod_uid = caller.echo(pool("p"), "").await.pod_uid;
            throughout(seconds(8), async || assert_eq!(caller.echo(pool("p"), "").await.pod_uid, pod_uid))
                .await;
            eventually("the pool is empty", async || stack.pods("p").await.is_empty()).await;
        };
        let draining = async {
            patient.echo(pool("rolled"), "").await;
            stack.kubernetes.delete("warmpools/rolled").await;
            let is_gone = async || stack.kubernetes.get("warmpools/rolled").await.is_none();
            eventually("the draining lease is given back, and its pool goes", is_gone).await;
        };
        tokio::join!(steady, draining);
    });
}
