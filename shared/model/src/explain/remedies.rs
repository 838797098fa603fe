//! Which field to change, by what Kubernetes has said. Kubernetes tells some causes apart only in its messages, so each
//! choice by a message ends in advice that fits any.

use super::probes;
use crate::{Cause, CauseKind, Ending, Phase, Pod, agent};

/// Words of the API server's refusal, and the remedy.
const REFUSALS: &[(&[&str], &str)] = &[
    (
        &["exceeded quota"],
        "Raise that ResourceQuota, or lower the containers' resources in spec.template, or spec.warm",
    ),
    (&["failed quota"], "Set the resources that the ResourceQuota names on each container in spec.template"),
    (
        &[" usage per ", " limit to request ratio per "],
        "Change the namespace's LimitRange, or keep within it the containers' resources in spec.template",
    ),
    (
        &["violates PodSecurity"],
        "Change the namespace's pod-security.kubernetes.io/enforce label, or set what it demands in spec.template, \
         most of it under securityContext",
    ),
    (&["failed calling webhook"], "No field of the pool is at fault: repair that admission webhook"),
    (&["admission webhook", "AdmissionPolicy"], "Change that admission policy, or meet it in spec.template"),
    (
        &["error looking up service account"],
        "Create that ServiceAccount, or change spec.template.spec.serviceAccountName",
    ),
    (
        &["cannot create resource"],
        "No field of the pool is at fault: run `warmpod doctor`, since the provisioner lacks its rights here",
    ),
];

/// Words of the scheduler's message, and the fields of `spec.template.spec` that they are about.
const PLACEMENTS: &[(&str, &str)] = &[
    ("Insufficient", "containers[].resources.requests"),
    ("untolerated taint", "tolerations"),
    ("node affinity/selector", "nodeSelector"),
    ("affinity", "affinity"),
    ("topology spread", "topologySpreadConstraints"),
    ("free ports", "containers[].ports[].hostPort"),
    ("free ports", "hostNetwork"),
    ("olume", "volumes"),
];

/// For a pod that has ended, or is a suspect.
pub fn for_pod(pod: &Pod) -> String {
    let cause = pod.cause().unwrap_or_default();
    match (pod.end.as_ref().map(|end| end.how), cause.reason.as_str()) {
        (Some(Ending::Refused), _) => for_refusal(&cause).into(),
        (Some(Ending::Rejected), reason) => for_rejection(reason).into(),
        (_, "StartTimeout" | "NotAnswering" | "NotReady") if pod.ready_at.is_none() => {
            format!("If it needs more time, raise spec.startTimeout. {}", for_start(pod))
        }
        (_, "NotAnswering" | "ProbeFailed" | "GrantProbeFailed" | "Reported") => {
            "Check the pods' node and the network from warmpod to them; if they are only slow, raise \
             spec.probe.timeoutSeconds"
                .into()
        }
        (_, "NotReady") => for_readiness(pod),
        _ => for_problem(pod, &cause),
    }
}

/// For a pod that was never ready, by how far it came.
fn for_start(pod: &Pod) -> String {
    match &pod.seen {
        Some(seen) if seen.problem.is_some() => for_problem(pod, &seen.problem.clone().unwrap_or_default()),
        Some(seen) if seen.phase != Phase::Running => for_containers(pod),
        Some(seen) if !seen.ready && pod.unanswered.is_none() => for_readiness(pod),
        Some(_) => probes::remedy(pod),
        None => "The provisioner's log says why the pod was not created".into(),
    }
}

pub fn for_refusal(cause: &Cause) -> &'static str {
    match cause.reason.as_str() {
        "NoAgentImage" => "Give the provisioner warmpod's image as --agent-image, or remove spec.agent",
        "NetworkPolicyRefused" => {
            "Correct spec.agent.callers or lift the refusal; or isolate the pods yourself, and set \
             spec.agent.network to Unmanaged"
        }
        _ => (REFUSALS.iter())
            .find(|(signs, _)| signs.iter().any(|sign| cause.message.contains(sign)))
            .map_or("Correct the field that the API server names, under spec.template", |(_, remedy)| remedy),
    }
}

fn for_rejection(reason: &str) -> &'static str {
    match reason {
        "SysctlForbidden" => "Allow it on the kubelet, or change spec.template.spec.securityContext.sysctls",
        _ if reason.starts_with("OutOf") => {
            "Remove spec.template.spec.nodeName, or lower spec.template.spec.containers[].resources.requests"
        }
        _ => "Check that node, or choose others with spec.template.spec.nodeSelector",
    }
}

