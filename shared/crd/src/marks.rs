//! What keeps drains and autoscalers off the pods that are held, and a deletion off their pool.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use warmpod_model::{Metadata, Pool, mark};

use crate::json::default;
use crate::manifest::pool_reference;
use crate::{DO_NOT_DISRUPT, FINALIZER, LEASE_LABEL, POOL_LABEL, SAFE_TO_EVICT, USES_ANNOTATION};

/// More than any pool has. With `maxUnavailable: 0`, Kubernetes would go by the pool's scale, which is `warm`.
const ALL_PODS: u32 = 1_000_000;

/// A merge patch that marks a pod as held, and if `guarded` keeps autoscalers off it. The UID makes it fail
/// on a namesake.
pub fn lease_patch(uid: &str, lease: &str, metadata: &Metadata, guarded: bool) -> Value {
    let Metadata { mut labels, mut annotations } = metadata.clone();
    labels.insert(LEASE_LABEL.into(), lease.into());
    if guarded {
        annotations.insert(SAFE_TO_EVICT.into(), "false".into());
        annotations.insert(DO_NOT_DISRUPT.into(), "true".into());
    }
    json!({"metadata": {"uid": uid, "labels": labels, "annotations": annotations}})
}

/// A merge patch that takes a lease's labels and annotations off a recycled pod. With `uses` it always changes the pod's
/// resourceVersion, even if they were never written, so that a late write of them fails.
pub fn release_patch(uid: &str, metadata: &Metadata, uses: u32, guarded: bool) -> Value {
    let mut patch = lease_patch(uid, mark::IN_USE, &Metadata::default(), guarded);
    for (kind, entries) in [("labels", &metadata.labels), ("annotations", &metadata.annotations)] {
        for key in entries.keys() {
            default(&mut patch, &["metadata", kind, key], Value::Null);
        }
    }
    patch["metadata"]["annotations"][USES_ANNOTATION] = uses.to_string().into();
    patch
}

/// A merge patch that makes a reused pod as it was before its leases.
pub fn free_patch(uid: &str, template: &Value) -> Value {
    let own = &template["metadata"]["annotations"];
    let annotations = json!({SAFE_TO_EVICT: own[SAFE_TO_EVICT].as_str().unwrap_or("true"), DO_NOT_DISRUPT: own[DO_NOT_DISRUPT]});
    json!({"metadata": {"uid": uid, "labels": {LEASE_LABEL: null}, "annotations": annotations}})
}

/// A merge patch that adds warmpod's finalizer to a WarmPool or removes it, unless that is already so. The version
/// keeps it from overwriting somebody else's finalizer.
pub fn finalizer_patch(pool: &DynamicObject, wanted: bool) -> Option<Value> {
    let others = pool.finalizers().iter().map(String::as_str).filter(|name| *name != FINALIZER);
    let finalizers = Vec::from_iter(others.chain(wanted.then_some(FINALIZER)));
    (finalizers.len() != pool.finalizers().len())
        .then(|| json!({"metadata": {"resourceVersion": pool.resource_version(), "finalizers": finalizers}}))
}

pub fn budget_name(pool: &Pool) -> String {
    format!("{}-warmpod-leases", pool.name)
}

/// The PodDisruptionBudget that lets none of a pool's held pods be evicted.
pub fn budget_manifest(pool: &Pool) -> Value {
    let labels = json!({POOL_LABEL: pool.name});
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": budget_name(pool), "labels": labels, "ownerReferences": [pool_reference(&pool.name, &pool.uid)]},
        "spec": {
            "minAvailable": ALL_PODS,
            "selector": {"matchLabels": labels, "matchExpressions": [{"key": LEASE_LABEL, "operator": "Exists"}]},
        },
    })
}
