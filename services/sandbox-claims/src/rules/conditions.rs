//! Conditions and Events.

use std::time::SystemTime;

use serde_json::{Value, json};
use warmpod_model::{Cause, Time};

use super::MANAGER;
use crate::object::{Kind, Object, items, text};

/// A condition's type, its status and why. `None` removes it.
pub type Wanted = (&'static str, Option<(&'static str, Cause)>);

pub fn stated(kind: &'static str, holds: bool, cause: Cause) -> Wanted {
    (kind, Some((if holds { "True" } else { "False" }, cause)))
}

/// A condition that is there only while it holds.
pub fn while_true(kind: &'static str, cause: Option<Cause>) -> Wanted {
    (kind, cause.map(|cause| ("True", cause)))
}

/// As this object has it.
pub fn copied(kind: &'static str, object: &Object) -> Wanted {
    let condition = object.condition(kind);
    let status = ["True", "False", "Unknown"].into_iter().find(|status| condition["status"] == *status);
    (kind, status.map(|status| (status, cause_of(condition))))
}

/// Why an object's condition holds, if it does.
pub fn holding(kind: &str, object: &Object) -> Option<Cause> {
    Some(object.condition(kind)).filter(|condition| condition["status"] == "True").map(cause_of)
}

fn cause_of(condition: &Value) -> Cause {
    Cause::new(text(&condition["reason"]), text(&condition["message"]))
}

fn timestamp(time: Time) -> String {
    humantime::format_rfc3339_seconds(SystemTime::from(time)).to_string()
}

/// The object's conditions with the wanted ones in their places. Those of other types stay.
pub fn conditions(object: &Object, wanted: &[Wanted], now: Time) -> Vec<Value> {
    let mut all = items(&object["status"]["conditions"]).to_vec();
    for (kind, state) in wanted {
        let Some((status, cause)) = state else {
            all.retain(|condition| condition["type"] != *kind);
            continue;
        };
        let old = object.condition(kind);
        let since = old["lastTransitionTime"].as_str().filter(|_| old["status"] == *status);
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

/// An Event, for the kinds that have no conditions.
pub fn warning(kind: Kind, object: &Object, cause: &Cause, now: Time) -> Object {
    let (namespace, name) = (object.namespace(), object.name());
    Object::from(json!({
        "metadata": {"namespace": namespace, "generateName": format!("{}-", name.chars().take(40).collect::<String>().trim_end_matches(['-', '.']))},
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
