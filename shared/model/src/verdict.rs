//! What the evictor makes of a suspect, given its own evidence.

use std::time::Duration;

use crate::{Cause, CauseKind, Fact, Finding, Observation, Pod, Time, show_duration};

/// The pod as the API server has it now, and how it took the evictor's own probe.
pub struct Evidence {
    pub live: Option<Observation>,
    pub probe: Probed,
}

/// Each failure comes with a sentence for the pod's history.
#[derive(Debug)]
pub enum Probed {
    /// There was nothing to probe.
    Skipped,
    Answered,
    /// Nothing listens on the port.
    Refused(String),
    Failed(String),
}

/// Whether a probe of the live pod could tell anything.
pub fn needs_probe(pod: &Pod, live: &Observation) -> bool {
    pod.is(live) && live.end().is_none() && (live.objection(None).is_none() || live.finished.is_some())
}

/// The facts to report. None: the row already says all that there is to say.
pub fn judge(pod: &Pod, evidence: &Evidence, grace: Duration, now: Time) -> Vec<Fact> {
    let Some(suspicion) = &pod.suspicion else { return Vec::new() };
    let verdict = |finding| Fact::Verdict { suspicion: suspicion.number, at: now, finding };
    let Some(live) = evidence.live.as_ref().filter(|live| pod.is(live)) else {
        return vec![verdict(Finding::Gone)];
    };
    let mut facts = Vec::new();
    if pod.seen.as_ref().is_none_or(|seen| seen.version < live.version) {
        facts.push(Fact::Observed { seen: Box::new(live.clone()), node: None });
    }
    // The observation itself retires a pod that has ended.
    if live.end_of_server(pod.probe.port).is_none() {
        // Where no container declares the probe's port, only the probe can tell which one served.
        let refused = matches!(evidence.probe, Probed::Refused(_));
        let ended = live.finished.clone().filter(|_| refused && pod.ready_at.is_some());
        let ended = ended.map(|cause| Finding::Ended { cause });
        facts.extend(ended.or_else(|| find(pod, live, &evidence.probe, grace, now)).map(verdict));
    }
    facts
}

fn find(pod: &Pod, live: &Observation, probe: &Probed, grace: Duration, now: Time) -> Option<Finding> {
    let suspicion = pod.suspicion.as_ref()?;
    let objection = live.objection(pod.node_health);
    let disputed = objection.is_none();
    let cause = match (objection, probe) {
        (Some(objection), _) => objection,
        (None, Probed::Refused(error) | Probed::Failed(error)) => Cause::new("NotAnswering", error),
        (None, Probed::Answered) => return Some(Finding::Healthy { incarnation: live.incarnation() }),
        (None, Probed::Skipped) => return None,
    };
    let silent_for = suspicion.confirmed_at.map(|confirmed| now.since(confirmed));
    // The word on its node is the row's, and may be out of date. If it is true, the pod will turn NotReady.
    let hearsay = live.objection(None).is_none() && matches!(probe, Probed::Answered);
    if pod.is_held(now) || hearsay {
        // It stays a suspect.
    } else if pod.ready_at.is_none() && !disputed && suspicion.cause.is(CauseKind::StartTimeout) {
        // It has had its whole startTimeout, and Kubernetes agrees that it is not ready.
        return Some(Finding::Condemned { cause: suspicion.cause.clone(), disputed });
    } else if silent_for.is_some_and(|span| span >= grace) {
        let message = format!("{}; so for more than {}", cause.message, show_duration(grace));
        return Some(Finding::Condemned { cause: Cause::new(&cause.reason, message), disputed });
    }
    (silent_for.is_none() || suspicion.cause.reason != cause.reason).then_some(Finding::Silent { cause })
}
