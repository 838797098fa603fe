//! Stops an upgrade where a safer default would cut somebody off.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::api::ListParams;
use kube::core::Selector;
use kube::{Api, Client, ResourceExt};
use warmpod_crd::FINALIZER;
use warmpod_runtime::kubernetes::call;

/// The pods count too, because the Deployment may have been applied a moment before the hook.
pub async fn expect_tls(client: &Client, name: &str, value: &str) -> anyhow::Result<()> {
    let deployments = Api::<Deployment>::default_namespaced(client.clone());
    let Some(deployment) = call(deployments.get_opt(name)).await?.and_then(|found| found.spec) else {
        return Ok(());
    };
    let its_own = ListParams::default().labels_from(&Selector::try_from(deployment.selector)?);
    let its_own = its_own.fields("status.phase!=Failed,status.phase!=Succeeded");
    let pods = call(Api::<Pod>::default_namespaced(client.clone()).list(&its_own)).await?.items;
    let staying = pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    anyhow::ensure!(
        staying.flat_map(|pod| &pod.spec).chain(&deployment.template.spec).all(serves_tls),
        "{name} serves plain text, and TLS would cut its callers off: \
         set {value}=false to go on as before, or {value}=true to switch"
    );
    Ok(())
}

fn serves_tls(pod: &PodSpec) -> bool {
    let mut variables = pod.containers.iter().flat_map(|container| container.env.iter().flatten());
    variables.any(|variable| variable.name == "WARMPOD_TLS_CERT_FILE")
}

pub async fn expect_no_pools(client: &Client) -> anyhow::Result<()> {
    let namespace = client.default_namespace();
    let pools = super::pools::list(client, Some(namespace)).await?;
    let served = pools.iter().filter(|pool| pool.finalizers().iter().any(|name| name == FINALIZER));
    let names = Vec::from_iter(served.map(ResourceExt::name_any));
    anyhow::ensure!(
        names.is_empty(),
        "the namespace {namespace} would no longer be served, because its pods can mount warmpod's Secrets, \
         and it has pools ({}): delete them first, or set serveReleaseNamespace=true",
        names.join(", ")
    );
    Ok(())
}
