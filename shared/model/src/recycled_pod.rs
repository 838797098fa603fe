//! Where a recycled pod stands between its leases, and whether it serves another.

use crate::{Cause, CauseKind, LeaseState, Pod, PodState, Recycling};

impl Pod {
    pub fn is_recycled(&self) -> bool {
        self.recycling.is_some()
    }

    /// It is held, and will be reset for another lease unless it is dismissed.
    pub fn comes_back(&self) -> bool {
        let is_kept = self.recycling.as_ref().is_some_and(|recycling| recycling.dismissal.is_none());
        is_kept && !self.holders.is_empty() && self.draining.is_none()
    }

    /// The lease after which it is being reset.
    pub fn resetting_after(&self) -> Option<&str> {
        self.previous_lease().filter(|_| self.state == PodState::Resetting)
    }

    /// The same, if it is its agent's turn.
    pub fn awaits_agent_after(&self) -> Option<&str> {
        self.resetting_after().filter(|_| self.recycling.as_ref().is_some_and(|it| it.awaits_agent))
    }

    pub fn previous_lease(&self) -> Option<&str> {
        self.recycling.as_ref()?.previous_lease.as_deref()
    }

    /// Why a recycled pod serves no lease after one that ends so, if it does not.
    pub(crate) fn objection_to_reuse(
        &self,
        recycling: &Recycling,
        end: LeaseState,
        discard: bool,
    ) -> Option<Cause> {
        Some(if discard {
            Cause::discarded()
        } else if end != LeaseState::Released {
            Cause::new("Abandoned", "its lease expired, so its holder may still be at work")
        } else if let Some(cause) = &recycling.dismissal {
            cause.clone()
        } else if self.set_aside_at.is_some() {
            Cause::new("Restored", "the database may have lost a later lease on it")
        } else if self.restart.is_some() {
            Cause::restarted_agent()
        } else if let Some(suspicion) = &self.suspicion {
            Cause::new("Doubted", format!("it was a suspect when its lease ended ({})", suspicion.cause))
        } else if self.seen.as_ref().is_some_and(|seen| seen.has_sidecar) {
            Cause::new("Sidecar", "something has added a container to the pod, which its agent cannot reset")
        } else if recycling.uses + 1 >= recycling.max_uses {
            Cause::of(CauseKind::Used, format!("it has served the pool's maxUses of {}", recycling.max_uses))
        } else {
            return None;
        })
    }
}
