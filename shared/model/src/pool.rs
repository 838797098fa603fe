//! A pool and its spec.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::labels::Labels;
use crate::{Hook, MetadataPolicy, PoolStatus, Ports, Probe, ServiceKind, Time};

/// A valid WarmPool spec, less its template.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolSpec {
    pub warm: u32,
    pub max: u32,
    /// Free slots that an acquire of low priority may not take.
    #[serde(default)]
    pub reserve: u32,
    /// The most live leases of one identity.
    #[serde(default)]
    pub max_per_caller: Option<u32>,
    /// A hash of all that a pod is made with. A new one is a rollout.
    pub revision: String,
    pub probe: Probe,
    pub ports: Ports,
    pub ttl: Duration,
    pub max_duration: Duration,
    /// How long a node's drain waits for a lease. Zero: not at all.
    #[serde(default = "PoolSpec::default_drain_timeout")]
    pub drain_timeout: Duration,
    pub start_timeout: Duration,
    pub suspect_grace: Duration,
    pub idle_timeout: Duration,
    pub max_age: Option<Duration>,
    pub strict: bool,
    pub sharing: Option<Sharing>,
    #[serde(rename = "front")]
    pub service: Option<ServiceKind>,
    pub hook: Option<Hook>,
    #[serde(default)]
    pub metadata: MetadataPolicy,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<Agent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recycle: Option<Recycle>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auto_warm: Option<AutoWarm>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recycle {
    /// How many leases a pod serves, one after another.
    pub max_uses: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AutoWarm {
    /// The share of acquires that should find a free pod.
    pub hit_rate: f64,
}

/// JSON has no NaN.
impl Eq for AutoWarm {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sharing {
    pub slots: u32,
    /// Any call to a pod is safe to repeat.
    pub repeatable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub generation: i64,
    /// The latest valid spec. A pool keeps working by it after an invalid edit.
    pub spec: Option<PoolSpec>,
    /// What is wrong with the latest spec.
    pub invalid: Option<String>,
    pub deleting: bool,
    /// Kubernetes no longer has it.
    pub gone: bool,
    pub status: PoolStatus,
}

/// A WarmPool as the watcher saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolReport {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub version: u64,
    pub generation: i64,
    /// The spec and its template's JSON, or what is wrong with them.
    pub spec: Result<(PoolSpec, String), String>,
    pub deleting: bool,
    pub gone: bool,
    /// It is in service, and lacks warmpod's finalizer.
    pub unprotected: bool,
    /// `None` from a watcher of an earlier release.
    pub metadata: Option<PoolMetadata>,
}

/// What lists show of a WarmPool's metadata. No rule depends on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolMetadata {
    pub labels: Labels,
    pub created_at: Time,
}

impl Pool {
    /// How many free pods it aimed at in its last plan, as far as its spec still allows.
    pub fn warm_target(&self) -> u32 {
        self.spec.as_ref().map_or(0, |spec| match spec.auto_warm {
            Some(_) => self.status.warm_target.min(spec.max).max(spec.least_warm()),
            None => spec.warm,
        })
    }
}

impl PoolSpec {
    /// The fewest free pods that the pool ever aims at. `autoWarm` keeps the reserve on top of what its calls need.
    pub fn least_warm(&self) -> u32 {
        self.auto_warm.map_or(self.warm, |_| self.warm.max(self.reserve.min(self.max)))
    }

    pub fn default_drain_timeout() -> Duration {
        Duration::from_secs(3600)
    }
}
