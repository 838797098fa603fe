//! A database that was lost, or went back in time, under live leases.

use crate::prelude::*;

async fn stop_services(stack: &Stack) {
    join_all(stack.services.iter().map(Process::stop)).await;
}

/// Returns once warmpod has rows for all that exist, and calls this many pools by name.
async fn start_services(stack: &Stack, pools: usize) {
    join_all(stack.services.iter().map(Process::start)).await;
    let existing = stack.kubernetes.list("pods").await;
    eventually("warmpod knows the pools and their pods", async || {
        let knows = |pods: Vec<warmpod_client::v1::Pod>| {
            existing.iter().all(|object| pods.iter().any(|pod| object["metadata"]["name"] == *pod.name))
        };
        stack.client.pools().await.is_ok_and(|known| known.len() == pools)
            && stack.client.pods(None, true).await.is_ok_and(knows)
    })
    .await;
}

async fn await_refusal_at_max(stack: &Stack, pool: &str) {
    eventually("the pool is at its max", async || stack.refusal(pool).await.reason == Reason::PoolAtMax)
        .await;
}

#[test]
fn after_a_restore_no_existing_pod_is_granted_and_holders_keep_theirs() {
    Scenario::PLAIN.run(async |stack| {
        let (before, _) = tokio::join!(
            stack.fill("p", json!({"warm": 2, "max": 2})),
            stack.fill("shared", json!({"max": 1, "sharing": {"slots": 1}})),
        );
        let known = stack.acquire("p").await;
        let backup = stack.back_up().await;
        // The backup shows these pods as free, and has never heard of the last.
        let (unknown, sharer) = (stack.acquire("p").await, stack.acquire("shared").await);
        stack.edit("p", json!({"max": 3})).await;
        let newer = stack.acquire("p").await;
        join_all([&unknown, &sharer, &newer].map(|lease| labelled(stack, lease))).await;

        stop_services(stack).await;
        stack.restore(&backup).await;
        start_services(stack, 2).await;

        await_refusal_at_max(stack, "p").await;
        await_refusal_at_max(stack, "shared").await;
        assert_eq!(pod_of(&stack.client.renew(&known.id, None).await.unwrap()), pod_of(&known));
        assert_eq!(stack.client.renew(&unknown.id, None).await.unwrap_err().reason, Reason::LeaseNotFound);

        // One way to make room is to raise max, and another to delete a pod that nobody uses any more.
        stack.edit("p", json!({"warm": 0, "max": 4})).await;
        let fresh = stack.acquire("p").await;
        assert!(before.iter().all(|pod| pod.name != pod_of(&fresh)) && pod_of(&fresh) != pod_of(&newer));
        assert_kept(stack, &[&known, &unknown, &newer, &sharer]).await;
        stack.kubernetes.delete(&format!("pods/{}", pod_of(&sharer))).await;
        assert_ne!(pod_of(&stack.acquire("shared").await), pod_of(&sharer));

        // The holder of a lost lease frees its place by releasing it.
        assert_eq!(stack.client.release(&unknown.id).await.unwrap_err().reason, Reason::LeaseNotFound);
        stack.event(pod_of(&unknown), "Gone").await;
    });
}

#[test]
fn a_running_cache_notices_a_restore_and_the_pool_refills_though_it_was_full() {
    Scenario::PLAIN.run(async |stack| {
        // The backup has two pods that were only requested.
        let before = stack.fill("p", json!({"warm": 2, "max": 4})).await;
        stack.service("provisioner").stop().await;
        let requested = "INSERT INTO pods (namespace, name, pool_uid, pool, revision, slots, doc, state, grantable, disputed)
            SELECT namespace, name || 'x', pool_uid, pool, revision, slots, doc || jsonb_build_object('name', name || 'x',
                   'state', 'Requested', 'seen', null, 'ready_at', null), 'Requested', false, false FROM pods";
        sqlx::raw_sql(requested).execute(&mut stack.database().await).await.unwrap();
        let backup = stack.back_up().await;
        // With no provisioner it gets no label, so only the cache knows of it.
        let unknown = stack.acquire("p").await;
        stack.restore(&backup).await;
        stack.service("provisioner").start().await;

        let fresh = until("a pod is granted", async || stack.client.acquire("p", at_once()).await.ok()).await;
        assert!(before.iter().all(|pod| pod.name != pod_of(&fresh)));
        assert_kept(stack, &[&unknown]).await;
        assert_eq!(stack.service("cache").metric("warmpod_recoveries_total").await, 1.0);
    });
}

