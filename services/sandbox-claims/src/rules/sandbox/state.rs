//! A Sandbox and what exists under its names, at one time.

use std::collections::BTreeMap;

use serde_json::Value;
use warmpod_model::{Cause, Time};

use super::{ownership, pod};
use crate::object::{Kind, Object, items};
use crate::rules::blueprint::{check_volumes, volume_name};
use crate::rules::conditions::holding;
use crate::rules::keys::{LEASE, POD_NAME};
use crate::rules::notices::LeaseState;
use crate::rules::{BLOCKED, INVALID_VOLUMES, life, probe};

#[derive(Clone)]
pub struct State {
    pub sandbox: Object,
    pub pod: Option<Object>,
    pub service: Option<Object>,
    /// By name.
    pub volumes: BTreeMap<String, Object>,
    pub lease: LeaseState,
    pub now: Time,
}

impl State {
    /// With nothing found yet.
    pub fn new(sandbox: Object, now: Time) -> State {
        let lease = if sandbox.annotation(LEASE).is_empty() { LeaseState::None } else { LeaseState::Unknown };
        State { sandbox, pod: None, service: None, volumes: BTreeMap::new(), lease, now }
    }

    /// Takes note of what has been read or written.
    pub fn put(&mut self, kind: Kind, object: Object) {
        match kind {
            Kind::Sandbox => {
                if object.annotation(LEASE).is_empty() {
                    self.lease = LeaseState::None;
                }
                self.sandbox = object;
            }
            Kind::Service => self.service = Some(object),
            Kind::Volume => drop(self.volumes.insert(object.name().into(), object)),
            _ => self.pod = Some(object),
        }
    }

    pub fn pod_name(&self) -> &str {
        Some(self.sandbox.annotation(POD_NAME)).filter(|name| !name.is_empty()).unwrap_or(self.sandbox.name())
    }

    /// Each of its `volumeClaimTemplates`, with the name of its PersistentVolumeClaim.
    pub fn volume_templates(&self) -> impl Iterator<Item = (String, &Value)> {
        let templates = items(&self.sandbox["spec"]["volumeClaimTemplates"]).iter();
        templates.map(|template| (volume_name(template, self.sandbox.name()), template))
    }

    pub fn shutdown_time(&self) -> Option<Time> {
        life::time(&self.sandbox["spec"]["shutdownTime"])
    }

    pub fn is_expired(&self) -> bool {
        self.shutdown_time().is_some_and(|time| time <= self.now)
    }

    pub fn is_suspended(&self) -> bool {
        self.sandbox["spec"]["operatingMode"] == "Suspended"
    }

    pub fn wants_service(&self) -> Option<bool> {
        self.sandbox["spec"]["service"].as_bool()
    }

    pub(super) fn own_pod(&self) -> Option<&Object> {
        self.pod.as_ref().filter(|pod| pod.is_controlled_by(&self.sandbox))
    }

    /// Version 0.1.0 gave a Service to the pod. It serves until that pod goes.
    pub(super) fn own_service(&self) -> Option<&Object> {
        let pod = self.own_pod().map(|pod| (pod.name(), pod.uid()));
        let is_the_pods = |service: &Object| pod.is_some() && service.owner(Kind::Pod) == pod;
        self.service
            .as_ref()
            .filter(|service| service.is_controlled_by(&self.sandbox) || is_the_pods(service))
    }

    /// How its program ended, if it has. A leased pod is deleted then, so the status has to remember.
    pub(super) fn finish(&self) -> Option<Cause> {
        let remembered = || holding("Finished", &self.sandbox);
        let seen = self.own_pod().and_then(pod::finish);
        match &self.lease {
            _ if self.is_expired() => remembered(),
            _ if self.is_suspended() => None,
            _ if self.sandbox.annotation(LEASE).is_empty() => seen,
            LeaseState::Finished(cause) => remembered().or(Some(cause.clone())),
            _ => remembered().or(seen),
        }
    }

    /// Only the lease can tell whether the pod that is gone had finished, and a program must not run twice for that.
    pub fn awaits_lease(&self) -> bool {
        let pod = &self.sandbox["spec"]["podTemplate"]["spec"];
        self.pod.is_none() && self.lease == LeaseState::Unknown && probe::may_finish(pod)
    }

    /// What keeps it from its volumes. No pod is made meanwhile, since it would mount somebody else's data.
    pub(super) fn volume_obstacle(&self) -> Option<Cause> {
        if let Err(problem) = check_volumes(items(&self.sandbox["spec"]["volumeClaimTemplates"])) {
            return Some(Cause::new(INVALID_VOLUMES, problem));
        }
        self.volumes.values().find_map(|volume| self.obstacle_in(Kind::Volume, volume))
    }

    /// An object that has one of its names, and that it may not take. No watch reports the end of such an object.
    pub fn obstacle(&self) -> Option<Cause> {
        let pod = self.pod.as_ref().filter(|_| !self.is_suspended());
        let is_in_the_way = self.wants_service() == Some(true) && self.own_service().is_none();
        let service = self.service.as_ref().filter(|_| is_in_the_way);
        let obstacle = (self.volume_obstacle())
            .or_else(|| self.obstacle_in(Kind::Pod, pod?))
            .or_else(|| self.obstacle_in(Kind::Service, service?));
        obstacle.filter(|_| !self.is_expired())
    }

    fn obstacle_in(&self, kind: Kind, object: &Object) -> Option<Cause> {
        ownership::objection(kind, object, &self.sandbox).map(|why| Cause::new(BLOCKED, why))
    }
}
