//! Standalone Sandboxes.

use super::disks::{self, assert_has_note};
use super::*;

#[test]
fn a_sandbox_keeps_its_name_and_volumes_through_eviction_suspension_and_expiry() {
    Scenario::PLAIN.run(async |stack| {
        let (_replicas, kubernetes) =
            ([stack.claims_adapter().await, stack.claims_adapter().await], &stack.kubernetes);
        // It needs no pool and no lease.
        stack.service("cache").stop().await;
        disks::provide(stack, 1).await;
        stack.sandbox(json!({"name": "box"}), disks::durable(stack)).await;
        disks::write_note(stack, "box").await;
        let status = ready_sandbox(stack, "box").await["status"].take();
        let (pod, service) =
            (kubernetes.get("pods/box").await.unwrap(), kubernetes.get("services/box").await.unwrap());
        assert_eq!(status["serviceFQDN"], format!("box.{}.svc.cluster.local", stack.namespace()));
        assert_eq!(service["spec"]["selector"], json!({NAME_HASH: pod["metadata"]["labels"][NAME_HASH]}));
        assert_eq!(
            (&service["spec"]["clusterIP"], &status["nodeName"]),
            (&json!("None"), &pod["spec"]["nodeName"])
        );
        let no_volumes = json!({"spec": {"volumeClaimTemplates": null}});
        assert_says(
            &kubernetes.call("PATCH", &stack.agents("sandboxes/box"), no_volumes).await.unwrap_err().1,
            "immutable",
        );

        signal_server(&pod_uid(stack, "box").await, Signal::SIGKILL);
        stack.shows("sandboxes/box", "Restarted", "Restarted").await;
        evict(stack, "box").await.unwrap();
        replaced(stack, "sandboxes/box").await;
        assert_has_note(stack, "box").await;
        disks::assert_survives_suspension(stack, "box").await;

        edit(stack, "sandboxes/box", json!({"shutdownTime": in_seconds(2)})).await;
        stack.shows("sandboxes/box", "Ready", "SandboxExpired").await;
        eventually("the pod and the Service are gone", async || {
            kubernetes.list("pods").await.is_empty() && kubernetes.list("services").await.is_empty()
        })
        .await;
        edit(stack, "sandboxes/box", json!({"shutdownTime": null})).await;
        assert_has_note(stack, "box").await;
        edit(stack, "sandboxes/box", json!({"shutdownTime": PAST, "shutdownPolicy": "Delete"})).await;
        disks::volume_goes(stack, "data-box").await;
        assert!(!exists(stack, "sandboxes/box").await);
    });
}

#[test]
fn a_sandbox_waits_for_a_strangers_pod_of_its_name_to_go() {
    Scenario::PLAIN.run(async |stack| {
        let (_adapter, kubernetes) = (stack.claims_adapter().await, &stack.kubernetes);
        let pod = merge(template(json!({}), json!({})), json!({"metadata": {"name": "box"}}));
        until("the pod is made", async || kubernetes.call("POST", "pods", pod.clone()).await.ok()).await;
        stack.sandbox(json!({"name": "box"}), blueprint(json!({}), json!({}))).await;
        assert_says(
            &message_of(&stack.shows("sandboxes/box", "Ready", "ReconcilerError").await),
            "Pod box exists",
        );
        edit(stack, "sandboxes/box", json!({"operatingMode": "Suspended"})).await;
        stack.shows("sandboxes/box", "Suspended", "PodNotOwned").await;
        assert!(kubernetes.keeps("box").await);

        kubernetes.delete("pods/box").await;
        stack.shows("sandboxes/box", "Suspended", "PodTerminated").await;
        edit(stack, "sandboxes/box", json!({"operatingMode": "Running"})).await;
        ready_sandbox(stack, "box").await;
    });
}

#[test]
fn a_sandbox_takes_a_marked_service_that_has_no_selector() {
    Scenario::PLAIN.run(async |stack| {
        let _adapter = stack.claims_adapter().await;
        let metadata = json!({"name": "box", "labels": {"agents.x-k8s.io/adoptable": "true"}});
        let service = json!({"metadata": metadata, "spec": {"clusterIP": "None"}});
        let found = stack.kubernetes.create("services", service).await;
        let spec = merge(blueprint(json!({}), json!({})), json!({"service": true}));
        stack.sandbox(json!({"name": "box"}), spec).await;
        ready_sandbox(stack, "box").await;
        let taken = stack.kubernetes.get("services/box").await.unwrap();
        assert_eq!(taken["metadata"]["uid"], found["metadata"]["uid"]);
        assert!(taken["spec"]["selector"][NAME_HASH].is_string());
    });
}
