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
use moka::sync::Cache;
use tokio_rustls::TlsAcceptor;
use warmpod_client::{Client, Config};
use warmpod_listen::tls::TlsFiles;
use warmpod_proxy::{Listeners, Proxy, Settings, Shutdown};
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
    #[command(flatten)]
    tls: TlsFiles,
    #[command(flatten)]
    shutdown: Shutdown,
}

/// The SDK 2.31.0 does not read an HTTP/2 connection between its calls. It would answer no ping and miss the close that
/// follows, or that of a replica that stops, and its next call would fail.
fn without_http2(acceptor: TlsAcceptor) -> TlsAcceptor {
    let mut config = acceptor.config().as_ref().clone();
    config.alpn_protocols.retain(|protocol| protocol != b"h2");
    Arc::new(config).into()
}

pub async fn run(args: Args, namespaces: Vec<String>, service: Service) -> anyhow::Result<()> {
    let tls = args.tls.acceptor()?.map(without_http2);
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
    let mut listeners = Listeners::new(adapter.clone(), args.shutdown);
    let address = listeners.start(args.listen, tls, Adapter::handle);
    let address = address.with_context(|| format!("cannot listen on {} (--listen)", args.listen))?;
    tracing::info!(%address, domain = adapter.domain, "taking calls");
    tokio::select! {
        served = listeners.serve(&adapter.proxy, &service) => served,
        never = adapter.keys.follow() => never,
    }
}
