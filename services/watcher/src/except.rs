//! Leaves one namespace out of the view, because a pool's pods can mount any Secret beside them.

use crate::mirror::{Change, Update};
use crate::view::Input;

/// The namespace to leave out. One that is among the `scopes` has been named, and is served.
pub fn unserved(flag: Option<String>, scopes: &[String]) -> Result<Option<String>, String> {
    match flag.filter(|name| !name.is_empty() && !scopes.contains(name)) {
        Some(name) if !warmpod_model::is_name(&name) => {
            Err(format!("--except-namespace: {name:?} is not a namespace's name"))
        }
        name => Ok(name),
    }
}

pub fn except(unserved: Option<&str>, mut input: Input) -> Input {
    match (unserved, &mut input) {
        (Some(unserved), Input::Pools(_, update)) => retain(update, |pool| {
            let is_served = pool.namespace != unserved;
            if !is_served && !pool.gone {
                tracing::warn!(pool = pool.name, "ignoring a pool in {unserved}, which is not served");
            }
            is_served
        }),
        (Some(unserved), Input::Pods(_, update)) => retain(update, |pod| pod.key.namespace != unserved),
        _ => {}
    }
    input
}

/// The update's version stays, since it shows how far the view has come.
fn retain<T>(update: &mut Update<T>, is_served: impl Fn(&T) -> bool) {
    match &mut update.change {
        Change::Listed(objects) => objects.retain(is_served),
        Change::Put(object) | Change::Removed(object) if !is_served(object) => {
            update.change = Change::Nothing
        }
        _ => {}
    }
}
