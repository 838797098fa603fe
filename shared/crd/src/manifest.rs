//! What warmpod writes to pods. The template stays raw JSON, so fields newer than this build pass through.

use serde_json::{Value, json};
use warmpod_model::Pod;

use crate::{API_VERSION, KIND, LEASE_LABEL, POOL_LABEL, REVISION_LABEL, SAFE_TO_EVICT, TRACE_ANNOTATION};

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
            "ownerReferences": [{"apiVersion": API_VERSION, "kind": KIND, "name": pod.pool, "uid": pod.pool_uid, "controller": true}],
        },
        "spec": template["spec"],
    });
    default(&mut manifest, &["metadata", "labels", POOL_LABEL], json!(pod.pool));
    default(&mut manifest, &["metadata", "labels", REVISION_LABEL], json!(pod.revision));
    default(&mut manifest, &["metadata", "annotations", TRACE_ANNOTATION], json!(traceparent));
    default(&mut manifest, &["metadata", "annotations", SAFE_TO_EVICT], json!("true"));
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
pub fn lease_patch(uid: &str, lease: &str) -> Value {
    json!({"metadata": {"uid": uid, "labels": {LEASE_LABEL: lease}, "annotations": {SAFE_TO_EVICT: "false"}}})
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
