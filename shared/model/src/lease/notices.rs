//! What the holder of a live lease should know of its pod and its pool.

use std::time::Duration;

use serde::Deserialize;

use super::{Lease, LeaseState, Notice};
use crate::{Cause, Pod, PoolSpec, PoolStatus};

/// The part of a pool that its leases' notices depend on.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct PoolNotices {
    /// Only while it says that callers wait.
    status: Option<PoolStatus>,
    drain_timeout: Option<Duration>,
    has_waiters: bool,
}

impl PoolNotices {
    fn drain_timeout(&self) -> Duration {
        self.drain_timeout.unwrap_or_else(PoolSpec::default_drain_timeout)
    }

    /// Whether callers wait for the slot of such a lease.
    pub fn is_wanted(&self, shared: bool) -> bool {
        if shared { self.has_waiters } else { self.status.as_ref().is_some_and(PoolStatus::is_wanted) }
    }
}

impl Lease {
    pub fn with_notices(mut self, pod: &Pod, pool: &PoolNotices) -> Lease {
        if self.state != LeaseState::Active {
            return self;
        }
        // The same pod comes back at another address when its node reboots.
        self.place.ip = pod.ip().unwrap_or(self.place.ip);
        self.place.service_ip = pod.service.as_ref().and_then(|service| service.ip).or(self.place.service_ip);
        let draining = |cause: &Cause| match pod.drain_deadline(pool.drain_timeout()) {
            Some(end) => {
                let end = humantime::format_rfc3339_seconds(end.into());
                format!("{cause}; the lease ends at {end} at the latest, so that its node can go")
            }
            None => cause.to_string(),
        };
        let restarted = pod.restarted_at.is_none_or(|at| at >= self.created_at);
        let why_wanted = if self.shared {
            "others are waiting for a slot"
        } else {
            "the pool is at its cap, and others are waiting"
        };
        let notices = [
            (Notice::Silent, pod.suspicion.as_ref().map(|suspicion| suspicion.cause.to_string())),
            (Notice::Restarted, pod.restart.clone().filter(|_| restarted)),
            (Notice::Draining, pod.draining.as_ref().map(draining)),
            (Notice::Wanted, pool.is_wanted(self.shared).then(|| why_wanted.into())),
            (Notice::MetadataRefused, pod.metadata_refusal.as_ref().map(Cause::to_string)),
        ];
        self.notices = notices.into_iter().filter_map(|(notice, why)| Some((notice, why?))).collect();
        self.within(pod)
    }
}
