use crate::prelude::*;

fn node_of(lease: &Lease) -> &str {
    &lease.pod.as_ref().unwrap().node
}

/// The first is on node-1.
async fn leases_on_both_nodes(stack: &Stack) -> [Lease; 2] {
    let mut found = [None, None];
    until("both nodes have a lease", async || {
        let lease = stack.acquire("p").await;
        if let Some(spare) = found[usize::from(node_of(&lease) == "node-2")].replace(lease) {
            stack.client.release(&spare.id).await.unwrap();
        }
        Some([found[0].clone()?, found[1].clone()?])
    })
    .await
}

#[test]
fn fifty_callers_through_two_replicas_meet_no_contention_and_no_false_empty() {
    Scenario { exclusive: true, ..Scenario::REPLICATED }.run(async |stack| {
        let probe = merge(patient_probe(), json!({"periodSeconds": 60}));
        let clients = [0, 1].map(|replica| stack.client_of(replica, &stack.token));
        let burst = async |pool| {
            stack.fill(pool, json!({"warm": 52, "max": 52, "probe": probe})).await;
            let began = std::time::Instant::now();
            let replies = join_all((0..50).map(|caller| clients[caller % 2].acquire(pool, at_once()))).await;
            (Result::<Vec<_>, _>::from_iter(replies), began.elapsed())
        };
        let leases = match burst("p").await {
            // A call stops trying free pods when its overtime is over. A stalled machine gets there, but not twice.
            (Err(_), took) if took >= warmpod_model::acquire::OVERTIME => burst("again").await.0.unwrap(),
            (leases, _) => leases.unwrap(),
        };
        assert_eq!(BTreeSet::from_iter(leases.iter().map(pod_of)).len(), 50);
        join_all(leases.iter().map(assert_answers)).await;
    });
}

#[test]
fn no_grant_lands_on_a_node_that_lost_power_while_its_pods_are_still_ready() {
    Scenario::EXCLUSIVE.run(async |stack| {
        let probe = merge(quick_probe(), json!({"periodSeconds": 5}));
        stack
            .fill(
                "p",
                json!({"warm": 6, "max": 30, "probe": probe, "suspectGrace": "5s", "template": spread_template()}),
            )
            .await;
        let [stranded, safe] = leases_on_both_nodes(stack).await;
        let (dead, alive): (Vec<_>, Vec<_>) =
            stack.free_pods("p", 6).await.into_iter().partition(|pod| pod.node == "node-1");
        assert!(!dead.is_empty() && !alive.is_empty());

        let cut = PowerCut::of("node-1");
        let first = stack.client.acquire("p", at_once()).await.unwrap();
        assert_eq!(node_of(&first), "node-2");
        assert!(stack.kubernetes.calls_ready(&format!("pods/{}", dead[0].name)).await);
        stack.notice(&stranded, "SILENT").await;
        for _ in 0..6 {
            assert_eq!(node_of(&stack.acquire("p").await), "node-2");
        }
        assert!(
            stack.kubernetes.calls_ready("nodes/node-1").await,
            "replacements came only once Kubernetes had noticed"
        );
        join_all(dead.iter().map(|pod| stack.event(&pod.name, "Retired"))).await;

        eventually("Kubernetes notices", async || {
            stack.notice(&stranded, "SILENT").await.contains("NodeNotReady")
        })
        .await;
        assert!(stack.free_pods("p", 6).await.iter().all(|pod| pod.node == "node-2"));
        let pods = stack.client.pods(None, true).await.unwrap();
        assert!(
            pods.iter()
                .all(|pod| pod.node != "node-2" || pod.state() < PodState::Retired || pod.reason == "Used"),
            "{pods:?}"
        );
        assert!(stack.kubernetes.keeps(pod_of(&stranded)).await);
        assert_answers(&safe).await;

        cut.end(&stack.kubernetes).await;
        stack.notice(&stranded, "RESTARTED").await;
        eventually("the holder's pod is back", async || {
            !stack.lease(&stranded).await.notice_messages.contains_key("SILENT")
        })
        .await;
        assert_answers(&stack.lease(&stranded).await).await;
        join_all(dead.iter().map(|pod| stack.event(&pod.name, "Gone"))).await;
    });
}

#[test]
fn a_cordoned_node_loses_its_free_pods_and_keeps_its_leased_ones() {
    Scenario::EXCLUSIVE.run(async |stack| {
        stack.fill("p", json!({"warm": 4, "template": spread_template()})).await;
        let [drained, other] = leases_on_both_nodes(stack).await;
        let free = stack.free_pods("p", 4).await;
        let _cordon = Cordon::of(&stack.kubernetes, "node-1").await;

        assert_says(&stack.notice(&drained, "DRAINING").await, "node node-1 is cordoned");
        let moved = join_all(
            free.iter().filter(|pod| pod.node == "node-1").map(|pod| stack.event(&pod.name, "Retired")),
        )
        .await;
        assert!(!moved.is_empty() && moved.iter().all(|event| event.reason == "NodeCordoned"));
        assert!(stack.free_pods("p", 4).await.iter().all(|pod| pod.node == "node-2"));
        assert_answers(&drained).await;
        assert!(stack.lease(&other).await.notices.is_empty());

        stack
            .apply(
                "pinned",
                json!({"warm": 2, "template": template(json!({}), json!({"nodeName": "node-1"}))}),
            )
            .await;
        assert_says(&stack.explained("pinned", "Degraded", &["PodsFailing"]).await, "is cordoned");
    });
}
