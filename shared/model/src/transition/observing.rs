//! What follows from Kubernetes' word on a pod.

use super::Step;
use crate::{Cause, CauseKind, Ending, EventKind, NodeHealth, Observation, Phase, PodState};

impl Step {
    pub(super) fn observe(&mut self, seen: &Observation, node: Option<NodeHealth>) {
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
            if self.pod.is_live() && seen.end_of_server(self.pod.probe.port).is_none() {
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

    pub(super) fn rewind(&mut self, from: u64) {
        let Some(seen) = self.pod.seen.as_mut().filter(|seen| from > 0 && seen.version == from) else {
            return;
        };
        (seen.version, seen.deleted) = (0, false);
        self.pod.node_health.iter_mut().for_each(|node| node.version = 0);
        if self.pod.state == PodState::Gone {
            self.pod.state = PodState::Retired;
            self.emit(
                EventKind::Retired,
                Cause::new("Reappeared", "a restore of Kubernetes brought the pod back"),
            );
        }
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
        if seen.phase == Phase::Running {
            self.pod.running_at.get_or_insert(self.now);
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
        if !self.pod.holders.is_empty() {
            (self.pod.restart, self.pod.restarted_at) = (Some(cause.to_string()), Some(self.now));
        }
        self.emit(EventKind::Restarted, cause.clone());
        if self.pod.is_recycled() && self.pod.holders.is_empty() {
            self.drain(Cause::restarted_agent());
        }
        self.suspect(Cause::new("Restarted", format!("not verified since it restarted ({cause})")));
    }

    fn draw_conclusions(&mut self, first_word_of_node: bool) {
        let Some(seen) = self.pod.seen.clone() else { return };
        if let Some(cause) = seen.end_of_server(self.pod.probe.port).filter(|_| self.pod.is_live()) {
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
            let cause =
                Cause::of(CauseKind::NodeCordoned, format!("node {name} is cordoned, or marked for removal"));
            // A template that pins its pods to a cordoned node must back off like any that fails.
            if first_word_of_node && self.pod.is_starting() {
                return self.retire(Ending::Fault, cause);
            }
            self.pod.cordoned_at.get_or_insert(self.now);
            self.drain(cause);
        } else if self.pod.cordoned_at.take().is_some() && self.pod.sole_holder().is_some() {
            // Its holder no longer has to leave. Whether it takes another lease is decided when this one ends.
            self.pod.draining.take_if(|cause| cause.is(CauseKind::NodeCordoned));
        }
        let blamed_on_node =
            self.pod.suspicion.as_ref().is_some_and(|suspicion| suspicion.cause.is(CauseKind::NodeNotReady));
        if blamed_on_node && self.pod.ready_at.is_none() && node.is_some_and(|node| node.ready) {
            (self.pod.state, self.pod.suspicion) = (PodState::Starting, None);
            self.emit(
                EventKind::Starting,
                Cause::new("NodeRecovered", "it has the rest of its startTimeout"),
            );
        }
        // A starting pod is expected to be unready, but not to be on a dead node.
        if (self.pod.is_up() || node.is_some_and(|node| !node.ready))
            && let Some(cause) = seen.objection(node)
        {
            self.suspect(cause);
        }
    }
}
