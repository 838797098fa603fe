//! However a pool is deleted, its leases run out first, and the deletion finishes.

use crate::prelude::*;

#[test]
fn a_finalizer_that_a_replace_took_off_is_put_back() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"max": 1})).await;
        let lease = stack.acquire("p").await;
        let mut rewritten = manifest("p", json!({"max": 1}));
        let pool = async || stack.kubernetes.get("warmpools/p").await;
        eventually("it is replaced", async || {
            rewritten["metadata"]["resourceVersion"] =
                pool().await.unwrap()["metadata"]["resourceVersion"].take();
            let replaced = stack.kubernetes.call("PUT", "warmpools/p", rewritten.clone()).await;
            replaced.is_ok_and(|pool| pool["metadata"]["finalizers"].is_null())
        })
        .await;
        eventually("the finalizer is back", async || {
            pool().await.unwrap()["metadata"]["finalizers"].is_array()
        })
        .await;

        stack.kubernetes.delete("warmpools/p").await;
        stack.notice(&lease, "DRAINING").await;
        assert_answers(&lease).await;
        stack.client.release(&lease.id).await.unwrap();
        eventually("the pool is gone", async || pool().await.is_none()).await;
    });
}

#[test]
fn a_database_that_is_lost_meanwhile_costs_no_held_pod_and_overshoots_no_max() {
    Scenario::PLAIN.run(async |stack| {
        tokio::join!(stack.fill("going", json!({"max": 1})), stack.fill("full", json!({"max": 1})));
        let leases = [stack.acquire("going").await, stack.acquire("full").await];
        join_all(leases.iter().map(|lease| labelled(stack, lease))).await;
        stack.kubernetes.delete("warmpools/going").await;

        // The services run on, and make the schema again.
        stack.empty_database().await;
        stack.service("watcher").stop().await;
        eventually("the schema is back", async || stack.client.pools().await.is_ok()).await;
        stack.service("watcher").start().await;
        eventually("the pods are known", async || {
            stack.client.pods(None, true).await.is_ok_and(|pods| pods.len() >= 2)
        })
        .await;
        throughout(seconds(4), async || assert_eq!(stack.kubernetes.list("pods").await.len(), 2)).await;
        join_all(leases.iter().map(assert_answers)).await;
        assert!(stack.kubernetes.keeps(pod_of(&leases[0])).await);

        assert_eq!(stack.client.release(&leases[0].id).await.unwrap_err().reason, Reason::LeaseNotFound);
        eventually("the pool is gone", async || stack.kubernetes.get("warmpools/going").await.is_none())
            .await;
    });
}

#[test]
fn a_namespace_whose_role_bindings_go_first_is_deleted_all_the_same() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"max": 1})).await;
        let lease = stack.acquire("p").await;
        // The provisioner's account outlives the namespace, as the chart's does.
        let kept = json!({"metadata": {"finalizers": ["example.com/kept"]}});
        stack.kubernetes.patch("serviceaccounts/provisioner", kept).await;
        stack.kubernetes.delete("rolebindings").await;
        stack.kubernetes.delete(&format!("namespaces/{}", stack.namespace())).await;

        eventually("the pool is gone", async || stack.kubernetes.get("warmpools/p").await.is_none()).await;
        stack
            .kubernetes
            .patch("serviceaccounts/provisioner", json!({"metadata": {"finalizers": null}}))
            .await;
        let state = sqlx::query_scalar::<_, String>("SELECT state FROM leases WHERE id = $1").bind(&lease.id);
        assert_eq!(state.fetch_one(&mut stack.database().await).await.unwrap(), "LOST");
    });
}
