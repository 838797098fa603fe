use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Cause, Hook, HookKey, NodeHealth, Observation, Phase, PodService, Pool, PoolSpec, Ports, Probe,
    Recycling, Time,
};

/// A pod that dies this soon after it first answered counts as one that failed to start.
const INFANCY: Duration = Duration::from_secs(30);

/// All that warmpod knows of one pod. Only [`crate::transition`] changes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub pool: String,
    pub pool_uid: String,
    pub revision: String,
    pub probe: Probe,
    pub ports: Ports,
    /// How many leases it takes at once, if it is shared.
    pub slots: Option<u32>,
    pub hook: Option<Hook>,
    pub hook_key: Option<HookKey>,
    /// It runs the agent, which takes its hook.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub agent: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recycling: Option<Recycling>,
    #[serde(rename = "front")]
    pub service: Option<PodService>,
    pub state: PodState,
    pub created_at: Time,
    pub scheduled_at: Option<Time>,
    /// When its containers first ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running_at: Option<Time>,
    /// When it first became ready.
    pub ready_at: Option<Time>,
    pub seen: Option<Observation>,
    pub node_health: Option<NodeHealth>,
    /// Since when its node has been cordoned.
    pub cordoned_at: Option<Time>,
    /// It has named its UID in a probe's reply, so a reply that does not is another pod's.
    #[serde(default)]
    pub names_itself: bool,
    /// Its present incarnation has passed a probe.
    pub answered: bool,
    /// How the probe of a starting pod keeps failing.
    pub unanswered: Option<String>,
    /// The kind of that failure, and when it was put on record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unanswered_as: Option<Noted>,
    /// The kubelet's latest Event about a starting pod, if that was a warning.
    #[serde(default)]
    pub warning: Option<Cause>,
    pub suspicion: Option<Suspicion>,
    pub suspicions: u32,
    /// When it last answered after a silence or a suspicion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovered_at: Option<Time>,
    /// The leases that hold it. Their own rows say so, which lets a grant leave the pod's row alone.
    #[serde(skip)]
    pub holders: Vec<String>,
    /// A recycled pod's holder has labels or annotations for it.
    #[serde(skip)]
    pub lease_has_metadata: bool,
    /// When a lease on a shared pod last ended. Only a plan reads it.
    #[serde(skip)]
    pub used_at: Option<Time>,
    /// That lease.
    #[serde(skip)]
    pub last_lease: Option<String>,
    /// It has been granted, so unless it is shared, or until it has been reset, it is not granted again.
    pub used: bool,
    /// The latest restart under a holder.
    pub restart: Option<String>,
    pub restarted_at: Option<Time>,
    pub draining: Option<Cause>,
    /// The database may have lost its leases: somebody may hold it until then.
    pub maybe_held_until: Option<Time>,
    /// When that was found out.
    pub set_aside_at: Option<Time>,
    /// Why the API server would not put its lease's labels and annotations on it.
    pub metadata_refusal: Option<Cause>,
    pub end: Option<End>,
    /// The W3C traceparent of its current episode: its start, its suspicion or its retirement.
    pub trace: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodKey {
    pub namespace: String,
    pub name: String,
}

impl std::fmt::Display for PodKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PodState {
    Requested,
    Starting,
    Ready,
    /// Between two leases of a recycled pod.
    Resetting,
    Suspect,
    Retired,
    Gone,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspicion {
    pub number: u32,
    pub since: Time,
    pub cause: Cause,
    /// When the evictor first found it silent too. The grace counts from here.
    pub confirmed_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Noted {
    pub reason: String,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub at: Time,
    pub how: Ending,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// Used, replaced or surplus.
    Routine,
    /// The API server would not create it.
    Refused,
    /// Its kubelet would not run it.
    Rejected,
    /// It died, fell silent, or was deleted by somebody else.
    Fault,
}

impl PodState {
    pub fn as_str(self) -> &'static str {
        match self {
            PodState::Requested => "Requested",
            PodState::Starting => "Starting",
            PodState::Ready => "Ready",
            PodState::Resetting => "Resetting",
            PodState::Suspect => "Suspect",
            PodState::Retired => "Retired",
            PodState::Gone => "Gone",
        }
    }
}

impl Pod {
    pub fn requested(pool: &Pool, spec: &PoolSpec, name: String, now: Time) -> Pod {
        Pod {
            namespace: pool.namespace.clone(),
            service: spec.service.map(|kind| PodService::new(&name, kind)),
            name,
            pool: pool.name.clone(),
            pool_uid: pool.uid.clone(),
            revision: spec.revision.clone(),
            probe: spec.probe.clone(),
            ports: spec.ports.clone(),
            slots: spec.sharing.map(|sharing| sharing.slots),
            hook: spec.hook.clone(),
            hook_key: None,
            agent: spec.agent.is_some(),
            recycling: spec
                .recycle
                .map(|recycle| Recycling { max_uses: recycle.max_uses, ..Recycling::default() }),
            state: PodState::Requested,
            created_at: now,
            scheduled_at: None,
            running_at: None,
            ready_at: None,
            seen: None,
            node_health: None,
            cordoned_at: None,
            names_itself: false,
            answered: false,
            unanswered: None,
            unanswered_as: None,
            warning: None,
            suspicion: None,
            suspicions: 0,
            recovered_at: None,
            holders: Vec::new(),
            lease_has_metadata: false,
            used_at: None,
            last_lease: None,
            used: false,
            restart: None,
            restarted_at: None,
            draining: None,
            maybe_held_until: None,
            set_aside_at: None,
            metadata_refusal: None,
            end: None,
            trace: String::new(),
        }
    }

