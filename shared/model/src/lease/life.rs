//! Every change of a lease.
//!
//! ```text
//! Reserved ─▶ Active ─▶ Released, Expired or Lost       a reservation may also end at once
//! ```

use std::time::Duration;

use super::{Lease, LeaseState};
use crate::{Cause, Pod, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LeaseChange {
    /// Its pod has taken the hook. The holder's time starts now, and lasts for `life` at most.
    Activated {
        life: Duration,
    },
    /// Without a `ttl`, it keeps its own.
    Renewed {
        ttl: Option<Duration>,
    },
    Ended {
        state: LeaseState,
        cause: Cause,
    },
}

/// Why a change does not apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unchanged {
    Ended,
    /// No caller has it yet, so nobody can renew it.
    StillReserved,
    AlreadyActive,
}

impl Lease {
    pub fn after(&self, change: &LeaseChange, now: Time) -> Result<Lease, Unchanged> {
        let lease = self.clone();
        match (self.state, change) {
            (state, _) if state.has_ended() => Err(Unchanged::Ended),
            (_, LeaseChange::Ended { state, cause }) => Ok(Lease {
                state: *state,
                cause: cause.clone(),
                slot: None,
                ended_at: Some(now),
                notices: Default::default(),
                agent_key: None,
                ..lease
            }),
            (LeaseState::Reserved, LeaseChange::Activated { life }) => {
                Ok(Lease { state: LeaseState::Active, ..lease }.begun(now, *life))
            }
            (LeaseState::Reserved, LeaseChange::Renewed { .. }) => Err(Unchanged::StillReserved),
            (_, LeaseChange::Activated { .. }) => Err(Unchanged::AlreadyActive),
            // Even an overdue lease is renewed, for as long as nothing has ended it.
            (_, LeaseChange::Renewed { ttl }) => {
                let ttl = ttl.unwrap_or(self.ttl).min(self.life());
                Ok(Lease { ttl, expires_at: (now + ttl).min(self.max_expires_at), ..lease })
            }
        }
    }

    /// With the times of a lease that begins `now`, and lasts for `life` at most.
    pub fn begun(self, now: Time, life: Duration) -> Lease {
        // Nobody renews a reservation, and the holder's `ttl` starts when it becomes active.
        let term = if self.state == LeaseState::Reserved { life } else { self.ttl.min(life) };
        Lease { created_at: now, expires_at: now + term, max_expires_at: now + life, ..self }
    }

    /// A lease promises no time that its pod does not have. It also takes the key of its pod's agent.
    pub fn within(self, pod: &Pod) -> Lease {
        let max_expires_at = pod.deadline().map_or(self.max_expires_at, |end| end.min(self.max_expires_at));
        let agent_key = pod.hook_key.as_ref().filter(|_| pod.agent).cloned();
        Lease { max_expires_at, expires_at: self.expires_at.min(max_expires_at), agent_key, ..self }
    }

    /// Takes over the times of a renewal that was made elsewhere. Returns whether they differ from its own.
    pub fn set_term(&mut self, ttl: Duration, expires_at: Time) -> bool {
        let before = (self.ttl, self.expires_at);
        // Its row knows nothing of a deadline that its pod has got since.
        (self.ttl, self.expires_at) = (ttl, expires_at.min(self.max_expires_at));
        before != (self.ttl, self.expires_at)
    }

    /// How long it lasts at most.
    pub fn life(&self) -> Duration {
        self.max_expires_at.since(self.created_at)
    }

    /// How long it lasts from its beginning, unless it is renewed.
    pub fn term(&self) -> Duration {
        self.expires_at.since(self.created_at)
    }
}
