use std::net::IpAddr;

use crate::{Cause, LeaseState, NodeHealth, Observation, PodKey, Time};

/// Something learnt or decided about one pod. Each names what it is about, so a stale one is ignored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    Observed {
        seen: Box<Observation>,
        node: Option<NodeHealth>,
    },
    /// The watcher's view, complete up to `version`, lacks the pod.
    Missing {
        version: u64,
    },
    /// `named`: the reply had the pod's UID.
    Answered {
        incarnation: String,
        named: bool,
    },
    /// A probe failed, or a holder says so.
    Silent {
        incarnation: String,
        cause: Cause,
    },
    /// The kubelet's latest Event about it is this warning, or is none.
    Warned {
        cause: Option<Cause>,
    },
    /// It has not become ready within the pool's `startTimeout`.
    Overdue {
        limit: std::time::Duration,
    },
    Verdict {
        suspicion: u32,
        at: Time,
        finding: Finding,
    },
    CreateRefused {
        cause: Cause,
    },
    /// It tried a new revision, cannot start, and keeps a working pod out.
    TrialFailed {
        cause: Cause,
    },
    /// Retire it if it is free, and else leave it to its lease, after which it is not recycled.
    Dismissed {
        cause: Cause,
    },
    /// Retire it as soon as it is free.
    Drained {
        cause: Cause,
    },
    /// Its Service selects it. A headless one has no IP.
    ServiceMade {
        ip: Option<IpAddr>,
    },
    /// `discard`: the holder does not trust the pod with another lease.
    LeaseEnded {
        lease: String,
        state: LeaseState,
        discard: bool,
    },
    /// Its agent has found nothing left of this lease, and its probe passes again.
    Reset {
        lease: String,
    },
    ResetFailed {
        lease: String,
        cause: Cause,
    },
    /// This lease's labels and annotations are off the pod, and no write that is under way can put them back.
    MetadataRemoved {
        lease: String,
    },
    /// The pod may have the payload of this lease, which will never be active.
    HookFailed {
        lease: String,
        message: String,
    },
    /// The database was restored, and may have lost leases that last up to `max_duration`.
    Restored {
        max_duration: std::time::Duration,
    },
    /// Nobody is taken to hold this pod, which was set aside, by a lease that the database lost.
    Unclaimed,
    /// Its node has waited for its leases for the pool's `drainTimeout`.
    DrainTimedOut {
        limit: std::time::Duration,
    },
    /// The API server refused its lease's labels and annotations, or, with no cause, has taken them after all.
    MetadataRefused {
        lease: String,
        cause: Option<Cause>,
    },
    /// Kubernetes has gone back to before this resourceVersion of the pod, so any observation is news.
    Rewound {
        from: u64,
    },
    /// Its namespace is being deleted, and warmpod may have no rights there any more.
    NamespaceDeleted,
    /// The evictor found the retired pod of this UID to be no more. Empty: it never existed.
    Vanished {
        uid: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    Gone,
    Healthy {
        incarnation: String,
    },
    /// A container has ended for good, and the probe is refused.
    Ended {
        cause: Cause,
    },
    /// Silent, within the grace.
    Silent {
        cause: Cause,
    },
    /// Silent beyond the grace. `disputed`: Kubernetes calls it Ready all the same.
    Condemned {
        cause: Cause,
        disputed: bool,
    },
}

/// One step of a pod's history, and the message that tells the other services of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub kind: EventKind,
    pub cause: Cause,
    pub lease: Option<String>,
}

/// An event as it is stored and published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub id: i64,
    pub at: Time,
    pub pod: PodKey,
    pub pool: String,
    pub pool_uid: String,
    /// An [`EventKind`] by name: a later release may have written one that this one lacks.
    pub kind: String,
    pub cause: Cause,
    pub lease: Option<String>,
    /// A W3C traceparent, or empty.
    pub trace: String,
}

macro_rules! event_kinds {
    ($($kind:ident),*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum EventKind { $($kind),* }

        impl EventKind {
            pub fn as_str(self) -> &'static str {
                match self { $(EventKind::$kind => stringify!($kind)),* }
            }

            /// `None` for a kind that a later release added.
            pub fn parse(name: &str) -> Option<EventKind> {
                match name { $(stringify!($kind) => Some(EventKind::$kind),)* _ => None }
            }
        }
    };
}

event_kinds!(
    Requested,
    Starting,
    Addressed,
    Stalled,
    Ready,
    Leased,
    Released,
    Expired,
    Lost,
    Recycled,
    Restarted,
    Suspected,
    Confirmed,
    Cleared,
    Draining,
    MetadataRefused,
    Retired,
    Gone
);

impl Event {
    pub fn new(kind: EventKind, cause: Cause) -> Event {
        Event { kind, cause, lease: None }
    }

    /// The grant of a pod that is not shared. A shared pod's many leases are their own history.
    pub fn leased() -> Event {
        Event::new(EventKind::Leased, Cause::new("Granted", "it answered its probe at the grant"))
    }

    /// How its lease ends, if the event is of a kind that ends one.
    pub fn ending(&self) -> Option<LeaseState> {
        match self.kind {
            EventKind::Released => Some(LeaseState::Released),
            EventKind::Expired => Some(LeaseState::Expired),
            EventKind::Lost => Some(LeaseState::Lost),
            _ => None,
        }
    }
}

impl Fact {
    /// For subjects and traces.
    pub fn name(&self) -> &'static str {
        match self {
            Fact::Observed { .. } => "observed",
            Fact::Missing { .. } => "missing",
            Fact::Answered { .. } => "verified",
            Fact::Silent { .. } => "silent",
            Fact::Warned { .. } => "warned",
            Fact::Overdue { .. } => "overdue",
            Fact::Verdict { .. } => "verdict",
            Fact::CreateRefused { .. } => "refused",
            Fact::TrialFailed { .. } => "trial-failed",
            Fact::Dismissed { .. } => "dismissed",
            Fact::Drained { .. } => "drained",
            Fact::ServiceMade { .. } => "service-made",
            Fact::HookFailed { .. } => "undelivered",
            Fact::Restored { .. } => "restored",
            Fact::Unclaimed => "unclaimed",
            Fact::DrainTimedOut { .. } => "drain-timeout",
            Fact::MetadataRefused { .. } => "unlabelled",
            Fact::Rewound { .. } => "rewound",
            Fact::NamespaceDeleted => "namespace-deleted",
            Fact::LeaseEnded { .. } => "ended",
            Fact::Reset { .. } => "reset",
            Fact::ResetFailed { .. } => "reset-failed",
            Fact::MetadataRemoved { .. } => "metadata-removed",
            Fact::Vanished { .. } => "vanished",
        }
    }
}
