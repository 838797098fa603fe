//! Volumes, and claims that have them.

use super::*;

/// One of `volumeClaimTemplates`, for a disk of [`provide`].
pub fn volume(stack: &Stack) -> Value {
    let resources = json!({"requests": {"storage": "1Mi"}});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": resources, "storageClassName": stack.namespace()});
    json!({"metadata": {"name": "data"}, "spec": spec})
}

/// The cluster has no storage provisioner. No disk is used twice, so a volume that was deleted never has its files back.
pub async fn provide(stack: &Stack, count: usize) {
    for index in 0..count {
        let spec = json!({
            "capacity": {"storage": "1Mi"},
            "hostPath": {"path": stack.folder.join(format!("disk-{index}")), "type": "DirectoryOrCreate"},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": stack.namespace(),
        });
        let disk = json!({"metadata": stack.kubernetes.metadata(&index.to_string()), "spec": spec});
        stack.kubernetes.create("/api/v1/persistentvolumes", disk).await;
    }
}

/// The spec of a Sandbox or a template whose server has its files on a volume.
pub fn durable(stack: &Stack) -> Value {
    let mounts = json!({"volumeMounts": [{"name": "data", "mountPath": "/tmp/files"}]});
    merge(blueprint(mounts, json!({})), json!({"service": true, "volumeClaimTemplates": [volume(stack)]}))
}

async fn note_url(stack: &Stack, sandbox: &str) -> String {
    format!(
        "http://{}:8080/files/note",
        ready_sandbox(stack, sandbox).await["status"]["podIPs"][0].as_str().unwrap()
    )
}

pub async fn write_note(stack: &Stack, sandbox: &str) {
    let reply = http().put(note_url(stack, sandbox).await).body(sandbox.to_owned()).send().await.unwrap();
    assert!(reply.status().is_success());
}

pub async fn assert_has_note(stack: &Stack, sandbox: &str) {
    assert_eq!(
        http().get(note_url(stack, sandbox).await).send().await.unwrap().text().await.unwrap(),
        sandbox
    );
}

/// Suspends a Sandbox that has a note, and resumes it.
pub async fn assert_survives_suspension(stack: &Stack, sandbox: &str) {
    let path = format!("sandboxes/{sandbox}");
    edit(stack, &path, json!({"operatingMode": "Suspended"})).await;
    let suspended = stack.shows(&path, "Suspended", "PodTerminated").await;
    assert_eq!(condition(&suspended["status"], "Ready")["reason"], "SandboxSuspended");
    assert!(stack.kubernetes.get(&format!("pods/{sandbox}")).await.is_none());
    assert!(stack.kubernetes.get(&format!("services/{sandbox}")).await.is_some());
    edit(stack, &path, json!({"operatingMode": "Running"})).await;
    assert_has_note(stack, sandbox).await;
}

pub async fn volume_goes(stack: &Stack, name: &str) {
    let path = format!("persistentvolumeclaims/{name}");
    eventually(&format!("the volume {name} is gone"), async || stack.kubernetes.get(&path).await.is_none())
        .await;
}

#[test]
fn a_claims_volumes_outlast_its_pods_its_pool_and_its_template() {
    Scenario::PLAIN.run(async |stack| {
        stack.wait_for_garbage_collector().await;
        let (_adapter, kubernetes) = (stack.claims_adapter().await, &stack.kubernetes);
        provide(stack, 6).await;
        stack
            .sandbox_template("p", merge(durable(stack), json!({"volumeClaimTemplatesPolicy": "Overrides"})))
            .await;
        stack.sandbox_pool("p", 2).await;
        stack.claim("cold", "p", json!({"volumeClaimTemplates": [volume(stack)]})).await;
        stack.sandbox_pool_has("p", 2).await;
        let waiting = BTreeSet::from_iter(spares(stack, 2).await);
        let [lost, paused] = &ready_claims(stack, ["lost", "paused"], json!({})).await;
        let [lost, paused] = [lost, paused].map(sandbox_of);
        assert_eq!(waiting, [lost.into(), paused.into()].into());
        assert_eq!(sandbox_of(&stack.ready_claim("cold").await), "cold");
        join_all([lost, paused, "cold"].map(|name| write_note(stack, name))).await;
        for source in ["sandboxwarmpools/p", "sandboxtemplates/p"] {
            kubernetes.delete(&stack.agents(source)).await;
        }

        // A drain waits for a pod that is leased, and no budget stops a deletion.
        kubernetes.delete(&format!("pods/{lost}")).await;
        evict(stack, "cold").await.unwrap();
        assert_survives_suspension(stack, paused).await;
        for (claim, sandbox) in [("lost", lost), ("cold", "cold")] {
            replaced(stack, &format!("sandboxclaims/{claim}")).await;
            assert_has_note(stack, sandbox).await;
        }
        assert_claim_answers(&stack.ready_claim("paused").await).await;
        eventually("no pod is leased", async || leased_pods(stack).await.is_empty()).await;

        kubernetes.delete(&stack.agents("sandboxclaims/cold?propagationPolicy=Orphan")).await;
        eventually("the claim is gone", async || !exists(stack, "sandboxclaims/cold").await).await;
        kubernetes.delete(&stack.agents("sandboxclaims/lost")).await;
        volume_goes(stack, &format!("data-{lost}")).await;
        eventually("the spares' volumes are gone", async || {
            kubernetes.list("persistentvolumeclaims").await.len() == 2
        })
        .await;
        assert_has_note(stack, "cold").await;
    });
}
