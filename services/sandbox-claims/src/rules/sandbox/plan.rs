//! The next write that brings a Sandbox nearer to its spec. None deletes a volume: those go with the Sandbox alone.

use serde_json::{Value, json};

use super::state::State;
use super::{ownership, pod, service};
use crate::object::{Kind, Object, fields, text};
use crate::rules::keys::{LEASE, POD_NAME};
use crate::rules::{SANDBOX_EXPIRED, spare};

#[derive(Debug)]
pub enum Write {
    Create(Kind, Object),
    Patch(Kind, Object, Value),
    Delete(Kind, Object),
}

pub fn next_write(state: &State) -> Option<Write> {
    // Its WarmPool makes a new pod of another name.
    if spare::is_pooled(&state.sandbox) && state.pod.as_ref().is_none_or(Object::is_deleting) {
        return delete(Kind::Sandbox, Some(&state.sandbox));
    } else if state.is_expired() {
        return expiry(state);
    }
    volumes(state).or_else(|| pod(state)).or_else(|| service(state))
}

fn patch(kind: Kind, object: &Object, patch: Value) -> Option<Write> {
    (!patch.is_null()).then(|| Write::Patch(kind, object.clone(), patch))
}

fn delete(kind: Kind, object: Option<&Object>) -> Option<Write> {
    object.filter(|object| !object.is_deleting()).map(|object| Write::Delete(kind, object.clone()))
}

/// A pod without a controller is not taken just to be deleted.
fn may_delete(pod: &Object, sandbox: &Object) -> bool {
    pod.controller().is_some() && ownership::objection(Kind::Pod, pod, sandbox).is_none()
}

/// The status goes first: that write fails if the shutdown time has been put off meanwhile.
fn expiry(state: &State) -> Option<Write> {
    let (sandbox, ready) = (&state.sandbox, state.sandbox.condition("Ready"));
    if ready["reason"] != SANDBOX_EXPIRED || ready["observedGeneration"] != *sandbox.generation() {
        return None;
    }
    // A claim has to show the expiry before its Sandbox goes, or it would get another.
    let goes = sandbox["spec"]["shutdownPolicy"] == "Delete" && sandbox.owner(Kind::Claim).is_none();
    delete(Kind::Pod, state.pod.as_ref().filter(|pod| may_delete(pod, sandbox)))
        .or_else(|| delete(Kind::Service, state.own_service()))
        .or_else(|| delete(Kind::Sandbox, Some(sandbox).filter(|_| goes)))
}

fn volumes(state: &State) -> Option<Write> {
    let sandbox = &state.sandbox;
    if state.volume_obstacle().is_some() {
        return None;
    }
    state.volume_templates().find_map(|(name, template)| match state.volumes.get(&name) {
        Some(volume) => patch(Kind::Volume, volume, ownership::patch(volume, sandbox)),
        None => {
            let mut volume = ownership::manifest(Kind::Volume, &name, sandbox, template["spec"].clone());
            for map in ["labels", "annotations"] {
                for (key, value) in fields(&template["metadata"][map]) {
                    if volume["metadata"][map][key].is_null() {
                        volume["metadata"][map][key] = value.clone();
                    }
                }
            }
            Some(Write::Create(Kind::Volume, volume.into()))
        }
    })
}

fn pod(state: &State) -> Option<Write> {
    let sandbox = &state.sandbox;
    let annotate = |name: Option<&str>, lease: Option<&str>| {
        let given = [(POD_NAME, name), (LEASE, lease)];
        let differs = given.iter().any(|(key, value)| sandbox.annotation(key) != value.unwrap_or_default());
        differs.then(|| {
            Write::Patch(
                Kind::Sandbox,
                sandbox.clone(),
                json!({"metadata": {"annotations": Value::from_iter(given)}}),
            )
        })
    };
    match &state.pod {
        Some(pod) if pod.is_deleting() || ownership::objection(Kind::Pod, pod, sandbox).is_some() => None,
        Some(pod) if state.is_suspended() || pod::is_evicted(pod) => {
            delete(Kind::Pod, Some(pod).filter(|pod| may_delete(pod, sandbox)))
        }
        Some(pod) => patch(Kind::Pod, pod, pod::patch(pod, sandbox)).or_else(|| {
            annotate(Some(pod.name()), Some(sandbox.annotation(LEASE)).filter(|id| !id.is_empty()))
        }),
        None if state.is_suspended() => annotate(None, None),
        None if state.finish().is_some() || state.awaits_lease() || state.volume_obstacle().is_some() => None,
        None => annotate(Some(sandbox.name()), None).or_else(|| {
            let has_had_one = !text(&sandbox["status"]["selector"]).is_empty();
            let was_suspended =
                matches!(text(&sandbox.condition("Suspended")["reason"]), "PodTerminating" | "PodTerminated");
            Some(Write::Create(Kind::Pod, pod::manifest(sandbox, has_had_one && !was_suspended)))
        }),
    }
}

/// A Sandbox that does not say whether it wants a Service keeps one that it has, and gets none.
fn service(state: &State) -> Option<Write> {
    let (sandbox, wanted) = (&state.sandbox, state.wants_service());
    let Some(service) = &state.service else {
        return (wanted == Some(true)).then(|| Write::Create(Kind::Service, service::manifest(sandbox)));
    };
    let is_own = service.is_controlled_by(sandbox);
    let may_take = wanted == Some(true) && ownership::objection(Kind::Service, service, sandbox).is_none();
    match wanted {
        Some(false) => delete(Kind::Service, Some(service).filter(|_| is_own)),
        _ if is_own || may_take => patch(Kind::Service, service, service::patch(service, sandbox)),
        _ => None,
    }
}
