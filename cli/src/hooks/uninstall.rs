//! After an uninstall nobody ends leases, so nothing may wait for that: neither a pool's deletion nor a drain.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use warmpod_runtime::kubernetes::{Error, call};

pub async fn leave_pools(client: &Client, provisioner: &str, namespaces: &[String]) -> anyhow::Result<()> {
    let deployments = Api::<Deployment>::default_namespaced(client.clone());
    let found = call(deployments.get_opt(provisioner)).await?;
    if found.is_some_and(|found| found.metadata.deletion_timestamp.is_none()) {
        eprintln!("{provisioner} is still installed, so its pools stay as they are");
        return Ok(());
    }
    let scopes = warmpod_model::scopes(namespaces.into(), None).map_err(anyhow::Error::msg)?;
    for scope in scopes {
        for pool in super::pools::list(client, Some(scope.as_str()).filter(|scope| !scope.is_empty())).await?
        {
            leave(client, &pool).await?;
        }
    }
    Ok(())
}

async fn leave(client: &Client, pool: &DynamicObject) -> Result<(), Error> {
    let (namespace, name) = (pool.namespace().unwrap_or_default(), pool.name_any());
    let budgets = Api::<PodDisruptionBudget>::namespaced(client.clone(), &namespace);
    for budget in call(budgets.list_metadata(&ListParams::default())).await? {
        if budget.owner_references().iter().any(|owner| Some(&owner.uid) == pool.metadata.uid.as_ref()) {
            call(budgets.delete(&budget.name_any(), &DeleteParams::default())).await?;
        }
    }
    if let Some(patch) = warmpod_crd::finalizer_patch(pool, false) {
        let pools = warmpod_crd::pools(client.clone(), Some(&namespace));
        call(pools.patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await?;
        eprintln!("the pool {namespace}/{name} can now be deleted");
    }
    Ok(())
}
