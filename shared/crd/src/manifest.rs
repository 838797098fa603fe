//! What warmpod writes to pods and Services. The template stays raw JSON, so fields newer than this build pass through.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use warmpod_model::{Front, FrontKind, Metadata, Pod};

use crate::{
    API_VERSION, KIND, LEASE_LABEL, POD_LABEL, POOL_LABEL, REVISION_LABEL, SAFE_TO_EVICT, TRACE_ANNOTATION,
};

/// The Pod to create for a row. It prefers any node to those in `avoid`.
pub fn pod_manifest(pod: &Pod, template: &Value, avoid: &[String], traceparent: &str) -> Value {
    let mut manifest = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pod.name,
            "namespace": pod.namespace,
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
            "ownerReferences": [pool_reference(pod)],
        },
        "spec": template["spec"],
    });
    default(&mut manifest, &["metadata", "labels", POOL_LABEL], json!(pod.pool));
    default(&mut manifest, &["metadata", "labels", REVISION_LABEL], json!(pod.revision));
    default(&mut manifest, &["metadata", "annotations", TRACE_ANNOTATION], json!(traceparent));
    if pod.front.is_some() {
        default(&mut manifest, &["metadata", "labels", POD_LABEL], json!(pod.name));
    }
    // A shared pod's leases come and go too fast to be marked, so its template decides.
    if !pod.is_shared() {
        default(&mut manifest, &["metadata", "annotations", SAFE_TO_EVICT], json!("true"));
    }
    default(&mut manifest, &["spec", "automountServiceAccountToken"], json!(false));
    if !avoid.is_empty() {
        // A preference, not a requirement: a cluster of one node must go on trying it.
        let fields =
            avoid.iter().map(|node| json!({"key": "metadata.name", "operator": "NotIn", "values": [node]}));
        let path = ["spec", "affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"];
        if let Some(Value::Array(terms)) = default(&mut manifest, &path, json!([])) {
            let term = json!({"weight": 100, "preference": {"matchFields": Vec::from_iter(fields)}});
            // One more than the template has, to outweigh them all.
            terms.resize(terms.len() * 2 + 1, term);
        }
    }
    manifest
}

/// A merge patch that marks a pod as held. The UID makes it fail on a namesake.
pub fn lease_patch(uid: &str, lease: &str, metadata: &Metadata) -> Value {
    let Metadata { mut labels, mut annotations } = metadata.clone();
    labels.insert(LEASE_LABEL.into(), lease.into());
    annotations.insert(SAFE_TO_EVICT.into(), "false".into());
    json!({"metadata": {"uid": uid, "labels": labels, "annotations": annotations}})
}

/// A merge patch that only keeps the cluster autoscaler off a pod.
pub fn keep_patch(uid: &str) -> Value {
    json!({"metadata": {"uid": uid, "annotations": {SAFE_TO_EVICT: "false"}}})
}

/// The Service that selects only this pod. A shared pool owns its Services; any other goes with its pod.
pub fn service_manifest(pod: &Pod, front: &Front) -> Value {
    let owner = if pod.is_shared() {
        pool_reference(pod)
    } else {
        json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid()})
    };
    let unnamed = [pod.ports.main, pod.probe.port].into_iter().chain(pod.hook.as_ref().map(|hook| hook.port));
    let mut names: BTreeMap<u16, String> = unnamed.map(|port| (port, format!("tcp-{port}"))).collect();
    names.extend(pod.ports.named.iter().map(|(name, port)| (*port, name.clone())));
    let ports = Vec::from_iter(names.iter().map(|(port, name)| json!({"name": name, "port": port})));
    let mut manifest = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": front.name, "labels": {POOL_LABEL: pod.pool}, "ownerReferences": [owner]},
        // warmpod judges readiness itself, and calls in flight should outlast a pod's bad moment.
        "spec": {"selector": {POD_LABEL: pod.name}, "ports": ports, "publishNotReadyAddresses": true},
    });
    if front.kind == FrontKind::Headless {
        manifest["spec"]["clusterIP"] = json!("None");
    }
    manifest
}

fn pool_reference(pod: &Pod) -> Value {
    json!({"apiVersion": API_VERSION, "kind": KIND, "name": pod.pool, "uid": pod.pool_uid, "controller": true})
}

/// Sets a value unless the template has. One of the wrong type is left for the API server to refuse.
fn default<'a>(root: &'a mut Value, path: &[&str], value: Value) -> Option<&'a mut Value> {
    let slot = path
        .iter()
        .try_fold(root, |parent, key| (parent.is_null() || parent.is_object()).then(|| &mut parent[key]))?;
    if slot.is_null() {
        *slot = value;
    }
    Some(slot)
}
