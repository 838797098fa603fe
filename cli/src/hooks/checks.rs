//! Stops an upgrade, before it changes anything, where a safer default would cut somebody off.

use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client, ResourceExt};
use warmpod_crd::FINALIZER;
use warmpod_runtime::kubernetes::call;

pub async fn expect_tls(client: &Client, name: &str, value: &str) -> anyhow::Result<()> {
    let deployments = Api::<Deployment>::default_namespaced(client.clone());
    let Some(pod) = call(deployments.get_opt(name)).await?.and_then(|found| found.spec?.template.spec) else {
        return Ok(());
    };
    let mut variables = pod.containers.iter().flat_map(|container| container.env.iter().flatten());
    anyhow::ensure!(
        variables.any(|variable| variable.name == "WARMPOD_TLS_CERT_FILE"),
        "{name} serves plain text, and TLS would cut its callers off: \
         set {value}=false to go on as before, or {value}=true to switch"
    );
    Ok(())
}

pub async fn expect_no_pools(client: &Client) -> anyhow::Result<()> {
    let namespace = client.default_namespace();
    let pools = super::pools(client, Some(namespace)).await?;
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
