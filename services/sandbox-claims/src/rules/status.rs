//! What a claim's status says. A status here is a merge patch, in which null removes a field.

use std::time::SystemTime;

use serde_json::{Value, json};
use warmpod_client::Lease;
use warmpod_client::v1::lease::{Notice, State};
use warmpod_model::{Cause, Time};

use super::{EXPIRED, FAILED, MANAGER, READY, SANDBOX_EXPIRED, SILENT, SUCCEEDED, UNSUPPORTED};
use crate::object::{Kind, Object, items, text};
use crate::settings::Settings;

/// A condition's type, and its reason too.
const DRAINING: &str = "Draining";
const METADATA_CONDITION: &str = "PodMetadataApplied";

/// How a claim's pod is doing.
pub struct Standing {
    pub is_ready: bool,
    pub is_finished: bool,
    pub cause: Cause,
    /// The lease's notice DRAINING. A node's drain will end the pod, and the claim gets no other.
    draining: Option<Cause>,
}

impl Standing {
    /// `None` is a lease that warmpod does not know.
    pub fn of(lease: Option<&Lease>) -> Standing {
        let Some(lease) = lease else {
            return Standing::finished(FAILED, "the pod is lost: warmpod no longer knows its lease");
        };
        let why = format!("{}: {}", lease.reason, lease.message);
        let notice = |notice: Notice| lease.notice_messages.get(notice.as_str_name());
        let draining = notice(Notice::Draining).map(|why| Cause::new(DRAINING, why));
        match (lease.state(), notice(Notice::Silent)) {
            (State::Active, None) => {
                let cause = Cause::new(READY, "the pod answers");
                Standing { is_ready: true, is_finished: false, cause, draining }
            }
            (State::Active, Some(why)) => {
                let cause = Cause::new(SILENT, format!("the pod does not answer: {why}"));
                Standing { is_ready: false, is_finished: false, cause, draining }
            }
            (State::Expired, _) => {
                Standing::finished(SANDBOX_EXPIRED, &format!("the pod's lease is over: {why}"))
            }
            _ if ["Completed", "Succeeded"].contains(&lease.reason.as_str()) => {
                Standing::finished(SUCCEEDED, &why)
            }
            _ => Standing::finished(FAILED, &format!("the pod is lost: {why}")),
        }
    }

    pub fn sandbox_deleted() -> Standing {
        Standing::finished(FAILED, "the claim's Sandbox was deleted, and its pod with it")
    }

    pub fn sandbox_expired() -> Standing {
        Standing::finished(SANDBOX_EXPIRED, "the Sandbox has reached its shutdownTime")
    }

    fn finished(reason: &str, message: &str) -> Standing {
        Standing { is_ready: false, is_finished: true, cause: Cause::new(reason, message), draining: None }
    }

    /// Whether a claim's conditions say this already.
    pub fn is_shown_by(&self, claim: &Object) -> bool {
        claim.condition("Ready")["reason"] == self.cause.reason
            && claim.condition(DRAINING)["message"].as_str()
                == self.draining.as_ref().map(|it| it.message.as_str())
    }

    pub(super) fn conditions(&self) -> [Wanted<'_>; 3] {
        [
            ("Ready", Some((self.is_ready, &self.cause))),
            ("Finished", self.is_finished.then_some((true, &self.cause))),
            (DRAINING, self.draining.as_ref().map(|cause| (true, cause))),
        ]
    }
}

/// Where a running pod is. The default is nowhere.
#[derive(Default)]
pub struct Whereabouts {
    pub ips: Option<[String; 1]>,
    pub node: Option<String>,
    pub service: Option<String>,
    pub fqdn: Option<String>,
    pub selector: Option<String>,
}

impl Whereabouts {
    pub fn of(lease: &Lease, settings: &Settings) -> Whereabouts {
        let pod = lease.pod.clone().unwrap_or_default();
        let service = Some(pod.service).filter(|name| !name.is_empty());
        Whereabouts {
            ips: Some([pod.ip]),
            node: Some(pod.node),
            fqdn: service
                .as_ref()
                .map(|name| format!("{name}.{}.svc.{}", lease.namespace, settings.cluster_domain)),
            service,
            selector: Some(format!("{}={}", warmpod_crd::LEASE_LABEL, lease.id)),
        }
    }
}

