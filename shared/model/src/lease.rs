use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Cause, Metadata, Pod, PoolSpec, Ports, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub id: String,
    pub namespace: String,
    pub pool: String,
    pub pool_uid: String,
    pub pod: String,
    pub shared: bool,
    /// Which of the pod's slots it holds, until it ends.
    pub slot: Option<usize>,
    pub holder: String,
    pub key: Option<String>,
    pub place: Place,
    pub metadata: Metadata,
    pub state: LeaseState,
    /// Why it ended.
    pub cause: Cause,
    pub ttl: Duration,
    pub created_at: Time,
    pub expires_at: Time,
    pub max_expires_at: Time,
    pub ended_at: Option<Time>,
    pub notices: BTreeMap<Notice, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaseState {
    /// It holds its pod while the payload is delivered. No caller sees it so.
    Reserved,
    Active,
    Released,
    Expired,
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notice {
    Silent,
    Restarted,
    Draining,
    Wanted,
    MetadataRefused,
}

/// Where a leased pod is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub uid: String,
    pub ip: IpAddr,
    pub node: String,
    pub ports: Ports,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_ip: Option<IpAddr>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeatable: bool,
}

/// When a lease was made, by its cache's clock: its ID is a UUID of version 7.
pub fn time_of_lease(id: &str) -> Option<Time> {
    let digits = id.get(..13).filter(|_| id.len() == 36)?.replace('-', "");
    i64::from_str_radix(&digits, 16).ok().map(Time)
}

impl Place {
    pub fn of(pod: &Pod, spec: &PoolSpec) -> Option<Place> {
        Some(Place {
            uid: pod.uid()?.into(),
            ip: pod.ip()?,
            node: pod.node()?.into(),
            ports: Ports { declared: Vec::new(), ..pod.ports.clone() },
            service: pod.service.as_ref().map(|service| service.name.clone()),
            service_ip: pod.service.as_ref().and_then(|service| service.ip),
            repeatable: spec.sharing.is_some_and(|sharing| sharing.repeatable),
        })
    }

    pub fn address(&self, port: u16) -> String {
        SocketAddr::new(self.service_ip.unwrap_or(self.ip), port).to_string()
    }
}

impl LeaseState {
    pub fn as_str(self) -> &'static str {
        match self {
            LeaseState::Reserved => "RESERVED",
            LeaseState::Active => "ACTIVE",
            LeaseState::Released => "RELEASED",
            LeaseState::Expired => "EXPIRED",
            LeaseState::Lost => "LOST",
        }
    }

    /// A state that a later release added is an ended one.
    pub fn parse(name: &str) -> LeaseState {
        let known = [LeaseState::Reserved, LeaseState::Active, LeaseState::Released, LeaseState::Expired];
        known.into_iter().find(|state| state.as_str() == name).unwrap_or(LeaseState::Lost)
    }

    pub fn cause(self) -> Cause {
        match self {
            LeaseState::Expired => {
                Cause::new("Expired", "the lease was not renewed in time, or reached its maxDuration")
            }
            _ => Cause::new("Released", "the lease was given back"),
        }
    }
}

impl Lease {
    /// With the times of a lease that begins `now`, and lasts for `life` at most.
    pub fn begun(self, now: Time, life: Duration) -> Lease {
        // Nobody renews a reservation, and the holder's `ttl` starts when it becomes active.
        let term = if self.state == LeaseState::Reserved { life } else { self.ttl.min(life) };
        Lease { created_at: now, expires_at: now + term, max_expires_at: now + life, ..self }
    }

    /// A lease promises no time that its pod does not have.
    pub fn keep_within(&mut self, pod: &Pod) {
        self.max_expires_at = pod.deadline().map_or(self.max_expires_at, |end| end.min(self.max_expires_at));
        self.expires_at = self.expires_at.min(self.max_expires_at);
    }

    /// Adds what the holder of a live lease should know of its pod. `wanted`: callers wait for its slot.
    pub fn inform(&mut self, pod: &Pod, wanted: bool, drain_timeout: Duration) {
        if self.state != LeaseState::Active {
            return;
        }
        // The same pod comes back at another address when its node reboots.
        self.place.ip = pod.ip().unwrap_or(self.place.ip);
        self.place.service_ip = pod.service.as_ref().and_then(|service| service.ip).or(self.place.service_ip);
        self.keep_within(pod);
        let draining = |cause: &Cause| match pod.drain_deadline(drain_timeout) {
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
            (Notice::Wanted, wanted.then(|| why_wanted.into())),
            (Notice::MetadataRefused, pod.metadata_refusal.as_ref().map(Cause::to_string)),
        ];
        self.notices = notices.into_iter().filter_map(|(notice, why)| Some((notice, why?))).collect();
    }
}
