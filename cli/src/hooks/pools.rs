//! The WarmPools that a hook finds in the cluster.

use warmpod_runtime::kubernetes;

/// No pool exists while the resource is not defined.
pub async fn list(
    client: &kube::Client,
    namespace: Option<&str>,
) -> Result<Vec<kube::api::DynamicObject>, kubernetes::Error> {
    match kubernetes::call(warmpod_crd::pools(client.clone(), namespace).list(&Default::default())).await {
        Err(error) if error.code() == Some(404) => Ok(Vec::new()),
        listed => Ok(listed?.items),
    }
}