#[test]
fn a_snapshot_that_only_the_labels_can_tell_is_noticed_and_a_mere_restart_costs_nothing() {
    Scenario::PLAIN.run(async |stack| {
        let pods = stack.fill("p", json!({"warm": 3, "max": 3})).await;
        let restart = async |statements: &'static str| {
            stop_services(stack).await;
            sqlx::raw_sql(statements).execute(&mut stack.database().await).await.unwrap();
            start_services(stack, 1).await;
        };
        restart("UPDATE continuity SET run = 'earlier'; UPDATE caches SET run = 'earlier'").await;
        let lease = until("a pod is granted", async || stack.client.acquire("p", at_once()).await.ok()).await;
        assert!(pods.iter().any(|pod| pod.name == pod_of(&lease)));
        labelled(stack, &lease).await;

        restart(
            "UPDATE continuity SET run = 'earlier'; UPDATE caches SET run = 'earlier'; DELETE FROM leases",
        )
        .await;
        eventually("all are set aside", async || {
            assert!(stack.client.acquire("p", at_once()).await.is_err());
            stack.pods("p").await.iter().filter(|pod| pod.reason == "Restored").count() == pods.len()
        })
        .await;
        assert_says(&stack.recover().await, "pods taken out of use: 0");
    });
}

#[test]
fn an_emptied_database_needs_no_command_and_its_old_pods_go_after_max_duration() {
    Scenario::PLAIN.run(async |stack| {
        let (_, brief) = tokio::join!(
            stack.fill("shared", json!({"max": 1, "sharing": {"slots": 4}})),
            stack.fill("brief", json!({"max": 1, "lease": {"maxDuration": "5s"}})),
        );
        let lease = stack.acquire("shared").await;
        // Without its label, the pod would be kept for only 30 s.
        labelled(stack, &lease).await;

        stop_services(stack).await;
        stack.empty_database().await;
        start_services(stack, 2).await;

        assert_eq!(stack.client.renew(&lease.id, None).await.unwrap_err().reason, Reason::LeaseNotFound);
        // The old pod has the only place, so a caller gets either that pod or its successor.
        let next =
            until("a pod is granted", async || stack.client.acquire("brief", patiently()).await.ok()).await;
        assert_ne!(pod_of(&next), brief[0].name);
        stack.event(&brief[0].name, "Gone").await;

        // Its pod has free slots, as far as anybody knows, and still takes no lease.
        assert_eq!(stack.pods("shared").await[0].reason, "Orphaned");
        await_refusal_at_max(stack, "shared").await;
        stack.edit("shared", json!({"max": 2})).await;
        assert_ne!(pod_of(&stack.acquire("shared").await), pod_of(&lease));
        assert_kept(stack, &[&lease]).await;
    });
}

#[test]
fn a_lease_that_went_back_to_being_a_reservation_keeps_its_pod() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"max": 1, "onLease": {"timeoutSeconds": 30}})).await;
        let lease = stack.acquire("p").await;
        labelled(stack, &lease).await;
        let undo = "UPDATE leases SET state = 'RESERVED'; UPDATE continuity SET run = 'earlier'";
        sqlx::raw_sql(undo).execute(&mut stack.database().await).await.unwrap();
        assert_eq!(stack.event(pod_of(&lease), "Draining").await.reason, "Restored");
        assert_kept(stack, &[&lease]).await;
    });
}
