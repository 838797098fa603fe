use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{FrontKind, Hook, MetadataPolicy, Pod, PoolStatus, Ports, Probe, SpareFront, Time};

/// A valid WarmPool spec, less its template.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolSpec {
    pub warm: u32,
    pub max: u32,
    /// A hash of all that a pod is made with. A new one is a rollout.
    pub revision: String,
    pub probe: Probe,
    pub ports: Ports,
    pub ttl: Duration,
    pub max_duration: Duration,
    pub start_timeout: Duration,
    pub suspect_grace: Duration,
    pub idle_timeout: Duration,
    pub max_age: Option<Duration>,
    pub strict: bool,
    pub sharing: Option<Sharing>,
    pub front: Option<FrontKind>,
    pub hook: Option<Hook>,
    #[serde(default)]
    pub metadata: MetadataPolicy,
}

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
}

/// A pool and all that its plan and its explanations depend on, at one instant.
#[derive(Clone, Debug)]
pub struct PoolState {
    pub pool: Pool,
    /// Those that are not gone.
    pub pods: Vec<Pod>,
    /// Those that failed within [`crate::backoff::MEMORY`], gone or not.
    pub failures: Vec<Pod>,
    /// When a pod of the current revision last proved to work.
    pub proved_at: Option<Time>,
    pub spare_fronts: Vec<SpareFront>,
    pub waiting: usize,
    pub now: Time,
}

impl PoolSpec {
    /// Whether this pool may grant the pod.
    pub fn offers(&self, pod: &Pod, now: Time) -> bool {
        let young = self.max_age.zip(pod.ready_at).is_none_or(|(limit, ready)| now.since(ready) < limit);
        pod.is_grantable() && young && (!self.strict || pod.revision == self.revision)
    }
}

impl PoolState {
    pub fn count(&self, test: impl Fn(&Pod) -> bool) -> usize {
        self.pods.iter().filter(|pod| test(pod)).count()
    }
}
