//! The provisioner's writes to the WarmPool itself.

use kube::api::{Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::json;
use warmpod_crd::{API_VERSION, FINALIZER, KIND};
use warmpod_model::Pool;
use warmpod_runtime::kubernetes::{Error, call};

use crate::pods::MANAGER;

pub async fn set_finalizer(client: &Client, pool: &Pool, wanted: bool) -> Result<(), Error> {
    let api = warmpod_crd::pools(client.clone(), Some(&pool.namespace));
    let mut tries_left = 3;
    loop {
        let live = call(api.get_opt(&pool.name)).await?;
        let Some(live) = live.filter(|live| live.uid().as_ref() == Some(&pool.uid)) else { return Ok(()) };
        let mut finalizers: Vec<&str> =
            live.finalizers().iter().map(String::as_str).filter(|name| *name != FINALIZER).collect();
        if wanted {
            finalizers.push(FINALIZER);
        }
        if finalizers.len() == live.finalizers().len() {
            return Ok(());
        }
        // The version keeps it from overwriting somebody else's finalizer.
        let patch =
            json!({"metadata": {"resourceVersion": live.resource_version(), "finalizers": finalizers}});
        match call(api.patch(&pool.name, &PatchParams::default(), &Patch::Merge(patch))).await {
            Err(error) if error.code() == Some(409) && tries_left > 0 => tries_left -= 1,
            outcome => return ignore_absence(outcome),
        }
    }
}

pub async fn write_status(client: &Client, pool: &Pool) -> Result<(), Error> {
    let object = json!({
        "apiVersion": API_VERSION,
        "kind": KIND,
        "metadata": {"name": pool.name, "uid": pool.uid},
        "status": warmpod_crd::status_json(&pool.name, &pool.status),
    });
    let api = warmpod_crd::pools(client.clone(), Some(&pool.namespace));
    ignore_absence(
        call(api.patch_status(&pool.name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(object))).await,
    )
}

fn ignore_absence<T>(outcome: Result<T, Error>) -> Result<(), Error> {
    match outcome {
        Err(error) if error.code() != Some(404) => Err(error),
        _ => Ok(()),
    }
}
