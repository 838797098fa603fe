//! A lease: one caller's hold on one slot of a pod.

pub mod expiry;
mod life;
mod notices;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Cause, HookKey, Metadata, Pod, PodKey, PoolSpec, Ports, Time};

pub use life::{LeaseChange, Unchanged};
pub use notices::PoolNotices;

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
    /// Its own, or that of the batch that it came in.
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
    /// Its pod's, if that runs the agent. It makes the agent's token.
    pub agent_key: Option<HookKey>,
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
    /// The next lease may be here too, so only the agent can tell whose a connection is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recycled: bool,
}

/// When a lease was made, by its cache's clock: its ID is a UUID of version 7.
pub fn time_of_lease(id: &str) -> Option<Time> {
    let digits = id.get(..13).filter(|_| id.len() == 36)?.replace('-', "");
    i64::from_str_radix(&digits, 16).ok().map(Time)
}

impl Lease {
    pub fn pod_key(&self) -> PodKey {
        PodKey { namespace: self.namespace.clone(), name: self.pod.clone() }
    }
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
            recycled: pod.is_recycled(),
        })
    }

    /// As in a URL, so an IPv6 host has its brackets even with no port.
    pub fn address(&self, port: Option<u16>) -> String {
        match (self.service_ip.unwrap_or(self.ip), port) {
            (host, Some(port)) => SocketAddr::new(host, port).to_string(),
            (IpAddr::V4(host), None) => host.to_string(),
            (IpAddr::V6(host), None) => format!("[{host}]"),
        }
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

    pub fn has_ended(self) -> bool {
        !matches!(self, LeaseState::Reserved | LeaseState::Active)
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