/// A condition's type, and whether it holds and why. `None` removes it.
pub(super) type Wanted<'a> = (&'a str, Option<(bool, &'a Cause)>);

fn timestamp(time: Time) -> String {
    humantime::format_rfc3339_seconds(SystemTime::from(time)).to_string()
}

/// The object's conditions with the wanted ones in their places. Those of other types stay.
pub(super) fn conditions(object: &Object, wanted: &[Wanted], now: Time) -> Vec<Value> {
    let mut all = items(&object["status"]["conditions"]).to_vec();
    for (kind, state) in wanted {
        let Some((holds, cause)) = state else {
            all.retain(|condition| condition["type"] != *kind);
            continue;
        };
        let (old, status) = (object.condition(kind), if *holds { "True" } else { "False" });
        let since = old["lastTransitionTime"].as_str().filter(|_| old["status"] == status);
        let new = json!({
            "type": kind,
            "status": status,
            "reason": cause.reason,
            "message": cause.message,
            "lastTransitionTime": since.map_or_else(|| timestamp(now), String::from),
            "observedGeneration": object.generation(),
        });
        match all.iter_mut().find(|condition| condition["type"] == *kind) {
            Some(condition) => *condition = new,
            None => all.push(new),
        }
    }
    all
}

/// Of a claim that waits or is refused.
pub fn unbound(claim: &Object, cause: &Cause, now: Time) -> Value {
    json!({"conditions": conditions(claim, &[("Ready", Some((false, cause))), (DRAINING, None)], now)})
}

/// `is_edited`: its additionalPodMetadata has changed since it got its pod.
pub fn bound(
    claim: &Object,
    name: &str,
    standing: &Standing,
    place: &Whereabouts,
    is_edited: bool,
    now: Time,
) -> Value {
    let edited = Cause::new(UNSUPPORTED, "the pod keeps the additionalPodMetadata that it was claimed with");
    let [ready, finished, draining] = standing.conditions();
    let wanted = [ready, finished, draining, (METADATA_CONDITION, is_edited.then_some((false, &edited)))];
    json!({
        "conditions": conditions(claim, &wanted, now),
        "sandbox": {"name": name, "podIPs": place.ips, "serviceFQDN": place.fqdn},
    })
}

/// It keeps the name of its pod, if it had one.
pub fn expired(claim: &Object, now: Time) -> Value {
    let mut status = unbound(claim, &Cause::new(EXPIRED, "the claim has expired, and holds no pod"), now);
    if let Some(name) = super::life::sandbox_of(claim) {
        status["sandbox"] = json!({"name": name, "podIPs": null, "serviceFQDN": null});
    }
    status
}

/// The same verdict for the claim's present generation. An SDK ignores one for an earlier generation.
pub fn restated(claim: &Object) -> Value {
    let mut all = items(&claim["status"]["conditions"]).to_vec();
    for condition in all.iter_mut().filter(|it| matches!(text(&it["type"]), "Ready" | "Finished")) {
        condition["observedGeneration"] = claim.generation().clone();
    }
    json!({"conditions": all})
}

/// An Event, for the kinds that have no conditions.
pub fn warning(kind: Kind, object: &Object, cause: &Cause, now: Time) -> Object {
    let (namespace, name) = (object.namespace(), object.name());
    Object::from(json!({
        "metadata": {"namespace": namespace, "generateName": format!("{}-", super::pool::name_for(object))},
        "involvedObject": {
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "namespace": namespace,
            "name": name,
            "uid": object.uid(),
        },
        "type": "Warning",
        "reason": cause.reason,
        "message": cause.message,
        "source": {"component": MANAGER},
        "firstTimestamp": timestamp(now),
        "lastTimestamp": timestamp(now),
    }))
}
