//! Serves E2B's API: a template is a pool, and a sandbox is a lease.

mod access;
mod adapter;
mod control;
mod create;
mod directory;
mod error;
mod handle;
mod keys;
mod keys_file;
mod listing;
mod measure;
mod metrics;
mod options;
mod relay;
mod respond;
mod route;
mod sandbox;
mod secrets;
mod signature;
#[cfg(test)]
mod tests;
mod timeouts;
mod usage;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hyper::service::service_fn;
use moka::sync::Cache;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use warmpod_client::{Client, Config};
use warmpod_listen::tls;
use warmpod_model::between;
use warmpod_proxy::{Peer, Proxy, Settings};
use warmpod_runtime::{Service, telemetry};

use crate::adapter::Adapter;
use crate::keys_file::KeysFile;

const HOUR: Duration = Duration::from_secs(3600);
const MOST_SIZES: u64 = 50_000;

#[derive(clap::Args)]
pub struct Args {
    /// Where E2B's API and the sandboxes' ports are served
    #[arg(long, env = "WARMPOD_LISTEN", default_value = "[::]:7090", value_name = "ADDR")]
    listen: SocketAddr,
    /// YAML with the API keys, which is read again when it changes
    #[arg(long, env = "WARMPOD_KEYS_FILE", value_name = "FILE")]
    keys_file: PathBuf,
    /// A sandbox's port is at PORT-ID.DOMAIN, so every name under this must lead here
    #[arg(long, env = "WARMPOD_E2B_DOMAIN", default_value = "localhost:7090", value_parser = route::domain, value_name = "HOST[:PORT]")]
    domain: String,
    /// Serve TLS with this PEM certificate chain, which is read again when it changes
    #[arg(long, env = "WARMPOD_TLS_CERT_FILE", requires = "tls_key_file", value_name = "FILE")]
    tls_cert_file: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, env = "WARMPOD_TLS_KEY_FILE", requires = "tls_cert_file", value_name = "FILE")]
    tls_key_file: Option<PathBuf>,
    /// Keep serving for this long after SIGTERM, while load balancers take the replica out
    #[arg(long, env = "WARMPOD_SHUTDOWN_DELAY", default_value = "0s", value_parser = between(Duration::ZERO, HOUR), value_name = "DURATION")]
    shutdown_delay: Duration,
    /// How long the calls in flight may take after that
    #[arg(long, env = "WARMPOD_DRAIN_TIMEOUT", default_value = "20s", value_parser = between(Duration::ZERO, HOUR), value_name = "DURATION")]
    drain_timeout: Duration,
}

/// The SDK 2.31.0 does not read an HTTP/2 connection between its calls. It would answer no ping and miss the close that
/// follows, or that of a replica that stops, and its next call would fail.
fn without_http2(acceptor: TlsAcceptor) -> TlsAcceptor {
    let mut config = acceptor.config().as_ref().clone();
    config.alpn_protocols.retain(|protocol| protocol != b"h2");
    Arc::new(config).into()
}

pub async fn run(args: Args, namespaces: Vec<String>, service: Service) -> anyhow::Result<()> {
    let tls =
        args.tls_cert_file.zip(args.tls_key_file).map(|(cert, key)| tls::acceptor(cert, key)).transpose()?;
    let tls = tls.map(without_http2);
    let mut config = Config::from_env();
    config.traceparent = telemetry::current;
    let client = Client::new(config)?;
    let adapter = Arc::new(Adapter {
        proxy: Proxy::new(client.clone(), Settings::default()),
        client,
        keys: KeysFile::open(args.keys_file, namespaces).await?,
        domain: args.domain,
        is_tls: tls.is_some(),
        directory: Default::default(),
        sizes: Cache::builder().max_capacity(MOST_SIZES).time_to_live(HOUR).build(),
        traces: telemetry::exports(),
    });
    metrics::register();
    let socket = warmpod_listen::bind(args.listen)
        .with_context(|| format!("cannot listen on {} (--listen)", args.listen))?;
    tracing::info!(address = %socket.local_addr()?, domain = adapter.domain, "taking calls");
    service.set_ready();

    let (closing, shared) = (CancellationToken::new(), adapter.clone());
    let service_for = move |client: warmpod_listen::Client| {
        let (adapter, peer) = (shared.clone(), Peer::new(client.address, shared.is_tls));
        service_fn(move |request| Box::pin(adapter.clone().handle(client.clone(), peer.clone(), request)))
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
        // Only now, since a call in flight may still have become a socket.
        let _ = tokio::time::timeout_at(drained_by, adapter.proxy.sockets_closed()).await;
        served
    };
    tokio::select! {
        served = service.finish(stop) => Ok(served?),
        never = adapter.keys.follow() => never,
    }
}
