//! What warmpod writes to pods and Services. The template stays raw JSON, so fields newer than this build pass through.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use warmpod_model::{HookKey, Pod, PodService, ServiceKind};

use crate::json::{default, push};
use crate::{
    API_VERSION, HOOK_KEY_VARIABLE, KIND, POD_LABEL, POD_NAME_PLACEHOLDER, POOL_LABEL, REVISION_LABEL,
    SAFE_TO_EVICT, TRACE_ANNOTATION,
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
            "ownerReferences": [pool_reference(&pod.pool, &pod.pool_uid)],
        },
        "spec": template["spec"],
    });
    default(&mut manifest, &["metadata", "labels", POOL_LABEL], json!(pod.pool));
    default(&mut manifest, &["metadata", "labels", REVISION_LABEL], json!(pod.revision));
    default(&mut manifest, &["metadata", "annotations", TRACE_ANNOTATION], json!(traceparent));
    if pod.service.is_some() {
        default(&mut manifest, &["metadata", "labels", POD_LABEL], json!(pod.name));
    }
    default(&mut manifest, &["metadata", "annotations", SAFE_TO_EVICT], json!("true"));
    default(&mut manifest, &["spec", "automountServiceAccountToken"], json!(false));
    default(&mut manifest, &["spec", "enableServiceLinks"], json!(false));
    if manifest["spec"]["hostNetwork"] == true {
        claim_host_ports(&mut manifest["spec"], pod);
    }
    for volume in manifest.pointer_mut("/spec/volumes").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(Value::String(claim)) = volume.pointer_mut("/persistentVolumeClaim/claimName") {
            *claim = claim.replace(POD_NAME_PLACEHOLDER, &pod.name);
        }
    }
    if let Some(key) = &pod.hook_key {
        give_hook_key(&mut manifest["spec"], key);
    }
    if pod.is_recycled() {
        crate::recycle::add_recycling(&mut manifest["spec"]);
    }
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

/// Pods on their node's network share its address. Declaring the ports has the scheduler keep them apart, and
/// a kubelet reject the second.
fn claim_host_ports(spec: &mut Value, pod: &Pod) {
    for port in own_ports(pod) {
        let is_it = |declared: &Value| {
            declared["containerPort"] == port
                && declared["protocol"].as_str().is_none_or(|name| name == "TCP")
        };
        let containers = ["containers", "initContainers"].iter().filter_map(|kind| spec[kind].as_array());
        if !containers.flatten().filter_map(|container| container["ports"].as_array()).flatten().any(is_it)
            && let Some(first) = spec.pointer_mut("/containers/0")
        {
            push(first, &["ports"], json!({"containerPort": port}));
        }
    }
}

/// Any container may be the one that takes the hook.
fn give_hook_key(spec: &mut Value, key: &HookKey) {
    for kind in ["containers", "initContainers"] {
        for container in spec.get_mut(kind).and_then(Value::as_array_mut).into_iter().flatten() {
            push(container, &["env"], json!({"name": HOOK_KEY_VARIABLE, "value": key.public}));
        }
    }
}

/// Those that callers and warmpod dial, whether or not the template declares them.
fn own_ports(pod: &Pod) -> impl Iterator<Item = u16> {
    [pod.ports.main, pod.probe.port, pod.hook.as_ref().map(|hook| hook.port)].into_iter().flatten()
}

/// The Service that selects only this pod. A shared pool owns its Services; any other goes with its pod.
pub fn service_manifest(pod: &Pod, service: &PodService) -> Value {
    let owner = if pod.is_shared() {
        pool_reference(&pod.pool, &pod.pool_uid)
    } else {
        json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid()})
    };
    let mut names = BTreeMap::from_iter(own_ports(pod).map(|port| ((port, "TCP"), None)));
    if pod.ports.declared.is_empty() {
        names.extend(pod.ports.named.iter().map(|(name, port)| ((*port, "TCP"), Some(name))));
    }
    for port in &pod.ports.declared {
        let name = names.entry((port.number, port.protocol.as_str())).or_default();
        // Two containers may use one name, and a Service may not.
        let is_its = |name: &&String| pod.ports.named.get(*name) == Some(&port.number);
        *name = name.or(port.name.as_ref().filter(is_its));
    }
    let mut taken = BTreeSet::new();
    let ports = Vec::from_iter(names.into_iter().map(|((port, protocol), name)| {
        let plain = format!("{}-{port}", protocol.to_lowercase());
        json!({"name": name.filter(|name| taken.insert(*name)).unwrap_or(&plain), "port": port, "protocol": protocol})
    }));
    let mut manifest = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": service.name, "labels": {POOL_LABEL: pod.pool}, "ownerReferences": [owner]},
        // warmpod judges readiness itself, and calls in flight should outlast a pod's bad moment.
        "spec": {"selector": {POD_LABEL: pod.name}, "ports": ports, "publishNotReadyAddresses": true},
    });
    if service.kind == ServiceKind::Headless {
        manifest["spec"]["clusterIP"] = json!("None");
    }
    manifest
}

pub(crate) fn pool_reference(name: &str, uid: &str) -> Value {
    json!({"apiVersion": API_VERSION, "kind": KIND, "name": name, "uid": uid, "controller": true})
}
