//! The Sandbox that describes a claim's pod. It has the pod's name, which is what the SDKs go by.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use warmpod_client::Lease;
use warmpod_crd::LEASE_LABEL;
use warmpod_model::{Cause, Time};

use super::life::{self, Stage};
use super::order::Order;
use super::status::{Standing, Whereabouts, conditions};
use super::{SANDBOX_EXPIRED, UNSUPPORTED, metadata};
use crate::object::{Kind, Object};

const POD_NAME: &str = "agents.x-k8s.io/pod-name";
/// A hash of the additionalPodMetadata that the pod was claimed with.
const METADATA_HASH: &str = "warmpod.dev/pod-metadata";

pub fn manifest(claim: &Object, order: &Order, lease: &Lease) -> Object {
    let (id, pod) = life::held(lease);
    Object::from(json!({
        "apiVersion": Kind::Sandbox.api_version(),
        "kind": Kind::Sandbox.name(),
        "metadata": {
            "namespace": claim.namespace(),
            "name": pod,
            "labels": metadata::identity(claim),
            "annotations": {LEASE_LABEL: id, POD_NAME: pod, METADATA_HASH: metadata_hash(claim)},
            "ownerReferences": claim.as_owner(Kind::Claim),
        },
        "spec": order.sandbox,
    }))
}

fn metadata_hash(claim: &Object) -> String {
    let asked = &claim["spec"]["additionalPodMetadata"];
    let maps = ["labels", "annotations"].map(|map| asked[map].as_object().cloned().unwrap_or_default());
    Sha256::digest(json!(maps).to_string())[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn has_other_metadata(sandbox: &Object, claim: &Object) -> bool {
    sandbox.annotation(METADATA_HASH) != metadata_hash(claim)
}

pub fn belongs_to(sandbox: &Object, claim: &Object) -> bool {
    sandbox.owner(Kind::Claim).is_some_and(|(_, uid)| uid == claim.uid())
}

/// Whether a Sandbox of this claim stays.
pub fn is_needed(sandbox: &Object, claim: &Object) -> bool {
    let deletes_itself = claim.condition("Ready")["reason"] == SANDBOX_EXPIRED
        && sandbox["spec"]["shutdownPolicy"] == "Delete";
    life::stage(claim) != Stage::Expired
        && life::sandbox_of(claim).is_none_or(|name| name == sandbox.name())
        && !deletes_itself
}

pub fn status(sandbox: &Object, standing: &Standing, place: &Whereabouts, now: Time) -> Value {
    let refusal = Cause::new(UNSUPPORTED, "warmpod does not suspend sandboxes, so the pod keeps running");
    let is_asked = sandbox["spec"]["operatingMode"] == "Suspended" && !standing.is_finished;
    let [ready, finished, draining] = standing.conditions();
    let suspended = ("Suspended", is_asked.then_some((false, &refusal)));
    json!({
        "conditions": conditions(sandbox, &[ready, finished, draining, suspended], now),
        "podIPs": place.ips,
        "nodeName": place.node,
        "service": place.service,
        "serviceFQDN": place.fqdn,
        "selector": place.selector,
    })
}

pub fn standalone_status(sandbox: &Object, now: Time) -> Value {
    let cause =
        Cause::new(UNSUPPORTED, "warmpod serves no Sandbox without a claim; create a SandboxClaim instead");
    json!({"conditions": conditions(sandbox, &[("Ready", Some((false, &cause)))], now)})
}
