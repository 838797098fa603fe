//! Proxies gRPC and HTTP calls to pools and leases.

mod access;
mod forward;
mod metrics;
mod previews;
mod respond;
mod target;
mod visit;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use warmpod_auth::{Auth, AuthMode};
use warmpod_client::{Client, Config};
use warmpod_listen::Entrance;
use warmpod_listen::tls::{self, TlsFiles};
use warmpod_model::between;
use warmpod_proxy::{Limits, Listeners, Proxy, Settings, Shutdown};
use warmpod_runtime::{Service, telemetry};

use crate::access::Access;
use crate::forward::Gateway;
use crate::previews::Base;
use crate::target::Defaults;

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Args {
    /// Where calls are taken, as gRPC and as HTTP
    #[arg(long, env = "WARMPOD_LISTEN", default_value = "[::]:7080", value_name = "ADDR")]
    listen: SocketAddr,
    /// How callers are checked
    #[arg(long, env = "WARMPOD_AUTH", default_value = "kubernetes", ignore_case = true)]
    auth: AuthMode,
    /// The pool for calls that name neither a pool nor a lease
    #[arg(long, env = "WARMPOD_DEFAULT_POOL", value_parser = name, value_name = "NAME")]
    pool: Option<String>,
    /// The container port for calls that name none [default: the template's first]
    #[arg(long, env = "WARMPOD_DEFAULT_PORT", value_parser = name, value_name = "NAME")]
    port: Option<String>,
    /// How long a call that states no timeout may go without progress
    #[arg(long, env = "WARMPOD_CALL_TIMEOUT", default_value = "60s", value_parser = between(SECOND / 1000, HOUR * 24), value_name = "DURATION")]
    timeout: Duration,
    #[command(flatten)]
    tls: TlsFiles,
    /// Serve previews as subdomains of this URL, such as https://previews.example.com
    #[arg(long, env = "WARMPOD_PREVIEW_URL", value_parser = Base::parse, value_name = "URL")]
    preview_url: Option<Base>,
    /// Where previews are served, if there is a --preview-url
    #[arg(long, env = "WARMPOD_PREVIEW_LISTEN", default_value = "[::]:7081", value_name = "ADDR")]
    preview_listen: SocketAddr,
    /// Serve previews over TLS with this PEM wildcard certificate chain, which is read again when it changes
    #[arg(long, env = "WARMPOD_PREVIEW_TLS_CERT_FILE", requires_all = ["preview_tls_key_file", "preview_url"], value_name = "FILE")]
    preview_tls_cert_file: Option<PathBuf>,
    /// That certificate's PEM key
    #[arg(
        long,
        env = "WARMPOD_PREVIEW_TLS_KEY_FILE",
        requires = "preview_tls_cert_file",
        value_name = "FILE"
    )]
    preview_tls_key_file: Option<PathBuf>,
    /// How long a caller's checked right outlasts an outage of the API server; at least 15s
    #[arg(long, env = "WARMPOD_MAX_STALENESS", default_value = "2m", value_parser = between(SECOND * 15, HOUR * 24), value_name = "DURATION")]
    max_staleness: Duration,
    #[command(flatten)]
    shutdown: Shutdown,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    leases: Settings,
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_valid = warmpod_model::is_name(text);
    is_valid.then(|| text.into()).ok_or("a name has only lower-case letters, digits, dashes and dots")
}

fn is_set(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| !value.trim().is_empty())
}

pub async fn run(args: Args, namespaces: Vec<String>, service: Service) -> anyhow::Result<()> {
    let entrance = Entrance { tls: args.tls.acceptor()?, takes_tunnels: args.auth.knows_callers() };
    let preview_files = args.preview_tls_cert_file.zip(args.preview_tls_key_file);
    let preview_tls = preview_files.map(|(cert, key)| tls::acceptor(cert, key)).transpose()?;
    let mut config = Config::from_env();
    config.traceparent = telemetry::current;
    let namespace = namespaces.first().filter(|_| !is_set("WARMPOD_NAMESPACE")).unwrap_or(&config.namespace);
    let defaults = Defaults {
        namespace: namespace.clone(),
        namespaces,
        pool: args.pool,
        port: args.port,
        timeout: args.timeout,
    };
    let gateway = Arc::new(Gateway {
        proxy: Proxy::new(Client::new(config)?, args.leases),
        access: Access {
            auth: Auth::new(args.auth, args.max_staleness, &service).await?,
            knows_callers: args.auth.knows_callers(),
        },
        traces: telemetry::exports(),
        defaults,
        limits: args.limits,
        previews: args.preview_url,
    });
    metrics::register();
    let mut listeners = Listeners::new(gateway.clone(), args.shutdown);
    let address = listeners.start(args.listen, entrance, Gateway::handle);
    let address = address.with_context(|| format!("cannot listen on {} (--listen)", args.listen))?;
    tracing::info!(%address, "taking calls");
    // A port of their own keeps the sandboxes' pages off the origin that takes tokens.
    if gateway.previews.is_some() {
        let address = listeners.start(args.preview_listen, preview_tls, Gateway::handle_visit);
        let address = address
            .with_context(|| format!("cannot listen on {} (--preview-listen)", args.preview_listen))?;
        tracing::info!(%address, "serving previews");
    }
    listeners.serve(&gateway.proxy, &service).await
}
