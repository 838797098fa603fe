//! A Sandbox's pod: its manifest, its labels and annotations, and what its status means.

use std::collections::BTreeMap;

use serde_json::Value;
use warmpod_crd::{DO_NOT_DISRUPT, SAFE_TO_EVICT};
use warmpod_model::Cause;

use super::ownership;
use crate::object::{Kind, Object, items, text};
use crate::rules::blueprint::pod_spec;
use crate::rules::keys::{self, CLAIM_UID, CREATOR, SPARE, TEMPLATE_HASH};
use crate::rules::notices::RESTARTED;
use crate::rules::{FAILED, SUCCEEDED};

/// The annotations that list the keys which came from the `podTemplate`, so that those can be taken off again.
const PROPAGATED: [(&str, &str); 2] = [
    ("labels", "agents.x-k8s.io/propagated-labels"),
    ("annotations", "agents.x-k8s.io/propagated-annotations"),
];
/// On a pod that takes the place of one that was lost.
const REPLACEMENT: &str = "warmpod.dev/replacement";

/// By their map and key. `None` is one that the pod must not have.
fn wanted_metadata(sandbox: &Object, pod: &Object) -> BTreeMap<(&'static str, String), Option<String>> {
    let mut wanted = BTreeMap::new();
    let some = |value: &str| Some(value.to_owned()).filter(|value| !value.is_empty());
    for (map, list) in PROPAGATED {
        let earlier =
            pod.annotation(list).split(',').filter(|key| !key.is_empty() && !keys::is_reserved(key));
        wanted.extend(earlier.map(|key| ((map, key.to_owned()), None)));
        let given = keys::of_user(&sandbox["spec"]["podTemplate"]["metadata"][map]);
        wanted.insert(("annotations", list.into()), some(&Vec::from_iter(given.keys().cloned()).join(",")));
        wanted.extend(given.into_iter().map(|(key, value)| ((map, key), Some(value))));
    }
    // With these, warmpod keeps autoscalers off a pod that is leased.
    if pod.owner(Kind::WarmPool).is_some() {
        wanted.retain(|(_, key), _| key != SAFE_TO_EVICT && key != DO_NOT_DISRUPT);
    }
    let mut label = |key: &str, value| wanted.insert(("labels", key.into()), value);
    label(CREATOR, some(sandbox.label(CREATOR)).map(|_| keys::creator(sandbox).into()));
    label(SPARE, sandbox.owner(Kind::Pool).and(some(sandbox.label(SPARE))));
    // A NetworkPolicy selects by the template's label, so that never comes off. Version 0.1.0 had it only in the
    // `podTemplate`.
    if sandbox.owner(Kind::Pool).or(sandbox.owner(Kind::Claim)).is_some() {
        let given = &sandbox["spec"]["podTemplate"]["metadata"]["labels"];
        for key in [TEMPLATE_HASH, CLAIM_UID] {
            if let Some(value) = some(sandbox.label(key)).or(some(text(&given[key]))) {
                label(key, Some(value));
            }
        }
    }
    wanted
}

/// `base` with what the pod's labels and annotations lack.
fn with_metadata(mut base: Value, sandbox: &Object, pod: &Object) -> Value {
    for ((map, key), value) in wanted_metadata(sandbox, pod) {
        if pod["metadata"][map][&key].as_str() != value.as_deref() {
            base["metadata"][map][key] = value.into();
        }
    }
    base
}

pub fn manifest(sandbox: &Object, is_replacement: bool) -> Object {
    let mut pod =
        ownership::manifest(Kind::Pod, sandbox.name(), sandbox, pod_spec(&sandbox["spec"], sandbox.name()));
    if is_replacement {
        pod["metadata"]["annotations"][REPLACEMENT] = "true".into();
    }
    with_metadata(pod, sandbox, &Value::Null.into()).into()
}

/// Null if the pod is as it should be.
pub fn patch(pod: &Object, sandbox: &Object) -> Value {
    with_metadata(ownership::patch(pod, sandbox), sandbox, pod)
}

/// Its kubelet has ended it, to make room or because the node shuts down, and left the object.
pub fn is_evicted(pod: &Object) -> bool {
    matches!(text(&pod["status"]["phase"]), "Failed" | "Succeeded")
        && pod.condition("DisruptionTarget")["status"] == "True"
}

/// How its program ended. A pod that is deleted or evicted passes through the same phases, and has not finished.
pub fn finish(pod: &Object) -> Option<Cause> {
    match text(&pod["status"]["phase"]) {
        _ if pod.is_deleting() || is_evicted(pod) => None,
        "Succeeded" => Some(Cause::new(SUCCEEDED, "Pod completed successfully")),
        "Failed" => Some(Cause::new(FAILED, "Pod failed")),
        _ => None,
    }
}

fn containers(pod: &Object) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|list| items(&pod["status"][list]))
}

/// Why it takes no calls, if so.
pub fn unreadiness(pod: &Object) -> Option<String> {
    let mut waits = containers(pod).filter_map(|container| container["state"]["waiting"]["reason"].as_str());
    let problem = waits.find(|reason| !["ContainerCreating", "PodInitializing"].contains(reason));
    let why = match text(&pod["status"]["phase"]) {
        _ if pod.is_deleting() => "Pod is being deleted".into(),
        "Running" if !pod.is_ready() => "Pod is Running but not Ready".into(),
        "Running" if items(&pod["status"]["podIPs"]).is_empty() => {
            "Pod is Ready but has no podIPs yet".into()
        }
        "Running" => return None,
        phase => format!("Pod exists with phase: {phase}"),
    };
    Some(problem.map_or(why.clone(), |problem| format!("{why} ({problem})")))
}

/// The latest loss of what its programs had in memory. A termination message is left out, as it may hold their data.
pub fn restart(pod: &Object) -> Option<Cause> {
    let restarted = containers(pod).filter(|container| container["restartCount"].as_u64() > Some(0));
    let Some(container) = restarted.max_by_key(|it| text(&it["lastState"]["terminated"]["finishedAt"]))
    else {
        let message = "the pod was lost, and this one has nothing of it but its volumes";
        return (!pod.annotation(REPLACEMENT).is_empty()).then(|| Cause::new("PodReplaced", message));
    };
    let (exit, name) = (&container["lastState"]["terminated"], text(&container["name"]));
    let how = exit["exitCode"].as_i64().map(|code| {
        format!("{}: ", text(&exit["reason"])) + &format!("container {name} exited with code {code}")
    });
    let how = how.unwrap_or_else(|| format!("container {name} was replaced"));
    Some(Cause::new(RESTARTED, format!("{how} (restart {})", container["restartCount"])))
}
