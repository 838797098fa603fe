//! The facts that travel. The others arise in the transaction that applies them.

use warmpod_model::{Fact, Finding, NodeHealth, Observation, Phase, PodKey, Resources, Time};

use super::checks::{UNKNOWN, name};
use super::pb;
use super::pb::observation::Phase as WirePhase;
use super::pb::pod_fact::Fact as WireFact;
use super::pb::verdict::Finding as WireFinding;

const PHASES: [(Phase, WirePhase); 4] = [
    (Phase::Pending, WirePhase::Pending),
    (Phase::Running, WirePhase::Running),
    (Phase::Succeeded, WirePhase::Succeeded),
    (Phase::Failed, WirePhase::Failed),
];

pub fn encode((pod, fact): (PodKey, Fact)) -> pb::PodFact {
    let named = matches!(fact, Fact::Answered { named: true, .. });
    let fact = match fact {
        Fact::Observed { seen, node } => Some(WireFact::Observed(encode_observation(*seen, node))),
        Fact::Answered { incarnation, .. } => Some(WireFact::Verified(incarnation)),
        Fact::Silent { incarnation, cause } => {
            Some(WireFact::Silent(pb::Silent { incarnation, cause: Some(cause.into()) }))
        }
        Fact::Vanished { uid } => Some(WireFact::Vanished(uid)),
        Fact::Verdict { suspicion, at, finding } => {
            let finding = match finding {
                Finding::Gone => WireFinding::Gone(true),
                Finding::Ended { cause } => WireFinding::Ended(cause.into()),
                Finding::Healthy { incarnation } => WireFinding::Healthy(incarnation),
                Finding::Silent { cause } => WireFinding::Silent(cause.into()),
                Finding::Condemned { cause, disputed: false } => WireFinding::Condemned(cause.into()),
                Finding::Condemned { cause, disputed: true } => WireFinding::CondemnedDisputed(cause.into()),
            };
            Some(WireFact::Verdict(pb::Verdict { suspicion, at: at.0, finding: Some(finding) }))
        }
        _ => None,
    };
    pb::PodFact { namespace: pod.namespace, name: pod.name, fact, named }
}

pub fn decode(wire: pb::PodFact) -> Result<(PodKey, Fact), String> {
    let fact = match wire.fact.ok_or(UNKNOWN)? {
        WireFact::Observed(seen) => decode_observation(seen)?,
        WireFact::Verified(incarnation) => Fact::Answered { incarnation, named: wire.named },
        WireFact::Silent(silent) => {
            Fact::Silent { incarnation: silent.incarnation, cause: silent.cause.unwrap_or_default().into() }
        }
        WireFact::Vanished(uid) => Fact::Vanished { uid },
        WireFact::Verdict(verdict) => {
            let finding = match verdict.finding.ok_or(UNKNOWN)? {
                WireFinding::Gone(_) => Finding::Gone,
                WireFinding::Ended(cause) => Finding::Ended { cause: cause.into() },
                WireFinding::Healthy(incarnation) => Finding::Healthy { incarnation },
                WireFinding::Silent(cause) => Finding::Silent { cause: cause.into() },
                WireFinding::Condemned(cause) => Finding::Condemned { cause: cause.into(), disputed: false },
                WireFinding::CondemnedDisputed(cause) => {
                    Finding::Condemned { cause: cause.into(), disputed: true }
                }
            };
            Fact::Verdict { suspicion: verdict.suspicion, at: Time(verdict.at), finding }
        }
    };
    Ok((PodKey { namespace: name(wire.namespace)?, name: name(wire.name)? }, fact))
}

fn encode_observation(seen: Observation, node: Option<NodeHealth>) -> pb::Observation {
    pb::Observation {
        uid: seen.uid,
        version: seen.version,
        owner: seen.owner,
        phase: PHASES.iter().find(|(phase, _)| *phase == seen.phase).map_or(0, |(_, wire)| *wire as i32),
        ready: seen.ready,
        ip: seen.ip.map(|ip| ip.to_string()),
        node: seen.node,
        containers: seen.containers,
        last_exit: seen.last_exit.map(Into::into),
        problem: seen.problem.map(Into::into),
        problem_container: seen.problem_container,
        unready: seen.unready.map(Into::into),
        disruption: seen.disruption.map(Into::into),
        rejected: seen.rejected,
        deleting: seen.deleting.map(|end| end.0),
        deleted: seen.deleted,
        requests: seen.requests.0,
        lease_label: seen.lease_label,
        unlabelled: seen.unlabelled,
        deadline: seen.deadline.map(|end| end.0),
        finished: seen.finished.map(Into::into),
        closed_ports: seen.closed_ports.into_iter().map(u32::from).collect(),
        has_sidecar: seen.has_sidecar,
        node_health: node.map(|NodeHealth { version, ready, cordoned }| pb::NodeHealth {
            version,
            ready,
            cordoned,
        }),
    }
}

fn decode_observation(wire: pb::Observation) -> Result<Fact, String> {
    let seen = Observation {
        phase: PHASES.iter().find(|(_, phase)| *phase as i32 == wire.phase).ok_or(UNKNOWN)?.0,
        uid: name(wire.uid)?,
        version: wire.version,
        owner: wire.owner,
        ready: wire.ready,
        ip: wire.ip.map(|ip| ip.parse()).transpose().map_err(|_| "its pod's address is not an IP address")?,
        node: wire.node,
        containers: wire.containers,
        last_exit: wire.last_exit.map(Into::into),
        problem: wire.problem.map(Into::into),
        problem_container: wire.problem_container,
        unready: wire.unready.map(Into::into),
        disruption: wire.disruption.map(Into::into),
        rejected: wire.rejected,
        deleting: wire.deleting.map(Time),
        deleted: wire.deleted,
        requests: Resources(wire.requests),
        lease_label: wire.lease_label,
        unlabelled: wire.unlabelled,
        deadline: wire.deadline.map(Time),
        finished: wire.finished.map(Into::into),
        closed_ports: wire.closed_ports.into_iter().filter_map(|port| port.try_into().ok()).collect(),
        has_sidecar: wire.has_sidecar,
    };
    let node = wire.node_health.map(|pb::NodeHealth { version, ready, cordoned }| NodeHealth {
        version,
        ready,
        cordoned,
    });
    Ok(Fact::Observed { seen: Box::new(seen), node })
}
