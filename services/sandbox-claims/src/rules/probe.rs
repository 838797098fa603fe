//! A WarmPool's probe, from what a pod's spec says of its server.

use serde_json::{Value, json};

use crate::object::{items, text};

/// The kubelet allows several misses in a row and warmpod only one, while a sandbox may well be busy.
const LEAST_TIMEOUT: u64 = 3;

/// It spells out the WarmPool's defaults, so that it equals what the API server stores. A declared port is no reason
/// to dial, because many a template declares one on which nothing listens until the sandbox's user starts it.
pub fn derive(pod: &Value) -> Value {
    let of = |container: &Value| {
        let kinds = ["readinessProbe", "livenessProbe", "startupProbe"];
        kinds.into_iter().find_map(|kind| translate(&container[kind], container))
    };
    // warmpod deletes a pod whose probed container has ended for good, and the others may still have work to do.
    let containers = items(&pod["containers"]);
    let may_dial = containers.len() == 1 || !may_finish(pod);
    containers
        .iter()
        .filter(|_| may_dial)
        .find_map(of)
        .unwrap_or_else(|| timed("kubelet", json!({}), &Value::Null))
}

/// Whether a PodSpec lets its containers end for good.
pub fn may_finish(pod: &Value) -> bool {
    matches!(text(&pod["restartPolicy"]), "Never" | "OnFailure")
}

fn timed(kind: &str, action: Value, probe: &Value) -> Value {
    let seconds = |field: &str| probe[field].as_u64().filter(|seconds| *seconds > 0);
    json!({
        kind: action,
        "timeoutSeconds": seconds("timeoutSeconds").unwrap_or_default().clamp(LEAST_TIMEOUT, 30),
        "periodSeconds": seconds("periodSeconds").unwrap_or(10).min(3600),
    })
}

/// `None` for a probe that only the kubelet can run: a command, or one with a host of its own.
fn translate(probe: &Value, container: &Value) -> Option<Value> {
    let kind = ["httpGet", "grpc", "tcpSocket"].into_iter().find(|kind| probe[kind].is_object())?;
    let given = Some(&probe[kind]).filter(|given| text(&given["host"]).is_empty())?;
    let named = || items(&container["ports"]).iter().find(|port| port["name"] == given["port"]);
    let port = given["port"].as_u64().or_else(|| named()?["containerPort"].as_u64())?;
    let or =
        |field: &str, default| Some(text(&given[field])).filter(|text| !text.is_empty()).unwrap_or(default);
    let mut action = json!({"port": port});
    if kind == "httpGet" {
        action["path"] = or("path", "/").into();
        action["scheme"] = or("scheme", "HTTP").into();
        action["httpHeaders"] = items(&given["httpHeaders"]).into();
    } else if kind == "grpc" {
        action["service"] = text(&given["service"]).into();
    }
    Some(timed(kind, action, probe))
}
