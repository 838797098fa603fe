use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::tally::Tally;
use crate::{Cause, Hook, MetadataPolicy, Pod, PoolStatus, Ports, Probe, ServiceKind, SpareService, Time};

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
    /// It is in service, and lacks warmpod's finalizer.
    pub unprotected: bool,
}

/// The last revision that proved to work, while the pool's newest has not.
#[derive(Clone, Debug)]
pub struct Fallback {
    pub spec: PoolSpec,
    /// When a pod of it last proved to work.
    pub proved_at: Option<Time>,
    /// The latest pod of the newest revision that failed, however long ago.
    pub failed_trial: Option<Pod>,
}

/// A pool and all that its plan and its explanations depend on, at one instant.
#[derive(Clone, Debug)]
pub struct PoolState {
    pub pool: Pool,
    /// Those that are not gone, but for the counted ones.
    pub pods: Vec<Pod>,
    /// The quiet pods of a large pool that were not read.
    pub counted: Tally,
    /// Those that failed within [`crate::backoff::MEMORY`], gone or not.
    pub failures: Vec<Pod>,
    /// When a pod of the current revision last proved to work.
    pub proved_at: Option<Time>,
    pub fallback: Option<Fallback>,
    /// The provisioner has found the spec, and which pods exist, to be as the API server has them.
    pub confirmed: bool,
    /// The watcher has reported within the last seconds, so what the rows say of nodes still holds.
    pub view_is_fresh: bool,
    /// Why the API server refused a dry run of the current revision, which has not proved to work since.
    pub refusal: Option<Cause>,
    pub spare_services: Vec<SpareService>,
    /// How many slots the queue needs beyond the warm ones.
    pub waiting: usize,
    pub now: Time,
}

impl PoolSpec {
    pub fn default_drain_timeout() -> Duration {
        Duration::from_secs(3600)
    }

    /// Whether this pool may grant the pod.
    pub fn offers(&self, pod: &Pod, now: Time) -> bool {
        let young = self.offered_until(pod).is_none_or(|until| now < until);
        pod.is_grantable() && young && (!self.strict || pod.revision == self.revision)
    }

    /// When a pod reaches `maxAge`, or is too near its deadline to be worth a lease.
    pub fn offered_until(&self, pod: &Pod) -> Option<Time> {
        let ready = pod.ready_at?;
        let before_deadline =
            pod.deadline().map(|end| end.since(ready)).map(|life| life - self.ttl.min(life / 2));
        self.max_age.into_iter().chain(before_deadline).min().map(|age| ready + age)
    }

    /// Replacements start ahead of that limit, or pods made together would all go together.
    pub fn aging_from(&self, pod: &Pod) -> Option<Time> {
        let (ready, end) = pod.ready_at.zip(self.offered_until(pod))?;
        Some(ready + end.since(ready).mul_f64(0.9))
    }
}

impl PoolState {
    /// Among the pods that were read.
    pub fn count(&self, test: impl Fn(&Pod) -> bool) -> usize {
        self.pods.iter().filter(|pod| test(pod)).count()
    }

    /// How many of the pool's `max` places are taken.
    pub fn occupied(&self) -> usize {
        self.counted.pods() + self.count(|pod| pod.holds_capacity(self.now))
    }

    /// How many pods this spec lets the pool grant.
    pub fn offered(&self, spec: &PoolSpec) -> usize {
        self.counted.offered_by(spec) + self.count(|pod| spec.offers(pod, self.now))
    }

    /// The spec that the pool refills by: its own, but with the pods of the fallback while there is one.
    pub fn serving(&self) -> Option<PoolSpec> {
        let newest = self.pool.spec.clone()?;
        let Some(fallback) = self.fallback.as_ref().filter(|_| !newest.strict) else { return Some(newest) };
        let PoolSpec { revision, probe, ports, sharing, service, hook, .. } = fallback.spec.clone();
        Some(PoolSpec { revision, probe, ports, sharing, service, hook, ..newest })
    }

    /// When a pod of this spec's revision last proved to work.
    pub fn proof_of(&self, spec: &PoolSpec) -> Option<Time> {
        let fallback = self.fallback.as_ref().filter(|fallback| fallback.spec.revision == spec.revision);
        fallback.map_or(self.proved_at, |fallback| fallback.proved_at)
    }
}
