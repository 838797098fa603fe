//! What a Pod or a Node object says, in the model's terms.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Container, ContainerStateTerminated, ContainerStatus, Event, Node, Pod, PodCondition, PodSpec, PodStatus,
    ResourceRequirements,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use warmpod_model::resources::{InitContainer, pod_requests};
use warmpod_model::{Cause, NodeHealth, Observation, Phase, Resources, Time, clip};

use crate::{KIND, LEASE_LABEL, POOL_LABEL};

/// The cluster autoscaler and Karpenter put these on a node before they drain it.
const REMOVAL_TAINTS: [&str; 3] =
    ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"];

/// The resourceVersions of one kind of object are integers that grow.
pub fn version(text: Option<&str>) -> u64 {
    text.and_then(|text| text.parse().ok()).unwrap_or_default()
}

pub fn node_health(node: &Node) -> NodeHealth {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    NodeHealth {
        version: version(node.metadata.resource_version.as_deref()),
        ready: conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        cordoned: node.spec.as_ref().and_then(|spec| spec.unschedulable).unwrap_or(false)
            || taints.any(|taint| REMOVAL_TAINTS.contains(&taint.key.as_str())),
    }
}

pub fn observe(pod: &Pod) -> Observation {
    let (meta, no_status) = (&pod.metadata, PodStatus::default());
    let status = pod.status.as_ref().unwrap_or(&no_status);
    let label = |name: &str| meta.labels.as_ref().and_then(|labels| labels.get(name)).cloned();
    let mut owners = meta.owner_references.iter().flatten();
    let phase = match status.phase.as_deref() {
        Some("Running") => Phase::Running,
        Some("Succeeded") => Phase::Succeeded,
        Some("Failed") => Phase::Failed,
        _ => Phase::Pending,
    };
    let exits = containers(status)
        .filter_map(|container| Some((container, container.last_state.as_ref()?.terminated.as_ref()?)));
    let policy = pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref());
    let finished = Vec::from_iter(pod.spec.iter().flat_map(|spec| finished(spec, status)));
    let ports = finished.iter().flat_map(|(container, _)| container.ports.iter().flatten());
    let allowed = pod.spec.as_ref().and_then(|spec| spec.active_deadline_seconds);
    let (problem, problem_container) = problem(status, phase).unzip();
    let unready = condition(status, "Ready", "False").filter(|_| phase == Phase::Running);
    let unready = unready.map(|condition| condition_cause(condition, "NotReady"));
    Observation {
        uid: meta.uid.clone().unwrap_or_default(),
        version: version(meta.resource_version.as_deref()),
        owner: owners
            .find(|owner| owner.kind == KIND && owner.api_version.starts_with("warmpod.dev/"))
            .map(|owner| owner.uid.clone()),
        phase,
        ready: condition(status, "Ready", "True").is_some(),
        ip: status.pod_ip.as_ref().and_then(|ip| ip.parse().ok()),
        node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
        containers: containers(status).filter_map(|container| container.container_id.clone()).collect(),
        last_exit: exits
            .max_by_key(|(_, exit)| &exit.finished_at)
            .map(|(container, exit)| exit_cause(container, exit)),
        problem,
        problem_container: problem_container.flatten(),
        unready: unready.map(|cause| Cause::new(&cause.reason, clip(&cause.message, 200))),
        disruption: condition(status, "DisruptionTarget", "True")
            .map(|condition| condition_cause(condition, "Disrupted")),
        // The kubelet gives a reason for the whole pod, and no container ever ran.
        rejected: phase == Phase::Failed
            && status.reason.as_deref().is_some_and(|reason| reason != "DeadlineExceeded")
            && status.pod_ip.is_none()
            && containers(status).all(|container| container.container_id.is_none()),
        deleting: meta.deletion_timestamp.as_ref().map(|end| Time(end.0.as_millisecond())),
        deleted: false,
        requests: pod.spec.as_ref().map(requests).unwrap_or_default(),
        lease_label: label(LEASE_LABEL),
        unlabelled: label(POOL_LABEL).is_none(),
        deadline: (status.start_time.as_ref().zip(allowed)).map(|(start, seconds)| {
            Time(start.0.as_millisecond().saturating_add(seconds.saturating_mul(1000)))
        }),
        finished: finished.first().filter(|_| policy == Some("Never")).map(|(_, cause)| cause.clone()),
        closed_ports: ports
            .filter(|port| port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP"))
            .filter_map(|port| port.container_port.try_into().ok())
            .collect(),
        has_sidecar: pod.spec.as_ref().is_some_and(has_sidecar),
    }
}

/// The latest of a pod's Events, if it is a warning. A repeat rewrites its Event, so the versions give their order.
pub fn warning(events: &[Event]) -> Option<Cause> {
    let latest = events.iter().max_by_key(|event| version(event.metadata.resource_version.as_deref()))?;
    // It is to be a condition's reason.
    let is_word = |text: &&str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric());
    let reason = latest.reason.as_deref().filter(is_word).unwrap_or("Warning");
    let message = latest.message.as_deref().unwrap_or_default();
    (latest.type_.as_deref() == Some("Warning")).then(|| match reason {
        "Unhealthy" | "ProbeWarning" | "FailedPostStartHook" => Cause::new(reason, without_quotes(message)),
        _ => Cause::new(reason, message),
    })
}

