//! The Kubernetes client, with a deadline on every call.

mod client;
mod credentials;
mod proxy;
#[cfg(test)]
mod tests;
mod token_file;

use std::time::Duration;

use anyhow::Context;
use kube::api::{ListParams, ObjectList};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

pub use self::credentials::without_credentials;

pub const DEADLINE: Duration = Duration::from_secs(10);
const PAGE: u32 = 250;

#[derive(Debug)]
pub enum Error {
    /// The API server answered with this status.
    Status { code: u16, reason: String, message: String },
    /// The call may or may not have taken effect.
    NoAnswer(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Error::Status { code, .. } => Some(*code),
            Error::NoAnswer(_) => None,
        }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Error::Status { code, message, .. } => write!(f, "the API server answered {code}: {message}"),
            Error::NoAnswer(why) => write!(f, "the API server did not answer: {why}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Error {
        match error {
            kube::Error::Api(status) => {
                Error::Status { code: status.code, reason: status.reason, message: status.message }
            }
            other => Error::NoAnswer(crate::describe(&other)),
        }
    }
}

/// From KUBECONFIG or the pod's service account. It connects only when first used.
pub async fn client() -> anyhow::Result<kube::Client> {
    let kubeconfig = match Kubeconfig::read() {
        Err(error @ KubeconfigError::Parse(_)) => return Err(without_credentials(error)),
        read => read.ok(),
    };
    let config =
        kube::Config::infer().await.context("no Kubernetes to talk to: set KUBECONFIG, or run in a pod")?;
    client_with(config, kubeconfig, None)
}

/// The same for one of a kubeconfig's contexts, whichever is current.
pub async fn client_in(kubeconfig: Kubeconfig, context: &str) -> anyhow::Result<kube::Client> {
    let options = KubeConfigOptions { context: Some(context.into()), ..KubeConfigOptions::default() };
    let config = kube::Config::from_custom_kubeconfig(kubeconfig.clone(), &options).await?;
    client_with(config, Some(kubeconfig), Some(context))
}

fn client_with(
    mut config: kube::Config,
    kubeconfig: Option<Kubeconfig>,
    context: Option<&str>,
) -> anyhow::Result<kube::Client> {
    config.connect_timeout = Some(DEADLINE);
    let proxy = kubeconfig.and_then(|file| proxy::configured(file, &config.cluster_url, context));
    client::build(&config, proxy.as_deref())
}

/// Returns once the API server answers.
pub async fn connect(service: &crate::Service) -> anyhow::Result<kube::Client> {
    let client = client().await?;
    service.wait_for("the Kubernetes API server", || call(client.apiserver_version())).await;
    Ok(client)
}

/// A whole list, and the resourceVersion that it is of.
pub struct Listed<T> {
    pub items: Vec<T>,
    pub version: Option<String>,
}

/// Lists page by page, each within `deadline`. `digest` keeps what is needed of each object, so that only one page is
/// in memory whole.
pub async fn list_all<K: Clone, T, Page: Future<Output = kube::Result<ObjectList<K>>>>(
    params: ListParams,
    deadline: Duration,
    fetch: impl Fn(ListParams) -> Page,
    digest: impl Fn(K) -> T,
) -> Result<Listed<T>, Error> {
    let (mut params, mut items) = (params.limit(PAGE), Vec::new());
    loop {
        let page = call_within(deadline, fetch(params.clone())).await?;
        items.extend(page.items.into_iter().map(&digest));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(Listed { items, version: page.metadata.resource_version });
        }
    }
}

pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    call_within(DEADLINE, request).await
}

pub async fn call_within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Error> {
    match tokio::time::timeout(deadline, request).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(Error::NoAnswer(format!("no reply within {deadline:?}"))),
    }
}
