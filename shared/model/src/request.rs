//! What an acquire asks for.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use crate::{Cause, Lease, LeaseState, Metadata, Place, Pod, PoolSpec, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Priority {
    #[default]
    Normal,
    /// It waits behind every other call, and leaves the pool's reserve alone.
    Low,
}

/// How many slots a call wants: `count`, and no fewer than `min`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Size {
    pub count: usize,
    pub min: usize,
}

/// A checked acquire. It has no `Debug`, since a payload may be a secret.
#[derive(Clone)]
pub struct Request {
    pub namespace: String,
    pub pool: String,
    pub holder: String,
    pub key: Option<String>,
    /// Its key is one of the batches' keys, even if it wants one pod.
    pub batch: bool,
    pub size: Size,
    pub priority: Priority,
    pub wait: Duration,
    pub ttl: Option<Duration>,
    pub metadata: Metadata,
    pub payload: Arc<[u8]>,
}

impl Priority {
    pub fn as_str(self) -> &'static str {
        match self {
            Priority::Normal => "NORMAL",
            Priority::Low => "LOW",
        }
    }

    /// How many free slots such a call must leave.
    pub fn must_leave(self, spec: &PoolSpec) -> usize {
        if self == Priority::Low { spec.reserve as usize } else { 0 }
    }
}

impl Size {
    pub const ONE: Size = Size { count: 1, min: 1 };

    /// What is still wanted by a call that has this many.
    pub fn less(self, had: usize) -> Size {
        Size { count: self.count.saturating_sub(had), min: self.min.saturating_sub(had) }
    }
}

impl Request {
    /// In a rollout, an old pod may have no hook to take a payload.
    pub fn suits(&self, pod: &Pod) -> bool {
        self.payload.is_empty() || pod.hook.is_some()
    }

    /// The lease that this call would have on a slot from `now`: a reservation, if that is given a length.
    /// `None` if the pod is not on offer.
    pub fn draft(
        &self,
        id: String,
        (pod, slot): (&Pod, usize),
        spec: &PoolSpec,
        reservation: Option<Duration>,
        now: Time,
    ) -> Option<Lease> {
        let lease = Lease {
            id,
            namespace: pod.namespace.clone(),
            pool: pod.pool.clone(),
            pool_uid: pod.pool_uid.clone(),
            pod: pod.name.clone(),
            shared: pod.is_shared(),
            slot: Some(slot),
            holder: self.holder.clone(),
            key: self.key.clone(),
            place: Place::of(pod, spec).filter(|_| spec.offers(pod, now))?,
            metadata: self.metadata.clone(),
            state: if reservation.is_some() { LeaseState::Reserved } else { LeaseState::Active },
            cause: Cause::default(),
            ttl: self.ttl.unwrap_or(spec.ttl).min(spec.max_duration),
            created_at: now,
            expires_at: now,
            max_expires_at: now,
            ended_at: None,
            notices: Default::default(),
            agent_key: None,
        };
        Some(lease.begun(now, reservation.unwrap_or(spec.max_duration)).within(pod))
    }
}