/// After its first colon, the kubelet quotes a probe's URL or its output, and either may hold a secret.
fn without_quotes(message: &str) -> String {
    let (what, details) = message.split_once(':').unwrap_or((message, ""));
    let status = details.trim().strip_prefix("HTTP probe failed with statuscode: ");
    let status = status.and_then(|code| code.parse::<u16>().ok()).map(|code| format!("statuscode: {code}"));
    let known = ["connection refused", "deadline exceeded", "timed out"];
    let how = status.or_else(|| known.into_iter().find(|words| details.contains(words)).map(String::from));
    how.map_or_else(|| what.into(), |how| format!("{what}: {how}"))
}

fn has_sidecar(spec: &PodSpec) -> bool {
    spec.containers.len() > 1
        || spec.ephemeral_containers.iter().flatten().next().is_some()
        || spec.init_containers.iter().flatten().any(|init| init.restart_policy.as_deref() == Some("Always"))
}

/// The containers that have ended and will not be restarted, with how.
fn finished<'a>(spec: &'a PodSpec, status: &'a PodStatus) -> impl Iterator<Item = (&'a Container, Cause)> {
    status.container_statuses.iter().flatten().filter_map(|reported| {
        let exit = reported.state.as_ref()?.terminated.as_ref()?;
        let container = spec.containers.iter().find(|container| container.name == reported.name)?;
        let for_good = match container.restart_policy.as_deref().or(spec.restart_policy.as_deref()) {
            _ if container.restart_policy_rules.is_some() => false,
            Some("Never") => true,
            Some("OnFailure") => exit.exit_code == 0,
            _ => false,
        };
        for_good.then(|| (container, exit_cause(reported, exit)))
    })
}

fn containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

fn condition<'a>(status: &'a PodStatus, kind: &str, value: &str) -> Option<&'a PodCondition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == kind && condition.status == value)
}

fn condition_cause(condition: &PodCondition, fallback: &str) -> Cause {
    Cause::new(
        condition.reason.as_deref().unwrap_or(fallback),
        condition.message.as_deref().unwrap_or_default(),
    )
}

/// The termination message is left out: the container writes it, and it may hold the holder's data.
fn exit_cause(container: &ContainerStatus, exit: &ContainerStateTerminated) -> Cause {
    let reason = exit.reason.as_deref().unwrap_or("Exited");
    let detail =
        exit.message.as_ref().filter(|_| reason == "StartError").map(|message| format!(": {message}"));
    Cause::new(
        reason,
        format!(
            "container {} exited with code {}{}",
            container.name,
            exit.exit_code,
            detail.unwrap_or_default()
        ),
    )
}

/// With the name of the container, if it is one container's.
fn problem(status: &PodStatus, phase: Phase) -> Option<(Cause, Option<String>)> {
    if let Some(reason) = &status.reason {
        return Some((Cause::new(reason, status.message.as_deref().unwrap_or_default()), None));
    }
    if let Some(unscheduled) = condition(status, "PodScheduled", "False") {
        return Some((condition_cause(unscheduled, "Unschedulable"), None));
    }
    containers(status).find_map(|container| {
        let state = container.state.as_ref()?;
        if let Some(exit) = &state.terminated {
            let is_main = status.container_statuses.iter().flatten().any(|main| main.name == container.name);
            return (exit.exit_code != 0 || (is_main && phase != Phase::Failed))
                .then(|| (exit_cause(container, exit), Some(container.name.clone())));
        }
        let waiting = state.waiting.as_ref()?;
        let reason = waiting
            .reason
            .as_deref()
            .filter(|reason| !["ContainerCreating", "PodInitializing"].contains(reason))?;
        Some((
            Cause::new(reason, waiting.message.as_deref().unwrap_or_default()),
            Some(container.name.clone()),
        ))
    })
}

fn requests(spec: &PodSpec) -> Resources {
    let parse = |amounts: Option<&BTreeMap<String, Quantity>>| {
        Resources::parse(
            amounts.into_iter().flatten().map(|(name, amount)| (name.as_str(), amount.0.as_str())),
        )
    };
    let of = |resources: &Option<ResourceRequirements>| {
        parse(resources.as_ref().and_then(|all| all.requests.as_ref()))
    };
    let containers: Vec<_> = spec.containers.iter().map(|container| of(&container.resources)).collect();
    let init: Vec<_> = (spec.init_containers.iter().flatten())
        .map(|init| InitContainer {
            requests: of(&init.resources),
            sidecar: init.restart_policy.as_deref() == Some("Always"),
        })
        .collect();
    pod_requests(&containers, &init, &of(&spec.resources), &parse(spec.overhead.as_ref()))
}
