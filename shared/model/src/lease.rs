use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Cause, Pod, Ports, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub id: String,
    pub namespace: String,
    pub pool: String,
    pub pod: String,
    pub holder: String,
    pub key: Option<String>,
    pub place: Place,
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
}

/// Where a leased pod is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub uid: String,
    pub ip: IpAddr,
    pub node: String,
    pub ports: Ports,
}

impl Place {
    pub fn of(pod: &Pod) -> Option<Place> {
        Some(Place {
            uid: pod.uid()?.into(),
            ip: pod.ip()?,
            node: pod.node()?.into(),
            ports: pod.ports.clone(),
        })
    }

    pub fn address(&self, port: u16) -> String {
        SocketAddr::new(self.ip, port).to_string()
    }
}

impl LeaseState {
    pub fn as_str(self) -> &'static str {
        match self {
            LeaseState::Active => "ACTIVE",
            LeaseState::Released => "RELEASED",
            LeaseState::Expired => "EXPIRED",
            LeaseState::Lost => "LOST",
        }
    }

    /// A state that a later release added is an ended one.
    pub fn parse(name: &str) -> LeaseState {
        let known = [LeaseState::Active, LeaseState::Released, LeaseState::Expired];
        known.into_iter().find(|state| state.as_str() == name).unwrap_or(LeaseState::Lost)
    }

    pub(crate) fn cause(self) -> Cause {
        match self {
            LeaseState::Expired => {
                Cause::new("Expired", "the lease was not renewed in time, or reached its maxDuration")
            }
            _ => Cause::new("Released", "the lease was given back"),
        }
    }
}

impl Lease {
    /// Adds what the holder of a live lease should know of its pod. `wanted`: callers wait on a full pool.
    pub fn inform(&mut self, pod: &Pod, wanted: bool) {
        if self.state != LeaseState::Active {
            return;
        }
        // The same pod comes back at another address when its node reboots.
        self.place.ip = pod.ip().unwrap_or(self.place.ip);
        let notices = [
            (Notice::Silent, pod.suspicion.as_ref().map(|suspicion| suspicion.cause.to_string())),
            (Notice::Restarted, pod.restart.clone()),
            (Notice::Draining, pod.draining.as_ref().map(Cause::to_string)),
            (Notice::Wanted, wanted.then(|| "the pool is at its cap, and others are waiting".into())),
        ];
        self.notices = notices.into_iter().filter_map(|(notice, why)| Some((notice, why?))).collect();
    }
}
