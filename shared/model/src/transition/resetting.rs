//! What follows from the end of a recycled pod's lease, until the pod is free again or retired.

use super::Step;
use crate::{Cause, Ending, Event, EventKind, Fact, LeaseState, PodState, Recycling};

impl Step {
    pub(super) fn begin_reset(&mut self, recycling: Recycling, lease: &str, end: LeaseState, discard: bool) {
        // A drain, since a pod that was set aside may have a holder who is not on record.
        if let Some(cause) = self.pod.objection_to_reuse(&recycling, end, discard) {
            self.drain(cause);
        }
        if self.pod.draining.is_none() {
            self.pod.state = PodState::Resetting;
            self.pod.recycling = Some(Recycling {
                uses: recycling.uses + 1,
                previous_lease: Some(lease.into()),
                released_at: Some(self.now),
                awaits_agent: true,
                awaits_unlabelling: std::mem::take(&mut self.pod.lease_has_metadata),
                ..recycling
            });
        }
    }

    /// The fact names the lease after which the pod is being reset.
    pub(super) fn follow_reset(&mut self, fact: &Fact) {
        let Some(recycling) = &mut self.pod.recycling else { return };
        match fact {
            Fact::Reset { .. } => recycling.awaits_agent = false,
            Fact::MetadataRemoved { .. } => recycling.awaits_unlabelling = false,
            Fact::ResetFailed { cause, .. } => return self.retire(Ending::Fault, cause.clone()),
            _ => {}
        }
        if recycling.awaits_agent || recycling.awaits_unlabelling {
            return;
        }
        recycling.reset_at = Some(self.now);
        let message =
            format!("it is as it was when new, after {} of {} uses", recycling.uses, recycling.max_uses);
        let lease = recycling.previous_lease.clone();
        self.events.push(Event { kind: EventKind::Recycled, cause: Cause::new("Clean", message), lease });
        // The refusal may quote the last holder.
        (self.pod.state, self.pod.used, self.pod.metadata_refusal) = (PodState::Ready, false, None);
    }
}
