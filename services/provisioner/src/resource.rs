//! The provisioner's writes to the WarmPool itself.

use kube::api::{Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::json;
use warmpod_model::Pool;
use warmpod_runtime::kubernetes::{Error, call};

use crate::pods::MANAGER;

/// kube's `finalizer` helper does not fit: it removes the finalizer only from a pool that is being deleted, after a
/// cleanup of its own calling. Here the rows decide, and the finalizer also comes off as soon as the namespace is going.
pub async fn set_finalizer(client: &Client, pool: &Pool, wanted: bool) -> Result<(), Error> {
    let api = warmpod_crd::pools(client.clone(), Some(&pool.namespace));
    let mut tries_left = 3;
    loop {
        let live = call(api.get_opt(&pool.name)).await?;
        let Some(live) = live.filter(|live| live.uid().as_ref() == Some(&pool.uid)) else { return Ok(()) };
        let Some(patch) = warmpod_crd::finalizer_patch(&live, wanted) else { return Ok(()) };
        match call(api.patch(&pool.name, &PatchParams::default(), &Patch::Merge(patch))).await {
            Err(error) if error.code() == Some(409) && tries_left > 0 => tries_left -= 1,
            outcome => return ignore_absence(outcome),
        }
    }
}

/// A JSON patch, because a merge would keep the resources that the pool no longer holds.
pub async fn write_status(client: &Client, pool: &Pool) -> Result<(), Error> {
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": pool.uid},
        {"op": "add", "path": "/status", "value": warmpod_crd::status_json(&pool.name, &pool.status)},
    ]);
    let api = warmpod_crd::pools(client.clone(), Some(&pool.namespace));
    let request =
        http::Request::patch(format!("{}/{}/status?fieldManager={MANAGER}", api.resource_url(), pool.name))
            .header("content-type", "application/json-patch+json")
            .body(patch.to_string().into_bytes());
    ignore_absence(call(client.request_text(request.map_err(kube::Error::HttpError)?)).await)
}

pub fn ignore_absence<T>(outcome: Result<T, Error>) -> Result<(), Error> {
    match outcome {
        Err(error) if error.code() != Some(404) => Err(error),
        _ => Ok(()),
    }
}
