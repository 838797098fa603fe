//! The objects that the adapter keeps. It sets some of their fields, and leaves the rest to others.

use serde_json::{Value, json};
use warmpod_model::Cause;

use super::{INVALID, MANAGED_BY, MANAGER};
use crate::object::{Kind, Object, has_fields, items, text};

pub fn manifest(kind: Kind, namespace: &str, name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": kind.api_version(),
        "kind": kind.name(),
        "metadata": {"namespace": namespace, "name": name, "labels": {MANAGED_BY: MANAGER}},
        "spec": spec,
    })
}

/// A WarmPool's `lease.drainTimeout` is the user's, though the fields beside it are the adapter's.
fn wanted_spec(actual: &Object, wanted: &Object) -> Value {
    let mut spec = wanted["spec"].clone();
    if let Some(lease) = spec.get_mut("lease") {
        lease["drainTimeout"] = actual["spec"]["lease"]["drainTimeout"].clone();
    }
    spec
}

pub fn is_as_wanted(actual: &Object, wanted: &Object) -> bool {
    has_fields(&actual["spec"], &wanted_spec(actual, wanted))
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
    let mut object = with_spec(actual, &wanted_spec(actual, wanted));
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

pub fn with_spec(actual: &Object, fields: &Value) -> Value {
    let mut object = Value::clone(actual);
    overlay(&mut object["spec"], fields);
    object
}

fn overlay(base: &mut Value, fields: &Value) {
    for (key, value) in fields.as_object().into_iter().flatten() {
        base[key] = value.clone();
    }
}
