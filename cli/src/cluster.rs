//! Reaches warmpod with a kubeconfig alone: finds the release, signs in, and tunnels through the API server.

mod kubeconfig;
mod login;
mod release;
mod tunnel;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::kubeconfig::{Context, Selection};
use self::login::SignedIn;
pub use self::release::Release;
pub use self::tunnel::AtExpiry;
use self::tunnel::Tunnel;

/// A release that the user has signed in to.
pub struct Cluster {
    pub context: Arc<Context>,
    pub release: Release,
    pub login: Arc<SignedIn>,
    pub api: Arc<Tunnel>,
    pub gateway: Option<Arc<Tunnel>>,
}

/// The release of this name, or else the one that serves the namespace.
pub async fn find(context: &Context, name: Option<&str>, namespace: &str) -> anyhow::Result<Release> {
    release::choose(release::list(context).await?, name, namespace)
        .map_err(|why| anyhow::anyhow!("the cluster of context {}: {why}", context.name))
}

/// The login is kept fresh for as long as the process runs.
pub async fn sign_in(
    context: Arc<Context>,
    release: Release,
    ca_file: Option<PathBuf>,
) -> anyhow::Result<Cluster> {
    let Some(endpoint) = &release.api else {
        anyhow::bail!(
            "release {} checks no callers (api.auth is none), so it takes no tunnels. Run `kubectl -n {} port-forward \
             service/{} 7070`, and give --url",
            release.name,
            release.namespace,
            release.prefix
        );
    };
    let tunnel = |endpoint| Tunnel::new(context.clone(), &release, endpoint, ca_file.clone());
    let (api, gateway) = (tunnel(endpoint), release.gateway.as_ref().map(tunnel));
    let (login, opened) = tokio::join!(login::sign_in(&context, &release.uid), api.check());
    let login = Arc::new(login.map_err(|error| release.explain(error))?);
    opened.map_err(|error| release.explain_no_tunnel(error))?;
    tokio::spawn(login.clone().keep_fresh(context.clone()));
    Ok(Cluster { context, release, login, api, gateway })
}
