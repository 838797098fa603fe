//! The objects that the adapter keeps. It sets some of their fields, and leaves the rest to others.

use serde_json::{Value, json};
use warmpod_model::Cause;

use super::{INVALID, MANAGED_BY, MANAGER};
use crate::object::{Kind, Object, fields, has_fields, items, same, text};

pub fn manifest(kind: Kind, namespace: &str, name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": kind.api_version(),
        "kind": kind.name(),
        "metadata": {"namespace": namespace, "name": name, "labels": {MANAGED_BY: MANAGER}},
        "spec": spec,
    })
}

/// The map in a WarmPool's spec that has fields of the adapter's and fields of the user's. The adapter sets any other
/// field of a spec whole.
const SHARED_MAP: &str = "lease";

fn has_spec(actual: &Value, wanted: &Value) -> bool {
    fields(wanted).all(|(key, value)| match key.as_str() {
        SHARED_MAP => has_fields(&actual[key], value),
        _ => same(&actual[key], value),
    })
}

pub fn is_as_wanted(actual: &Object, wanted: &Object) -> bool {
    has_spec(&actual["spec"], &wanted["spec"])
        && ["labels", "annotations"]
            .iter()
            .all(|map| has_fields(&actual["metadata"][map], &wanted["metadata"][map]))
        && actual.owner(Kind::Template) == wanted.owner(Kind::Template)
}

/// `actual` with the wanted fields. Beside the adapter's own objects, it takes over the policy that
/// agent-sandbox's controller made for the same template.
pub fn update(actual: &Object, wanted: &Object) -> Result<Object, Cause> {
    let template = |object: &Object| object.owner(Kind::Template).map(|(name, _)| name.to_owned());
    let is_inherited = template(actual).is_some() && template(actual) == template(wanted);
    if actual["metadata"]["labels"][MANAGED_BY] != MANAGER && !is_inherited {
        let (kind, name) = (text(&wanted["kind"]), wanted.name());
        return Err(Cause::new(INVALID, format!("a {kind} named {name} exists, and somebody else made it")));
    }
    let mut object = with_spec(actual, &wanted["spec"]);
    for map in ["labels", "annotations"] {
        overlay(&mut object["metadata"][map], &wanted["metadata"][map]);
    }
    if template(wanted).is_some() {
        let [old, new] = [actual, wanted].map(|it| items(&it["metadata"]["ownerReferences"]).iter());
        let pools = old.filter(|owner| owner["kind"] == Kind::WarmPool.name());
        object["metadata"]["ownerReferences"] = new.chain(pools).cloned().collect();
    }
    Ok(object.into())
}

pub fn with_spec(actual: &Object, wanted: &Value) -> Value {
    let mut object = Value::clone(actual);
    for (key, value) in fields(wanted) {
        match key.as_str() {
            SHARED_MAP => overlay(&mut object["spec"][key], value),
            _ => object["spec"][key] = value.clone(),
        }
    }
    object
}

fn overlay(base: &mut Value, wanted: &Value) {
    for (key, value) in fields(wanted) {
        base[key] = value.clone();
    }
}
