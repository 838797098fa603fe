//! Every change of a pod's state.

mod leasing;
mod observing;
mod resetting;

use std::net::IpAddr;
use std::time::Duration;

use crate::past::WORTH_NOTING;
use crate::{
    Cause, CauseKind, End, Ending, Event, EventKind, Fact, Finding, Noted, Pod, PodState, Suspicion, Time,
    show_duration,
};

/// Older evidence of silence or health is void: the pod may have changed while the verdict was queued.
pub(crate) const VERDICT_SHELF_LIFE: Duration = Duration::from_secs(10);

/// Folds one fact into a pod. A stale or repeated fact returns the pod as it was, with no events.
pub fn transition(pod: &Pod, fact: &Fact, now: Time) -> (Pod, Vec<Event>) {
    let mut step = Step { pod: pod.clone(), events: Vec::new(), now };
    step.apply(fact);
    step.settle();
    (step.pod, step.events)
}

struct Step {
    pod: Pod,
    events: Vec<Event>,
    now: Time,
}

impl Step {
    fn apply(&mut self, fact: &Fact) {
        let pod = &self.pod;
        match fact {
            Fact::Observed { seen, node } => self.observe(seen, *node),
            Fact::Vanished { uid }
                if pod.state == PodState::Retired && pod.uid().unwrap_or_default() == uid =>
            {
                self.vanish();
            }
            Fact::Rewound { from } => self.rewind(*from),
            Fact::NamespaceDeleted if pod.state != PodState::Gone => {
                self.lose(Cause::new("NamespaceDeleted", "the pod's namespace is being deleted"));
            }
            _ if !pod.is_live() => {}
            Fact::Missing { version } if pod.seen.as_ref().is_some_and(|seen| seen.version <= *version) => {
                self.suspect(Cause::new("Missing", "the watcher no longer sees the pod"));
            }
            Fact::Answered { incarnation, named } if *incarnation == pod.incarnation() => {
                self.pod.names_itself |= named;
                if self.pod.state == PodState::Starting {
                    self.note_answer();
                }
            }
            Fact::Silent { incarnation, cause } if *incarnation == pod.incarnation() => {
                self.hear_silence(cause)
            }
            Fact::Warned { cause } if pod.is_starting() => self.note_warning(cause.as_ref()),
            Fact::Overdue { limit } if pod.is_starting() => {
                let why = pod.cause().map(|cause| format!(" ({cause})")).unwrap_or_default();
                self.suspect(Cause::of(
                    CauseKind::StartTimeout,
                    format!("not ready within {}{why}", show_duration(*limit)),
                ));
            }
            Fact::Verdict { suspicion, at, finding }
                if pod.suspicion.as_ref().is_some_and(|s| s.number == *suspicion)
                    && self.now.since(*at) <= VERDICT_SHELF_LIFE =>
            {
                self.follow(finding);
            }
            Fact::CreateRefused { cause } if pod.state == PodState::Requested => {
                self.retire(Ending::Refused, cause.clone());
                self.pod.state = PodState::Gone;
            }
            Fact::TrialFailed { cause } if pod.is_starting() => self.retire(Ending::Fault, cause.clone()),
            Fact::Dismissed { cause } if !pod.is_held(self.now) => {
                self.retire(Ending::Routine, cause.clone())
            }
            Fact::Dismissed { cause } if pod.comes_back() => {
                self.pod.recycling.iter_mut().for_each(|recycling| recycling.dismissal = Some(cause.clone()))
            }
            Fact::Drained { cause } => self.drain(cause.clone()),
            Fact::ServiceMade { ip } => self.note_service(*ip),
            Fact::LeaseEnded { lease, state, discard } if pod.holders.contains(lease) => {
                self.end_lease(lease, *state, *discard)
            }
            Fact::Reset { lease } | Fact::ResetFailed { lease, .. } | Fact::MetadataRemoved { lease }
                if pod.resetting_after() == Some(lease) =>
            {
                self.follow_reset(fact)
            }
            Fact::HookFailed { lease, message } if pod.holders.contains(lease) => {
                self.retire(Ending::Fault, Cause::new("HookFailed", message))
            }
            Fact::Restored { max_duration } => self.set_aside(*max_duration),
            Fact::Unclaimed => self.pod.maybe_held_until = None,
            Fact::DrainTimedOut { limit }
                if pod.drain_deadline(*limit).is_some_and(|end| end <= self.now) =>
            {
                let (node, limit) = (pod.node().unwrap_or_default(), show_duration(*limit));
                let message =
                    format!("node {node} is going, and has waited for the pool's drainTimeout of {limit}");
                self.retire(Ending::Routine, Cause::new("DrainTimeout", message));
            }
            Fact::MetadataRefused { lease, cause } if pod.holders.contains(lease) => {
                self.note_refusal(cause.as_ref())
            }
            _ => {}
        }
    }

    /// The changes that follow from the pod's state, whichever fact brought it about.
    fn settle(&mut self) {
        let pod = &self.pod;
        if let Some(cause) = pod.draining.clone().filter(|_| pod.is_live() && !pod.is_held(self.now)) {
            self.retire(Ending::Routine, cause);
        } else if pod.is_starting() && pod.passes_probe() && pod.is_kubernetes_ready() {
            self.make_ready(EventKind::Ready, "Kubernetes calls it Ready");
        }
    }

