//! What follows from the end of a lease, or from the loss of its record.

use std::time::Duration;

use super::Step;
use crate::{Cause, CauseKind, Ending, Event, EventKind, LeaseState, PodState};

impl Step {
    pub(super) fn end_lease(&mut self, lease: &str, state: LeaseState, discard: bool) {
        let expired = state == LeaseState::Expired;
        let kind = if expired { EventKind::Expired } else { EventKind::Released };
        self.events.push(Event { kind, cause: state.cause(), lease: Some(lease.into()) });
        self.pod.holders.retain(|holder| holder != lease);
        if let Some(recycling) = self.pod.recycling.clone() {
            return self.begin_reset(recycling, lease, state, discard);
        }
        match self.pod.slots {
            None => self.retire(Ending::Routine, Cause::of(CauseKind::Used, "a pod serves one lease only")),
            Some(_) if discard => self.drain(Cause::discarded()),
            // Its holder may still be at work, and the next expects the pod to itself.
            Some(1) if expired => self.drain(Cause::new("Abandoned", "the lease on its only slot expired")),
            Some(_) => {}
        }
    }

    pub(super) fn set_aside(&mut self, max_duration: Duration) {
        // Its node may have been uncordoned since the backup.
        self.pod.cordoned_at = self.pod.cordoned_at.map(|_| self.now);
        // A single-use pod whose lease is on record can have no other, and nor can one that is set aside.
        if (!self.pod.is_reused() && !self.pod.holders.is_empty()) || self.pod.set_aside_at.is_some() {
            return;
        }
        // The reset may be long over, so its agent's refusal must not retire it under a later holder.
        if self.pod.state == PodState::Resetting {
            self.pod.state = PodState::Ready;
        }
        self.pod.used = true;
        self.pod.maybe_held_until = Some(self.now + max_duration);
        self.pod.set_aside_at = Some(self.now);
        self.drain(Cause::new(
            "Restored",
            "the database went back in time, and may have lost a lease on this pod",
        ));
    }

    pub(super) fn note_refusal(&mut self, cause: Option<&Cause>) {
        let is_news =
            self.pod.metadata_refusal.as_ref().map(|old| &old.reason) != cause.map(|new| &new.reason);
        if is_news {
            self.pod.metadata_refusal = cause.cloned();
            cause.into_iter().for_each(|cause| self.emit(EventKind::MetadataRefused, cause.clone()));
        }
    }
}
