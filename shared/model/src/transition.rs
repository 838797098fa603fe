//! Every change of a pod's state.

use std::time::Duration;

use crate::{
    Cause, End, Ending, Event, EventKind, Fact, Finding, LeaseState, NodeHealth, Observation, Pod, PodState,
    Suspicion, Time, show_duration,
};

/// Older evidence of silence or health is void: the pod may have changed while the verdict was queued.
const VERDICT_SHELF_LIFE: Duration = Duration::from_secs(10);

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
            _ if !pod.is_live() => {}
            Fact::Missing { version } if pod.seen.as_ref().is_some_and(|seen| seen.version <= *version) => {
                self.suspect(Cause::new("Missing", "the watcher no longer sees the pod"));
            }
            Fact::Answered { incarnation }
                if pod.state == PodState::Starting && *incarnation == pod.incarnation() =>
            {
                self.pod.answered = true;
                self.pod.unanswered = None;
            }
            Fact::Silent { incarnation, cause } if *incarnation == pod.incarnation() => {
                self.hear_silence(cause)
            }
            Fact::Overdue { limit } if pod.is_starting() => {
                let why = pod.cause().map(|cause| format!(" ({cause})")).unwrap_or_default();
                self.suspect(Cause::new(
                    "StartTimeout",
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
            Fact::Dismissed { cause } if !pod.is_held(self.now) => {
                self.retire(Ending::Routine, cause.clone())
            }
            Fact::Drained { cause } => self.drain(cause.clone()),
            Fact::Granted { lease, incarnation }
                if pod.is_grantable() && *incarnation == pod.incarnation() =>
            {
                self.pod.holder = Some(lease.clone());
                self.pod.used = true;
                self.emit(EventKind::Leased, Cause::new("Granted", "it answered its probe at the grant"));
            }
            Fact::LeaseEnded { lease, state } if pod.holder.as_ref() == Some(lease) => {
                let kind =
                    if *state == LeaseState::Expired { EventKind::Expired } else { EventKind::Released };
                self.emit(kind, state.cause());
                self.pod.holder = None;
                self.retire(Ending::Routine, Cause::new("Used", "a pod serves one lease only"));
            }
            _ => {}
        }
    }

    /// The changes that follow from the pod's state, whichever fact brought it about.
    fn settle(&mut self) {
        let pod = &self.pod;
        if let Some(cause) = pod.draining.clone().filter(|_| pod.is_live() && !pod.is_held(self.now)) {
            self.retire(Ending::Routine, cause);
        } else if pod.is_starting() && pod.answered && pod.is_kubernetes_ready() {
            self.make_ready(EventKind::Ready, "Kubernetes calls it Ready, and it answered its probe");
        }
    }

    fn observe(&mut self, seen: &Observation, node: Option<NodeHealth>) {
        let newer = self.pod.seen.as_ref().is_none_or(|old| old.version < seen.version);
        if !self.pod.is(seen) {
            return self.observe_namesake(seen, newer);
        }
        let unseen = self.pod.seen.is_none();
        if self.pod.state == PodState::Gone {
            return self.observe_namesake(seen, unseen);
        }
        if newer {
            let old = self.pod.seen.replace(seen.clone());
            if self.pod.is_live() && seen.end().is_none() {
                self.note_changes(old.as_ref(), seen);
            }
        }
        let first_word_of_node = self.pod.node_health.is_none();
        if self.pod.is_live() && node.map(|node| node.version) > self.pod.node_health.map(|node| node.version)
        {
            self.pod.node_health = node;
        }
        self.draw_conclusions(first_word_of_node);
    }

    /// A create that was given up on, or retried, can land late. That pod is ours to delete.
    fn observe_namesake(&mut self, seen: &Observation, newer: bool) {
        if !newer {
            return;
        }
        if self.pod.is_live() {
            if self.pod.seen.is_some() {
                self.suspect(Cause::new("Replaced", "another pod has taken its name"));
            }
        } else if self.pod.state == PodState::Gone
            && seen.owner.as_ref() == Some(&self.pod.pool_uid)
            && !seen.deleted
        {
            self.pod.seen = Some(seen.clone());
            self.pod.state = PodState::Retired;
            self.emit(EventKind::Retired, Cause::new("LateCreate", "the pod appeared after it was given up"));
        }
    }

    fn note_changes(&mut self, old: Option<&Observation>, seen: &Observation) {
        if self.pod.state == PodState::Requested {
            self.pod.state = PodState::Starting;
            self.emit(EventKind::Starting, Cause::new("Created", "the API server has the pod"));
        }
        if seen.node.is_some() {
            self.pod.scheduled_at.get_or_insert(self.now);
        }
        let reincarnated = old.is_none_or(|old| old.incarnation() != seen.incarnation());
        if reincarnated {
            self.pod.answered = false;
        }
        if self.pod.ready_at.is_some() {
            if let Some(old) = old.filter(|_| reincarnated) {
                self.note_restart(old, seen);
            }
            return;
        }
        if let (true, Some(ip), Some(node)) = (reincarnated, seen.ip, &seen.node) {
            self.emit(EventKind::Addressed, Cause::new("HasAddress", format!("{ip} on node {node}")));
        }
        let old_reason = old.and_then(|old| old.problem.as_ref()).map(|problem| &problem.reason);
        if let Some(problem) = seen.problem.as_ref().filter(|problem| Some(&problem.reason) != old_reason) {
            self.emit(EventKind::Stalled, problem.clone());
        }
    }

    fn note_restart(&mut self, old: &Observation, seen: &Observation) {
        let cause = match (&seen.last_exit, seen.ip) {
            (_, Some(ip)) if seen.ip != old.ip => {
                Cause::new("AddressChanged", format!("it restarted at {ip}"))
            }
            (Some(exit), _) => exit.clone(),
            (None, _) => Cause::new("Restarted", "a container was replaced"),
        };
        if self.pod.holder.is_some() {
            self.pod.restart = Some(cause.to_string());
        }
        self.emit(EventKind::Restarted, cause.clone());
        self.suspect(Cause::new("Restarted", format!("not verified since it restarted ({cause})")));
    }

    fn draw_conclusions(&mut self, first_word_of_node: bool) {
        let Some(seen) = self.pod.seen.clone() else { return };
        if let Some(cause) = seen.end().filter(|_| self.pod.is_live()) {
            self.retire(if seen.rejected { Ending::Rejected } else { Ending::Fault }, cause);
        }
        if seen.deleted {
            self.vanish();
        }
        if !self.pod.is_live() {
            return;
        }
        let node = self.pod.node_health;
        if node.is_some_and(|node| node.cordoned) {
            let name = seen.node.as_deref().unwrap_or_default();
            let cause = Cause::new("NodeCordoned", format!("node {name} is cordoned"));
            // A template that pins its pods to a cordoned node must back off like any that fails.
            if first_word_of_node && self.pod.is_starting() {
                return self.retire(Ending::Fault, cause);
            }
            self.drain(cause);
        }
        let blamed_on_node =
            self.pod.suspicion.as_ref().is_some_and(|suspicion| suspicion.cause.reason == "NodeNotReady");
        if blamed_on_node && self.pod.ready_at.is_none() && node.is_some_and(|node| node.ready) {
            (self.pod.state, self.pod.suspicion) = (PodState::Starting, None);
            self.emit(
                EventKind::Starting,
                Cause::new("NodeRecovered", "it has the rest of its startTimeout"),
            );
        }
        // A starting pod is expected to be unready, but not to be on a dead node.
        if (self.pod.state == PodState::Ready || node.is_some_and(|node| !node.ready))
            && let Some(cause) = seen.objection(node)
        {
            self.suspect(cause);
        }
    }

    fn hear_silence(&mut self, cause: &Cause) {
        if self.pod.state == PodState::Ready {
            self.suspect(cause.clone());
        } else if self.pod.is_starting() && self.pod.unanswered.is_none() && !self.pod.answered {
            self.pod.unanswered = Some(cause.message.clone());
            self.emit(EventKind::Stalled, Cause::new("NotAnswering", &cause.message));
        }
    }

    fn follow(&mut self, finding: &Finding) {
        match finding {
            Finding::Gone => {
                self.retire(Ending::Fault, Cause::new("NotFound", "the API server no longer has the pod"));
                self.vanish();
            }
            Finding::Healthy { incarnation } => {
                if *incarnation == self.pod.incarnation() && self.pod.is_kubernetes_ready() {
                    self.make_ready(
                        EventKind::Cleared,
                        "the evictor found it Ready, and it answered its probe",
                    );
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

    fn make_ready(&mut self, kind: EventKind, evidence: &str) {
        self.pod.state = PodState::Ready;
        self.pod.answered = true;
        self.pod.unanswered = None;
        self.pod.suspicion = None;
        self.pod.ready_at.get_or_insert(self.now);
        self.emit(kind, Cause::new("Answered", evidence));
    }

    fn suspect(&mut self, cause: Cause) {
        if self.pod.state < PodState::Suspect {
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
        if self.pod.holder.is_some() {
            self.emit(EventKind::Lost, cause.clone());
            self.pod.holder = None;
        }
        self.pod.state = PodState::Retired;
        self.pod.suspicion = None;
        self.pod.end = Some(End { at: self.now, how, cause: cause.clone() });
        self.emit(EventKind::Retired, cause);
    }

    fn vanish(&mut self) {
        self.pod.state = PodState::Gone;
        self.emit(EventKind::Gone, Cause::new("Gone", "Kubernetes no longer has the pod"));
    }

    fn emit(&mut self, kind: EventKind, cause: Cause) {
        self.events.push(Event { kind, cause, lease: self.pod.holder.clone() });
    }
}
