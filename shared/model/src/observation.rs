use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{Cause, CauseKind, Resources, Time};

/// What Kubernetes said of a pod at one resourceVersion.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observation {
    pub uid: String,
    pub version: u64,
    /// The UID of the pool that its ownerReference names.
    pub owner: Option<String>,
    pub phase: Phase,
    pub ready: bool,
    pub ip: Option<IpAddr>,
    pub node: Option<String>,
    pub containers: Vec<String>,
    /// How the latest restarted container had ended.
    pub last_exit: Option<Cause>,
    /// What keeps it from being ready, or what ended it.
    pub problem: Option<Cause>,
    /// The container that has that problem, if one has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem_container: Option<String>,
    /// Why it runs and is not Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unready: Option<Cause>,
    /// The DisruptionTarget condition.
    pub disruption: Option<Cause>,
    /// It failed without the kubelet having admitted it.
    pub rejected: bool,
    /// When its deletion's grace period ends.
    pub deleting: Option<Time>,
    pub deleted: bool,
    pub requests: Resources,
    pub lease_label: Option<String>,
    /// It has lost its pool label, so the watcher no longer sees it.
    pub unlabelled: bool,
    /// When its `activeDeadlineSeconds` are over.
    pub deadline: Option<Time>,
    /// How a container ended, in a pod that restarts none.
    pub finished: Option<Cause>,
    /// The TCP ports of the containers that have ended for good.
    pub closed_ports: Vec<u16>,
    /// More than one container runs in it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_sidecar: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

/// A pod's node, which has a resourceVersion of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeHealth {
    pub version: u64,
    pub ready: bool,
    /// Or tainted by an autoscaler that is removing it.
    pub cordoned: bool,
}

impl Observation {
    /// Names the processes behind the address. A probe result holds for one incarnation only.
    pub fn incarnation(&self) -> String {
        let ip = self.ip.map(|ip| ip.to_string()).unwrap_or_default();
        format!("{}/{ip}/{}", self.uid, self.containers.join(","))
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Why it will never serve again, if so.
    pub fn end(&self) -> Option<Cause> {
        let deleted = self.deleting.is_some() || self.deleted;
        let cause = if !deleted && !self.is_terminal() {
            return None;
        } else if let Some(disruption) = &self.disruption {
            disruption.clone()
        } else if deleted && !self.rejected {
            Cause::new("Deleted", "the pod was deleted through the Kubernetes API")
        } else if let Some(problem) = &self.problem {
            problem.clone()
        } else {
            Cause::new(&format!("{:?}", self.phase), "the pod's containers have ended")
        };
        Some(cause)
    }

    /// Why the server on this port will never come back, if so, whatever the pod's phase.
    pub fn end_of_server(&self, port: Option<u16>) -> Option<Cause> {
        let ended = || Cause::new("Exited", "the container that served has ended");
        self.end().or_else(|| {
            let cause = self.finished.as_ref().or(self.problem.as_ref());
            self.closed_ports.contains(&port?).then(|| cause.cloned().unwrap_or_else(ended))
        })
    }

    /// Why Kubernetes would not send it traffic, if so.
    pub fn objection(&self, node: Option<NodeHealth>) -> Option<Cause> {
        if node.is_some_and(|node| !node.ready) {
            let name = self.node.as_deref().unwrap_or_default();
            Some(Cause::of(CauseKind::NodeNotReady, format!("node {name} is not Ready, or was removed")))
        } else if self.disruption.is_some() {
            self.disruption.clone()
        } else if self.unlabelled {
            Some(Cause::new("Unlabelled", "the pod has lost its warmpod.dev/pool label"))
        } else if self.ready && self.phase == Phase::Running && self.ip.is_some() {
            None
        } else {
            let not_ready = || Cause::new("NotReady", "Kubernetes does not call the pod Ready");
            Some(self.problem.clone().unwrap_or_else(not_ready))
        }
    }
}
