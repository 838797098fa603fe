//! What to make of the probe of a pod that has never passed it.

use crate::{CauseKind, Check, DeclaredPort, Pod, agent};

/// A template may declare any number of ports, and a message has room for so many.
const MOST_PORTS: usize = 8;

/// How the probe keeps failing. A prober of an earlier release does not say.
pub fn failure(pod: &Pod) -> CauseKind {
    let is_noted = |kind: &CauseKind| pod.unanswered_as.as_ref().is_some_and(|it| it.reason == kind.as_str());
    [CauseKind::ProbeRefused, CauseKind::ProbeTimeout]
        .into_iter()
        .find(is_noted)
        .unwrap_or(CauseKind::ProbeFailed)
}

/// A clause to add if the template declares ports, and the one that warmpod dials is not among them.
pub fn undeclared(pod: &Pod, what: &str, dialled: u16) -> Option<String> {
    let declared = &pod.ports.declared;
    if declared.iter().any(|port| port.number == dialled && port.protocol == "TCP") {
        return None;
    }
    let own = Vec::from_iter(declared.iter().filter(|port| !pod.agent || port.number != agent::PORT));
    let mut list = Vec::from_iter(own.iter().take(MOST_PORTS).map(|port| show(port)));
    list.extend((own.len() > MOST_PORTS).then(|| format!("and {} more", own.len() - MOST_PORTS)));
    (!own.is_empty()).then(|| {
        format!("; the {what} dials port {dialled}, but the template declares only {}", list.join(", "))
    })
}

fn show(port: &DeclaredPort) -> String {
    let protocol = if port.protocol == "TCP" { String::new() } else { format!("/{}", port.protocol) };
    let name = port.name.as_ref().map(|name| format!(" ({})", crate::clip(name, 15))).unwrap_or_default();
    format!("{}{protocol}{name}", port.number)
}

pub fn remedy(pod: &Pod) -> String {
    if pod.agent && pod.probe.port == Some(agent::PORT) {
        return format!(
            "The agent answers this probe: read `kubectl logs {}`, check that no NetworkPolicy keeps warmpod from \
             port {}, or raise spec.probe.timeoutSeconds",
            pod.name,
            agent::PORT,
        );
    }
    let (check, others) = match pod.probe.check {
        Check::Http { .. } => ("httpGet", "spec.probe.httpGet.scheme or spec.probe.httpGet.path"),
        Check::Grpc { .. } => ("grpc", "spec.probe.grpc.port or spec.probe.grpc.service"),
        Check::Tcp | Check::Kubelet => ("tcpSocket", "spec.probe.tcpSocket.port"),
    };
    match failure(pod) {
        CauseKind::ProbeRefused => format!(
            "Check that the server listens on 0.0.0.0 and not only on 127.0.0.1, or change spec.probe.{check}.port"
        ),
        CauseKind::ProbeTimeout => {
            "Check that a NetworkPolicy admits warmpod's cache, prober and evictor, or raise \
             spec.probe.timeoutSeconds"
                .into()
        }
        _ => format!("Read `kubectl logs {}`, or change {others}", pod.name),
    }
}
