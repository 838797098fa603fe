//! What another controller has left: agent-sandbox's, or that of version 0.1.0.

use warmpod_tests::claims::define_resources;

use super::*;

fn controller(owner: &Value) -> Value {
    let meta = &owner["metadata"];
    json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"], "controller": true}])
}

/// A Sandbox and its pod, as agent-sandbox's controller makes them. The hash is that of the Sandbox's name.
async fn leave(stack: &Stack, [name, pod, hash]: [&str; 3], metadata: Value) -> String {
    let metadata = merge(json!({"name": name, "annotations": {"agents.x-k8s.io/pod-name": pod}}), metadata);
    let spec = blueprint(json!({}), json!({}));
    let sandbox = stack.sandbox(metadata, spec.clone()).await;
    let metadata = json!({"name": pod, "labels": {NAME_HASH: hash}, "ownerReferences": controller(&sandbox)});
    let manifest = merge(spec["podTemplate"].clone(), json!({"metadata": metadata}));
    until("the pod is made", async || stack.kubernetes.call("POST", "pods", manifest.clone()).await.ok())
        .await;
    pod_uid(stack, pod).await
}

#[test]
fn a_switch_over_and_back_restarts_nothing() {
    define_resources();
    Scenario::PLAIN.run(async |stack| {
        let kubernetes = &stack.kubernetes;
        stack.sandbox_template("p", json!({})).await;
        stack.sandbox_pool("p", 1).await;
        let pool = kubernetes.get(&stack.agents("sandboxwarmpools/p")).await.unwrap();
        let (bound, halfway) =
            (stack.claim("bound", "p", json!({})).await, stack.claim("halfway", "p", json!({})).await);
        let left = [
            (["a", "renamed", "e40c292c"], json!({})),
            (["b", "b", "e70c2de5"], json!({"ownerReferences": controller(&bound)})),
            (["c", "c", "e60c2c52"], json!({"ownerReferences": controller(&halfway)})),
            (
                ["d", "d", "e10c2473"],
                json!({"ownerReferences": controller(&pool), "labels": {SPARE: "f50c43ef"}}),
            ),
        ];
        let uids =
            join_all(left.iter().map(|(names, metadata)| leave(stack, *names, metadata.clone()))).await;
        kubernetes
            .patch(&stack.agents("sandboxclaims/bound/status"), json!({"status": {"sandbox": {"name": "b"}}}))
            .await;

        let adapter = stack.claims_adapter().await;
        ready_sandbox(stack, "a").await;
        assert_eq!(sandbox_of(&stack.ready_claim("bound").await), "b");
        assert_eq!(sandbox_of(&stack.ready_claim("halfway").await), "c");
        stack.sandbox_pool_has("p", 1).await;
        assert_eq!(kubernetes.list("pods").await.len(), 4);
        let [first] = &ready_claims(stack, ["first"], json!({})).await;
        assert_eq!(sandbox_of(first), "d");
        let [leased] = &ready_claims(stack, ["leased"], json!({})).await;
        let (leased, spare) = (sandbox_of(leased), spares(stack, 1).await.remove(0));
        assert_eq!(leased_pods(stack).await, [leased.into()].into());

        // The way back that the manual gives.
        let pods = ["renamed", "b", "c", "d", leased, &spare];
        let uids = [uids, vec![pod_uid(stack, leased).await, pod_uid(stack, &spare).await]].concat();
        adapter.stop().await;
        join_all(stack.services.iter().map(Process::stop)).await;
        let warm_pool = format!("warmpools/{}", warm_pools(stack, "p").await[0]);
        kubernetes.patch(&warm_pool, json!({"metadata": {"finalizers": null}})).await;
        kubernetes.delete(&warm_pool).await;
        eventually("each pod is its Sandbox's alone", async || {
            let owners = |pod: &Value| pod["metadata"]["ownerReferences"].as_array().unwrap().clone();
            let is_free = |owners: Vec<Value>| {
                owners.len() == 1 && owners[0]["kind"] == "Sandbox" && owners[0]["controller"] == true
            };
            kubernetes.list("pods").await.iter().map(owners).all(is_free)
        })
        .await;
        assert_eq!(join_all(pods.map(|pod| pod_uid(stack, pod))).await, uids);
    });
}

#[test]
fn a_claim_of_the_first_release_keeps_its_pod_and_its_ephemeral_volume_becomes_durable() {
    define_resources();
    Scenario::PLAIN.run(async |stack| {
        let kubernetes = &stack.kubernetes;
        disks::provide(stack, 1).await;
        let claim = stack.claim("c", "gone", json!({})).await;
        let mut template = disks::durable(stack)["podTemplate"].take();
        let ephemeral = json!({"volumeClaimTemplate": {"spec": disks::volume(stack)["spec"]}});
        template["spec"]["volumes"] = json!([{"name": "data", "ephemeral": ephemeral}]);
        template["metadata"] = json!({"labels": {"agents.x-k8s.io/sandbox-template-ref-hash": "f50c43ef"}});
        stack
            .fill("old", json!({"warm": 1, "max": 1, "template": template, "service": {"headless": true}}))
            .await;
        let adapter = stack.claims_adapter().await;
        adapter.stop().await;
        let lease = outages::acquire_for(stack, "old", &claim).await;
        let name = pod_of(&lease);
        labelled(stack, &lease).await;
        stack.edit("old", json!({"warm": 0})).await;
        let annotations = json!({"warmpod.dev/lease": lease.id, "agents.x-k8s.io/pod-name": name});
        let metadata =
            json!({"name": name, "annotations": annotations, "ownerReferences": controller(&claim)});
        stack.sandbox(metadata, json!({"podTemplate": template, "service": true})).await;
        kubernetes
            .patch(&stack.agents("sandboxclaims/c/status"), json!({"status": {"sandbox": {"name": name}}}))
            .await;

        adapter.start().await;
        assert_eq!(sandbox_of(&stack.ready_claim("c").await), name);
        assert_eq!(pod_uid(stack, name).await, uid_of(&lease));
        disks::write_note(stack, name).await;
        kubernetes.delete(&format!("pods/{name}")).await;
        replaced(stack, "sandboxclaims/c").await;
        disks::assert_has_note(stack, name).await;
        let labels = kubernetes.get(&format!("pods/{name}")).await.unwrap()["metadata"]["labels"].take();
        assert_eq!(
            labels["agents.x-k8s.io/sandbox-template-ref-hash"], "f50c43ef",
            "no policy selects the pod"
        );
        kubernetes.delete(&stack.agents("sandboxclaims/c")).await;
        disks::volume_goes(stack, &format!("{name}-data")).await;
    });
}