    /// The row for a pod that the pool owns and Postgres does not know, as after a loss of data.
    /// It is never granted, and if it runs it is set aside for its possible holder.
    pub fn orphan(pool: &Pool, spec: &PoolSpec, name: String, seen: &Observation, now: Time) -> Pod {
        Pod {
            revision: String::new(),
            service: None,
            used: true,
            draining: Some(Cause::new(
                "Orphaned",
                "the pool owns this pod, but the database had no record of it",
            )),
            maybe_held_until: seen.ip.map(|_| now + spec.max_duration),
            set_aside_at: Some(now),
            ..Pod::requested(pool, spec, name, now)
        }
    }

    /// The stored pod, with what its leases' rows say.
    pub fn held_by(self, holders: Vec<String>, used_at: Option<Time>) -> Pod {
        Pod { used: self.used || !holders.is_empty() || used_at.is_some(), holders, used_at, ..self }
    }

    pub fn key(&self) -> PodKey {
        PodKey { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    pub fn is_live(&self) -> bool {
        self.state < PodState::Retired
    }

    /// On its way to being ready for the first time.
    pub fn is_starting(&self) -> bool {
        self.state < PodState::Ready && !self.used
    }

    pub fn is_held(&self, now: Time) -> bool {
        !self.holders.is_empty() || self.is_set_aside(now)
    }

    /// It is kept for a holder whose lease the database may have lost.
    pub fn is_set_aside(&self, now: Time) -> bool {
        self.is_live() && self.maybe_held_until.is_some_and(|until| now < until)
    }

    pub fn lease_label(&self) -> Option<&str> {
        self.seen.as_ref()?.lease_label.as_deref()
    }

    /// It waits for a node that has room for it.
    pub fn is_unschedulable(&self) -> bool {
        self.is_starting()
            && self.seen.as_ref().is_some_and(|seen| seen.node.is_none() && seen.problem.is_some())
    }

    /// When Kubernetes ends it, whoever holds it.
    pub fn deadline(&self) -> Option<Time> {
        self.seen.as_ref()?.deadline
    }

    /// When its leases end, so that its node can go.
    pub fn drain_deadline(&self, drain_timeout: Duration) -> Option<Time> {
        self.cordoned_at.filter(|_| !drain_timeout.is_zero()).map(|since| since + drain_timeout)
    }

    pub fn is_shared(&self) -> bool {
        self.slots.is_some()
    }

    /// It serves more than one lease, so its lease label does not show that it is held.
    pub fn is_reused(&self) -> bool {
        self.is_shared() || self.is_recycled()
    }

    /// When a lease last left it to others.
    pub fn freed_at(&self) -> Option<Time> {
        self.used_at.or(self.recycling.as_ref().and_then(|recycling| recycling.released_at))
    }

    /// It is ready, or will be again without a start.
    pub fn is_up(&self) -> bool {
        matches!(self.state, PodState::Ready | PodState::Resetting)
    }

    /// The lease of a pod that is not shared.
    pub fn sole_holder(&self) -> Option<&str> {
        self.holders.first().filter(|_| !self.is_shared()).map(String::as_str)
    }

    pub fn slot_count(&self) -> usize {
        self.slots.unwrap_or(1) as usize
    }

    /// It takes leases, whenever it has a free slot.
    pub fn is_in_service(&self) -> bool {
        // The label is the pod's own word that it has served, should the database have lost that. A recycled pod's
        // agent gives that word, by refusing the hook.
        let unused = !self.used && (self.is_recycled() || self.lease_label().is_none());
        self.state == PodState::Ready && (self.is_shared() || unused) && self.draining.is_none()
    }

    pub fn is_grantable(&self) -> bool {
        self.is_in_service() && self.holders.len() < self.slot_count()
    }

    /// Whether it takes one of the pool's `max` places.
    pub fn holds_capacity(&self, now: Time) -> bool {
        let running = |seen: &Observation| !seen.is_terminal() && seen.deleting.is_none_or(|end| now < end);
        self.is_live() || (self.state == PodState::Retired && self.seen.as_ref().is_none_or(running))
    }

    /// Kubernetes has nothing against it, and its node is known to be healthy.
    pub fn is_kubernetes_ready(&self) -> bool {
        self.node_health.is_some()
            && self.seen.as_ref().is_some_and(|seen| seen.objection(self.node_health).is_none())
    }

    /// Its probe has nothing against it. One that dials nothing waits only for the pod's address and Service.
    pub fn passes_probe(&self) -> bool {
        if self.probe.dials() { self.answered } else { self.ip().and_then(|own| self.host(own)).is_some() }
    }

    /// It has started, and its probe waits for the kubelet to call it Ready.
    pub fn awaits_kubelet(&self) -> bool {
        let is_unready = |seen: &Observation| seen.phase == Phase::Running && !seen.ready;
        !self.probe.dials() && self.is_starting() && self.seen.as_ref().is_some_and(is_unready)
    }

    /// A suspect that Kubernetes calls Ready, so the fault may lie with our own network.
    pub fn is_silent_to_us_only(&self) -> bool {
        self.state == PodState::Suspect && self.is_kubernetes_ready()
    }

    /// When it ended, if it never was of use.
    pub fn failed_at(&self) -> Option<Time> {
        let has_served = self.used || self.previous_lease().is_some();
        let end = self.end.as_ref().filter(|end| end.how != Ending::Routine && !has_served)?;
        let died = self.seen.as_ref().is_some_and(|seen| seen.is_terminal() && seen.deleting.is_none());
        self.ready_at.is_none_or(|ready| died && end.at.since(ready) < INFANCY).then_some(end.at)
    }

    /// When it showed that its template works.
    pub fn proved_at(&self) -> Option<Time> {
        self.ready_at.filter(|_| self.failed_at().is_none())
    }

    pub fn uid(&self) -> Option<&str> {
        self.seen.as_ref().map(|seen| seen.uid.as_str())
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.seen.as_ref()?.ip
    }

    pub fn node(&self) -> Option<&str> {
        self.seen.as_ref()?.node.as_deref()
    }

    /// Its Service is to be written: it is not made yet, or may be the reason that the pod does not answer.
    pub fn needs_service(&self) -> bool {
        let doubted = self.unanswered.is_some() || self.state == PodState::Suspect;
        self.is_live()
            && self.seen.is_some()
            && self.service.as_ref().is_some_and(|service| !service.made || doubted)
    }

    /// Where callers reach the pod that has `own` address. `None` until its Service is made.
    pub fn host(&self, own: IpAddr) -> Option<IpAddr> {
        self.service.as_ref().map_or(Some(own), |service| service.made.then(|| service.ip.unwrap_or(own)))
    }

    pub fn address(&self, port: u16) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.host(self.ip()?)?, port))
    }

