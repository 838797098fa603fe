//! Proxies gRPC and HTTP calls to pools and leases.

mod forward;
mod headers;
mod metrics;
mod respond;
mod target;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::service::service_fn;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use warmpod_auth::{Auth, AuthMode};
use warmpod_client::{Client, Config};
use warmpod_listen::tls;
use warmpod_model::between;
use warmpod_proxy::{Limits, Proxy, Settings};
use warmpod_runtime::{Service, telemetry};

use crate::forward::Gateway;
use crate::headers::Peer;
use crate::target::Defaults;

const ZERO: Duration = Duration::ZERO;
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
    /// Serve TLS with this PEM certificate chain, which is read again when it changes
    #[arg(long, env = "WARMPOD_TLS_CERT_FILE", requires = "tls_key_file", value_name = "FILE")]
    tls_cert_file: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, env = "WARMPOD_TLS_KEY_FILE", requires = "tls_cert_file", value_name = "FILE")]
    tls_key_file: Option<PathBuf>,
    /// How long a caller's checked right outlasts an outage of the API server; at least 15s
    #[arg(long, env = "WARMPOD_MAX_STALENESS", default_value = "2m", value_parser = between(SECOND * 15, HOUR * 24), value_name = "DURATION")]
    max_staleness: Duration,
    /// Keep serving for this long after SIGTERM, while load balancers take the replica out
    #[arg(long, env = "WARMPOD_SHUTDOWN_DELAY", default_value = "0s", value_parser = between(ZERO, HOUR), value_name = "DURATION")]
    shutdown_delay: Duration,
    /// How long the calls in flight may take after that
    #[arg(long, env = "WARMPOD_DRAIN_TIMEOUT", default_value = "20s", value_parser = between(ZERO, HOUR), value_name = "DURATION")]
    drain_timeout: Duration,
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
    let tls =
        args.tls_cert_file.zip(args.tls_key_file).map(|(cert, key)| tls::acceptor(cert, key)).transpose()?;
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
        auth: Auth::new(args.auth, args.max_staleness, &service).await?,
        checks_holders: matches!(args.auth, AuthMode::Kubernetes),
        traces: telemetry::exports(),
        defaults,
        limits: args.limits,
        tunnels: TaskTracker::new(),
    });
    metrics::register();
    let socket = warmpod_listen::bind(args.listen)
        .with_context(|| format!("cannot listen on {} (--listen)", args.listen))?;
    tracing::info!(address = %socket.local_addr()?, "taking calls");
    service.set_ready();

    let (closing, is_tls, shared) = (CancellationToken::new(), tls.is_some(), gateway.clone());
    let service_for = move |client: warmpod_listen::Client| {
        let (gateway, peer) = (shared.clone(), Peer::new(client.address, is_tls));
        service_fn(move |request| Box::pin(gateway.clone().handle(client.clone(), peer.clone(), request)))
    };
    let serve = tokio::spawn(warmpod_listen::serve_each(
        socket,
        tls,
        service_for,
        closing.clone(),
        args.drain_timeout,
        warmpod_listen::MOST_CONNECTIONS,
    ));
    let stop = async {
        service.stopping().await;
        tokio::time::sleep(args.shutdown_delay).await;
        closing.cancel();
        let drained_by = tokio::time::Instant::now() + args.drain_timeout;
        let served = serve.await;
        // Only now, since a call in flight may still have become a tunnel.
        gateway.tunnels.close();
        let _ = tokio::time::timeout_at(drained_by, gateway.tunnels.wait()).await;
        gateway.proxy.close().await;
        served
    };
    Ok(service.finish(stop).await?)
}