/// For what the scheduler or the kubelet says of a pod.
pub fn for_problem(pod: &Pod, problem: &Cause) -> String {
    let seen = pod.seen.as_ref();
    let name = seen.and_then(|seen| seen.problem_container.as_deref());
    let container = name.map_or("the container".into(), |name| format!("container {name}"));
    let is_agents = pod.agent && name == Some(agent::INSTALLER);
    match problem.reason.as_str() {
        "Unschedulable" => for_placement(&problem.message),
        "SchedulingGated" => "Have its controller lift the gate, or remove spec.template.spec.schedulingGates".into(),
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" | "ImageInspectError"
        | "RegistryUnavailable" | "SignatureValidationFailed" => match is_agents {
            true => "That is warmpod's own image, which has the agent: correct the chart's agent.image (the \
                     provisioner's --agent-image), or add its registry's Secret to spec.template.spec.imagePullSecrets"
                .into(),
            false => format!(
                "Correct the image of {container} in spec.template, or add its registry's Secret to \
                 spec.template.spec.imagePullSecrets"
            ),
        },
        "CreateContainerConfigError" if problem.message.contains("runAsNonRoot") => {
            "Use an image that does not run as root, or set securityContext.runAsUser in spec.template".into()
        }
        "CreateContainerConfigError" => format!(
            "Create the Secret, ConfigMap or key in the pool's namespace, or correct the env or envFrom of \
             {container} in spec.template"
        ),
        _ if is_agents => {
            "That container copies the agent: check that the chart's agent.image (the provisioner's --agent-image) \
             is warmpod's own, and for this node's architecture"
                .into()
        }
        "CreateContainerError" | "RunContainerError" | "StartError" => {
            format!("Correct the command, workingDir or volumeMounts of {container} in spec.template")
        }
        "PostStartHookError" => format!("Correct the lifecycle.postStart of {container} in spec.template"),
        "CrashLoopBackOff" => for_exit(pod, seen.and_then(|seen| seen.last_exit.as_ref()).unwrap_or(problem)),
        "Error" | "Exited" | "Completed" | "OOMKilled" | "Failed" | "Succeeded" => for_exit(pod, problem),
        "DeadlineExceeded" => "Raise spec.template.spec.activeDeadlineSeconds".into(),
        "Evicted" => "Free the node, or raise spec.template.spec.containers[].resources.requests".into(),
        "PreemptionByScheduler" => "Add nodes, or change spec.template.spec.priorityClassName".into(),
        _ if problem.is(CauseKind::NodeCordoned) => {
            "Uncordon that node, or remove spec.template.spec.nodeName".into()
        }
        _ if problem.is(CauseKind::NodeNotReady) => {
            "Repair or remove that node; if the pool has no room for replacements, raise spec.max".into()
        }
        _ => format!("See `warmpod why {}`, and check spec.template", pod.name),
    }
}

fn for_placement(message: &str) -> String {
    let fields = PLACEMENTS.iter().filter(|(sign, _)| message.contains(sign));
    match Vec::from_iter(fields.map(|(_, field)| format!("spec.template.spec.{field}"))).as_slice() {
        [] => "Add nodes, or change what spec.template asks of one".into(),
        fields => format!("Add a node that fits, or change {}", fields.join(" or ")),
    }
}

/// For a container that has ended before its pod was of use.
pub fn for_exit(pod: &Pod, exit: &Cause) -> String {
    match exit.reason.as_str() {
        "OOMKilled" => "Raise that container's resources.limits.memory in spec.template".into(),
        "Completed" => "A pool's container must keep running: change its command in spec.template".into(),
        "StartError" => "Correct that container's command in spec.template".into(),
        _ if !pod.is_live() => {
            "Read `kubectl logs` of the next pod, and correct that container's command, env or livenessProbe in \
             spec.template"
                .into()
        }
        _ => format!(
            "Read `kubectl logs {} --all-containers`, and correct that container's command, env or livenessProbe \
             in spec.template",
            pod.name,
        ),
    }
}

/// For a pod that has a node, and whose containers do not all run.
pub fn for_containers(pod: &Pod) -> String {
    match pod.warning.as_ref().map(|warning| warning.reason.as_str()) {
        Some("FailedMount" | "FailedAttachVolume" | "FailedMapVolume") => {
            "Create the Secret, ConfigMap or volume in the pool's namespace, or correct spec.template.spec.volumes"
                .into()
        }
        Some("FailedCreatePodSandBox" | "NetworkNotReady") => {
            "Check that node's network plugin and runtime, or change spec.template.spec.runtimeClassName".into()
        }
        _ => format!(
            "`kubectl describe pod {}` shows whether it waits for an image, for spec.template.spec.volumes or for \
             spec.template.spec.initContainers",
            pod.name,
        ),
    }
}

/// For a pod that runs, and that Kubernetes does not call Ready.
pub fn for_readiness(pod: &Pod) -> String {
    match pod.seen.as_ref().and_then(|seen| seen.unready.as_ref()).map(|cause| cause.reason.as_str()) {
        Some("ReadinessGatesNotReady") => {
            "Have its controller set that condition, or remove it from spec.template.spec.readinessGates"
                .into()
        }
        _ => "Correct that container's readinessProbe or startupProbe in spec.template".into(),
    }
}
