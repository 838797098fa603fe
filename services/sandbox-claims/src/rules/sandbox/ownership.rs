//! Which objects a Sandbox may take as its own. Having the right name is not enough.

use serde_json::{Value, json};
use warmpod_crd::LEASE_LABEL;

use crate::object::{Kind, Object, text};
use crate::rules::keys::{ADOPTABLE, LEASE, NAME_HASH, TEMPLATE_HASH, WARM_POOL, name_hash};

/// Why an object is not the Sandbox's and may not become so, if that is the case.
pub fn objection(kind: Kind, object: &Object, sandbox: &Object) -> Option<String> {
    let it = format!("{} {}", kind.name(), object.name());
    match object.controller() {
        _ if object.is_controlled_by(sandbox) => None,
        Some(owner) if owner["kind"] == Kind::WarmPool.name() && is_made_for(sandbox, object) => None,
        Some(owner) => Some(format!("{it} belongs to {} {}", text(&owner["kind"]), text(&owner["name"]))),
        None if object.label(ADOPTABLE) != "true" && object.label(NAME_HASH) != name_hash(sandbox.name()) => {
            Some(format!("{it} exists, and lacks the label {ADOPTABLE}=true that lets a Sandbox take it"))
        }
        None if kind == Kind::Service && object["spec"]["clusterIP"] != "None" => {
            Some(format!("{it} exists, and is not headless"))
        }
        None => None,
    }
}

/// Whether the adapter made the Sandbox for this pod of one of its WarmPools.
fn is_made_for(sandbox: &Object, pod: &Object) -> bool {
    let is_of_pool = pod.owner(Kind::WarmPool).is_some_and(|(name, _)| name == sandbox.annotation(WARM_POOL));
    let is_leased = !pod.label(LEASE_LABEL).is_empty() && pod.label(LEASE_LABEL) == sandbox.annotation(LEASE);
    pod.name() == sandbox.name() && !pod.label(TEMPLATE_HASH).is_empty() && (is_of_pool || is_leased)
}

/// The patch that makes the Sandbox an object's controller, and labels the object for the watches, as far as that is
/// not so. A WarmPool stays an owner of its pod.
pub fn patch(object: &Object, sandbox: &Object) -> Value {
    let mut patch = Value::Null;
    if !object.is_controlled_by(sandbox) {
        let mut owners = object.owners().to_vec();
        owners.retain(|owner| owner["uid"] != sandbox.uid());
        owners.iter_mut().for_each(|owner| owner["controller"] = false.into());
        owners.push(sandbox.as_owner(Kind::Sandbox)[0].take());
        patch["metadata"]["ownerReferences"] = owners.into();
    }
    let hash = name_hash(sandbox.name());
    if object.label(NAME_HASH) != hash {
        patch["metadata"]["labels"][NAME_HASH] = hash.into();
    }
    patch
}

/// A new object of the Sandbox's.
pub fn manifest(kind: Kind, name: &str, sandbox: &Object, spec: Value) -> Value {
    let metadata = json!({
        "namespace": sandbox.namespace(),
        "name": name,
        "labels": {NAME_HASH: name_hash(sandbox.name())},
        "ownerReferences": sandbox.as_owner(Kind::Sandbox),
    });
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec})
}
