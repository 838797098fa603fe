//! A pool with its pods, as its plan and its explanations see it.

use crate::past::WORTH_NOTING;
use crate::tally::Tally;
use crate::{Cause, Past, Pod, PodState, Pool, PoolSpec, SpareService, Time};

/// The last revision that proved to work, while the pool's newest has not.
#[derive(Clone, Debug)]
pub struct Fallback {
    pub spec: PoolSpec,
    /// When a pod of it last proved to work.
    pub proved_at: Option<Time>,
    /// The latest pod of the newest revision that failed, however long ago.
    pub failed_trial: Option<Pod>,
}

/// What [`autoWarm`](crate::auto_warm) has chosen for one plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WarmTarget {
    /// It takes the place of the spec's.
    pub warm: u32,
    /// Free pods beyond this many go at once, and the others stay however idle they are.
    pub keep: u32,
    /// When it may change by the clock alone.
    pub due: Time,
    /// `max` or the cluster has lately kept the pool short.
    pub is_limited: bool,
    pub cause: Cause,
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
    pub past: Past,
    pub spare_services: Vec<SpareService>,
    /// How many slots the queue needs beyond the warm ones.
    pub waiting: usize,
    /// Only a plan has one.
    pub target: Option<WarmTarget>,
    pub now: Time,
}

impl PoolState {
    /// Among the pods that were read.
    pub fn count(&self, test: impl Fn(&Pod) -> bool) -> usize {
        self.pods.iter().filter(|pod| test(pod)).count()
    }

    pub fn sizes_itself(&self) -> bool {
        !self.pool.deleting && self.pool.spec.as_ref().is_some_and(|spec| spec.auto_warm.is_some())
    }

    /// How many free pods the pool aims at.
    pub fn warm(&self) -> usize {
        self.target.as_ref().map_or_else(|| self.pool.warm_target(), |target| target.warm) as usize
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
        let PoolSpec { revision, probe, ports, sharing, service, hook, agent, recycle, .. } =
            fallback.spec.clone();
        // The network is the pool's, and no part of a revision.
        let agent = agent.map(|old| newest.agent.clone().unwrap_or(old));
        Some(PoolSpec { revision, probe, ports, sharing, service, hook, agent, recycle, ..newest })
    }

    /// When a pod of this spec's revision last proved to work.
    pub fn proof_of(&self, spec: &PoolSpec) -> Option<Time> {
        let fallback = self.fallback.as_ref().filter(|fallback| fallback.spec.revision == spec.revision);
        fallback.map_or(self.proved_at, |fallback| fallback.proved_at)
    }

    /// The revisions whose starts tell whether a pod is late. There are none while no pod could be.
    pub fn revisions_to_compare(&self) -> Vec<&str> {
        let may_be_late = |pod: &Pod| {
            let began = if pod.state == PodState::Resetting { pod.freed_at() } else { None };
            let began = began.or(pod.is_starting().then_some(pod.created_at));
            began.is_some_and(|began| self.now.since(began) >= WORTH_NOTING)
        };
        if !self.pods.iter().any(may_be_late) {
            return Vec::new();
        }
        let specs = self.pool.spec.iter().chain(self.fallback.as_ref().map(|fallback| &fallback.spec));
        specs.map(|spec| spec.revision.as_str()).collect()
    }
}