    pub fn probe_address(&self) -> Option<SocketAddr> {
        self.probe_address_at(self.ip()?)
    }

    /// Where the probe goes if the pod has `own` address.
    pub fn probe_address_at(&self, own: IpAddr) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.host(own)?, self.probe.port?))
    }

    /// A reset replaces the processes too, so a probe that it cut short says nothing of the pod afterwards.
    pub fn incarnation(&self) -> String {
        let containers = self.seen.as_ref().map(Observation::incarnation).unwrap_or_default();
        self.previous_lease().into_iter().fold(containers, |containers, lease| containers + "/" + lease)
    }

    /// Whether `seen` is this pod, and not another one that bears its name.
    pub fn is(&self, seen: &Observation) -> bool {
        match self.uid() {
            Some(uid) => uid == seen.uid,
            None => seen.owner.as_ref() == Some(&self.pool_uid),
        }
    }

    /// Why it is not simply ready, if it is not.
    pub fn cause(&self) -> Option<Cause> {
        let ended = self.end.as_ref().map(|end| &end.cause);
        let suspected = self.suspicion.as_ref().map(|suspicion| &suspicion.cause);
        let problem = self.seen.as_ref().and_then(|seen| seen.problem.as_ref());
        let known = ended.or(suspected).or(self.draining.as_ref()).or(problem).cloned();
        let unready = || Cause::new("NotReady", "it runs, but the kubelet does not call it Ready");
        let is_pending = self.seen.as_ref().is_some_and(|seen| seen.phase == Phase::Pending);
        known
            .or_else(|| self.warning.clone().filter(|_| is_pending))
            .or_else(|| self.unanswered.as_ref().map(|error| Cause::new("NotAnswering", error)))
            .or_else(|| self.awaits_kubelet().then(unready))
    }
}
