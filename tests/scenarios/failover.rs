//! A streaming replica of Postgres is promoted under live leases, and nobody runs `warmpod recover`.

use crate::prelude::*;

const SETUP: Scenario = Scenario { own_postgres: true, ..Scenario::REPLICATED };

/// It retries, as a caller does through a failover.
async fn acquire(stack: &Stack, replica: usize, pool: &str, key: &str) -> Lease {
    let (client, options) =
        (stack.client_of(replica, &stack.token), || patiently().key(key).ttl(seconds(600)));
    until("a pod is granted", async || client.acquire(pool, options()).await.ok()).await
}

async fn pod_names(stack: &Stack) -> BTreeSet<String> {
    let pods = stack.kubernetes.list("pods").await;
    pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().into()).collect()
}

/// The provisioners are down while the lost leases are granted, so no label on a pod tells of them.
async fn lose_leases_that_left_no_trace(stack: &Stack, restarted: &str) {
    tokio::join!(
        stack.fill("p", json!({"warm": 1, "max": 6})),
        stack.fill("shared", json!({"max": 3, "sharing": {"slots": 1}})),
    );
    let known = acquire(stack, 0, "p", "known").await;
    stack.free_pods("p", 1).await;
    let replica = stack.postgres().replicate().await;
    replica.fall_behind().await;
    stack.replicas("provisioner").into_iter().for_each(Process::kill);
    let (lost, sharer) = (acquire(stack, 0, "p", "lost").await, acquire(stack, 0, "shared", "lost").await);

    stack.replicas(restarted).into_iter().for_each(Process::kill);
    stack.postgres().link.cut().await;
    // The callers are already asking, of the cache that granted nothing too.
    let (next, next_sharer, ()) =
        tokio::join!(acquire(stack, 1, "p", "next"), acquire(stack, 1, "shared", "next"), async {
            stack.postgres().fail_over(replica).await;
            join_all(stack.replicas(restarted).into_iter().map(Process::start)).await;
        });
    assert_ne!(pod_of(&next), pod_of(&lost));
    assert_ne!(pod_of(&next_sharer), pod_of(&sharer));

    let renew = async |lease: &Lease| {
        let is_answer = |reply: &Result<Lease, warmpod_client::Error>| {
            reply.as_ref().err().is_none_or(|error| error.reason != Reason::StoreUnavailable)
        };
        until("the cache answers", async || Some(stack.client.renew(&lease.id, None).await).filter(is_answer))
            .await
    };
    assert_eq!(pod_of(&renew(&known).await.unwrap()), pod_of(&known));
    assert_eq!(renew(&lost).await.unwrap_err().reason, Reason::LeaseNotFound);
    let refill = acquire(stack, 0, "p", "refill").await;
    assert_ne!(pod_of(&refill), pod_of(&lost));
    assert_kept(stack, &[&known, &lost, &sharer, &next, &next_sharer, &refill]).await;
}

#[test]
fn caches_that_outlive_a_lagging_replicas_promotion_grant_no_held_pod_again() {
    SETUP.run(async |stack| lose_leases_that_left_no_trace(stack, "provisioner").await);
}

#[test]
fn services_that_all_restart_with_a_lagging_replicas_promotion_grant_no_held_pod_again() {
    SETUP.run(async |stack| lose_leases_that_left_no_trace(stack, "").await);
}

#[test]
fn after_a_lagging_replicas_promotion_a_full_pool_refills_around_its_held_pods() {
    SETUP.run(async |stack| {
        let lease = json!({"ttl": "5s"});
        let (pods, _) = tokio::join!(
            stack.fill("p", json!({"warm": 2, "max": 2, "lease": lease})),
            stack.fill("shared", json!({"max": 3, "sharing": {"slots": 1}, "lease": lease})),
        );
        let replica = stack.postgres().replicate().await;
        replica.fall_behind().await;
        let (lost, sharer) =
            (acquire(stack, 0, "p", "lost").await, acquire(stack, 1, "shared", "lost").await);
        join_all([&lost, &sharer].map(|lease| labelled(stack, lease))).await;
        stack.postgres().fail_over(replica).await;

        // Only the pod that nobody holds can make room for this one.
        let next = acquire(stack, 1, "p", "next").await;
        assert!(pods.iter().all(|pod| pod.name != pod_of(&next)));
        assert_ne!(pod_of(&acquire(stack, 0, "shared", "next").await), pod_of(&sharer));
        assert_kept(stack, &[&lost, &sharer, &next]).await;
    });
}

#[test]
fn a_failover_that_loses_nothing_sets_nothing_aside() {
    SETUP.run(async |stack| {
        tokio::join!(
            stack.fill("p", json!({"warm": 3, "max": 3})),
            stack.fill("shared", json!({"max": 1, "sharing": {"slots": 2}})),
        );
        let (before, replica) = (pod_names(stack).await, stack.postgres().replicate().await);
        let (held, sharer) =
            (acquire(stack, 0, "p", "held").await, acquire(stack, 1, "shared", "held").await);
        stack.postgres().switch_over(replica).await;

        assert!(before.contains(pod_of(&acquire(stack, 1, "p", "next").await)));
        assert_eq!(pod_of(&acquire(stack, 0, "shared", "next").await), pod_of(&sharer));
        assert_eq!(acquire(stack, 1, "p", "held").await.id, held.id);
        throughout(seconds(6), async || {
            let pods = until("pods are listed", async || stack.client.pods(None, true).await.ok()).await;
            assert!(pods.iter().all(|pod| pod.state() == PodState::Ready && !pod.draining), "{pods:?}");
            assert_eq!(pod_names(stack).await, before);
        })
        .await;
    });
}