    fn note_service(&mut self, ip: Option<IpAddr>) {
        let Some(service) = self.pod.service.as_mut().filter(|service| !service.made || service.ip != ip)
        else {
            return;
        };
        (service.made, service.ip) = (true, ip);
        let place = ip.map(|ip| format!(" at {ip}")).unwrap_or_default();
        let cause = Cause::new("HasService", format!("Service {}{place} selects it", service.name));
        self.emit(EventKind::Addressed, cause);
    }

    fn hear_silence(&mut self, cause: &Cause) {
        if self.pod.state == PodState::Ready {
            self.suspect(cause.clone());
        } else if self.pod.is_starting() && !self.pod.answered {
            self.note_unanswered(cause);
        }
    }

    /// A server that comes up fails in one way and then in another, and the latest is the evidence. But one that fails
    /// differently each time must not have its row and its pool's status rewritten each time.
    fn note_unanswered(&mut self, cause: &Cause) {
        let is_recent = |noted: &Noted| self.now.since(noted.at) < WORTH_NOTING;
        let is_settled = self.pod.unanswered_as.as_ref().is_some_and(is_recent);
        if self.pod.unanswered.as_ref().is_none_or(|old| *old != cause.message && !is_settled) {
            self.pod.unanswered = Some(cause.message.clone());
            let old = self.pod.unanswered_as.replace(Noted { reason: cause.reason.clone(), at: self.now });
            if old.is_none_or(|old| old.reason != cause.reason) {
                self.emit(EventKind::Stalled, Cause::new("NotAnswering", &cause.message));
            }
        }
    }

    fn note_warning(&mut self, cause: Option<&Cause>) {
        let old = std::mem::replace(&mut self.pod.warning, cause.cloned());
        if let Some(cause) = cause.filter(|new| old.is_none_or(|old| old.reason != new.reason)) {
            self.emit(EventKind::Stalled, cause.clone());
        }
    }

    fn follow(&mut self, finding: &Finding) {
        match finding {
            Finding::Gone => self.lose(Cause::new("NotFound", "the API server no longer has the pod")),
            Finding::Ended { cause } => self.retire(Ending::Fault, cause.clone()),
            Finding::Healthy { incarnation } => {
                let is_same = self.pod.seen.as_ref().is_some_and(|seen| seen.incarnation() == *incarnation);
                if is_same && self.pod.is_kubernetes_ready() {
                    self.make_ready(EventKind::Cleared, "the evictor found it Ready");
                }
            }
            Finding::Condemned { cause, .. } if !self.pod.is_held(self.now) => {
                self.retire(Ending::Fault, cause.clone())
            }
            Finding::Silent { cause } | Finding::Condemned { cause, .. } => {
                let Some(suspicion) = &mut self.pod.suspicion else { return };
                if suspicion.confirmed_at.is_none() || suspicion.cause.reason != cause.reason {
                    suspicion.confirmed_at.get_or_insert(self.now);
                    suspicion.cause = cause.clone();
                    self.emit(EventKind::Confirmed, cause.clone());
                }
            }
        }
    }

    fn note_answer(&mut self) {
        if self.pod.unanswered.take().is_some() || self.pod.state == PodState::Suspect {
            self.pod.recovered_at = Some(self.now);
        }
        self.pod.answered = true;
    }

    fn make_ready(&mut self, kind: EventKind, evidence: &str) {
        self.note_answer();
        self.pod.state = PodState::Ready;
        (self.pod.suspicion, self.pod.warning) = (None, None);
        self.pod.ready_at.get_or_insert(self.now);
        let cause = match self.pod.probe.dials() {
            true => Cause::new("Answered", format!("{evidence}, and it answered its probe")),
            false => Cause::new("KubeletReady", format!("{evidence}, which is all that its probe asks")),
        };
        self.emit(kind, cause);
    }

    fn suspect(&mut self, cause: Cause) {
        if self.pod.state == PodState::Resetting {
            // It is not worth a hearing, and must not be cleared.
            self.retire(Ending::Fault, cause);
        } else if self.pod.state < PodState::Suspect {
            self.pod.state = PodState::Suspect;
            self.pod.suspicions += 1;
            let number = self.pod.suspicions;
            self.pod.suspicion =
                Some(Suspicion { number, since: self.now, cause: cause.clone(), confirmed_at: None });
            self.emit(EventKind::Suspected, cause);
        }
    }

    fn drain(&mut self, cause: Cause) {
        if self.pod.draining.is_none() {
            self.pod.draining = Some(cause.clone());
            if self.pod.is_held(self.now) {
                self.emit(EventKind::Draining, cause);
            }
        }
    }

    fn retire(&mut self, how: Ending, cause: Cause) {
        for lease in std::mem::take(&mut self.pod.holders) {
            self.events.push(Event { kind: EventKind::Lost, cause: cause.clone(), lease: Some(lease) });
        }
        self.pod.state = PodState::Retired;
        self.pod.suspicion = None;
        self.pod.end = Some(End { at: self.now, how, cause: cause.clone() });
        self.emit(EventKind::Retired, cause);
    }

    fn lose(&mut self, cause: Cause) {
        if self.pod.is_live() {
            self.retire(Ending::Fault, cause);
        }
        self.vanish();
    }

    fn vanish(&mut self) {
        self.pod.state = PodState::Gone;
        self.emit(EventKind::Gone, Cause::new("Gone", "Kubernetes no longer has the pod"));
    }

    fn emit(&mut self, kind: EventKind, cause: Cause) {
        self.events.push(Event { kind, cause, lease: self.pod.sole_holder().map(String::from) });
    }
}
