//! What a Sandbox's status says. It is a merge patch, in which null removes a field.

use serde_json::{Value, json};
use warmpod_model::Cause;

use super::pod;
use super::state::State;
use crate::object::{Object, items, text};
use crate::rules::conditions::{Wanted, conditions, copied, stated, while_true};
use crate::rules::keys::{NAME_HASH, name_hash};
use crate::rules::notices::{DRAINING, LeaseState, Notices, RESTARTED, SILENT};
use crate::rules::{NOT_READY, READY, SANDBOX_EXPIRED, SUSPENDED, spare};
use crate::settings::Settings;

/// `refusal` is why a write for it has failed.
pub fn status(state: &State, refusal: Option<Cause>, settings: &Settings) -> Value {
    let (sandbox, is_expired) = (&state.sandbox, state.is_expired());
    let pod = state.own_pod().filter(|_| !is_expired);
    let service = state.own_service().filter(|_| !is_expired).map(Object::name);
    let notices = notices(state);
    let readiness = readiness(state, refusal, &notices);
    let wanted = [
        stated("Ready", readiness.reason == READY, readiness),
        suspension(state),
        while_true("Finished", state.finish()),
        ("PodScheduled", pod.map(scheduling)),
        while_true(SILENT, notices.silent),
        while_true(DRAINING, notices.draining),
        while_true(RESTARTED, notices.restarted),
    ];
    let ips = pod.map(|pod| Vec::from_iter(items(&pod["status"]["podIPs"]).iter().map(|entry| &entry["ip"])));
    let has_had_pod = pod.is_some() || !text(&sandbox["status"]["selector"]).is_empty();
    json!({
        "conditions": conditions(sandbox, &wanted, state.now),
        "podIPs": ips.filter(|ips| !ips.is_empty()),
        "nodeName": pod.and_then(|pod| pod["spec"]["nodeName"].as_str()),
        "service": service,
        "serviceFQDN": service.map(|name| format!("{name}.{}.svc.{}", sandbox.namespace(), settings.cluster_domain)),
        "selector": (has_had_pod && !is_expired).then(|| format!("{NAME_HASH}={}", name_hash(sandbox.name()))),
    })
}

/// Whether its status is to say Ready, if no write is refused.
pub fn is_ready(state: &State) -> bool {
    readiness(state, None, &notices(state)).reason == READY
}

/// A lease counts only the restarts since its grant, and a spare has nothing to lose.
fn notices(state: &State) -> Notices {
    let Some(pod) = state.own_pod().filter(|pod| !state.is_expired() && !pod.is_deleting()) else {
        return Notices::default();
    };
    match &state.lease {
        LeaseState::Live(notices) => notices.clone(),
        LeaseState::Unknown => Notices::shown_by(&state.sandbox),
        _ if spare::is_pooled(&state.sandbox) => Notices::default(),
        _ => Notices { restarted: pod::restart(pod), ..Notices::default() },
    }
}

fn readiness(state: &State, refusal: Option<Cause>, notices: &Notices) -> Cause {
    if state.is_expired() {
        return Cause::new(SANDBOX_EXPIRED, "Sandbox has expired");
    } else if let Some(cause) = refusal.or_else(|| state.obstacle()).or_else(|| state.finish()) {
        return cause;
    } else if state.is_suspended() {
        let message = if state.pod.is_some() { "Sandbox is suspending" } else { "Sandbox is suspended" };
        return Cause::new(SUSPENDED, message);
    }
    let silence = notices.silent.as_ref().map(|cause| format!("the pod does not answer: {}", cause.message));
    let lack =
        state.own_pod().map_or(Some("Pod does not exist".into()), |pod| pod::unreadiness(pod).or(silence));
    match (lack, state.own_service()) {
        (Some(lack), _) => Cause::new(NOT_READY, lack),
        (None, None) if state.wants_service() == Some(true) => {
            Cause::new(NOT_READY, "Service does not exist")
        }
        (None, None) => Cause::new(READY, "Pod is Ready"),
        (None, Some(_)) => Cause::new(READY, "Pod is Ready; Service Exists"),
    }
}

fn suspension(state: &State) -> Wanted {
    let (holds, reason, message) = match (&state.pod, state.own_pod()) {
        _ if !state.is_suspended() => (false, "NotSuspended", "Sandbox is not suspended"),
        (None, _) => (true, "PodTerminated", "Pod has been terminated. Sandbox is suspended"),
        (_, Some(_)) => (false, "PodTerminating", "Pod is terminating. Sandbox is suspending"),
        (_, None) => (false, "PodNotOwned", "Refused to delete pod because it is not owned by this sandbox"),
    };
    stated("Suspended", holds, Cause::new(reason, message))
}

fn scheduling(pod: &Object) -> (&'static str, Cause) {
    match copied("PodScheduled", pod).1 {
        Some((status, cause)) if !cause.reason.is_empty() => (status, cause),
        Some(("True", _)) => ("True", Cause::new("PodScheduled", "")),
        _ => (
            "Unknown",
            Cause::new("PodSchedulingUnknown", "Pod has not reported a PodScheduled condition yet"),
        ),
    }
}
