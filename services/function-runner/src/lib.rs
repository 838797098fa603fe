//! Replaces Porch's function runner. Each image gets a shared pool, whose pods run it under a small wrapper.

mod args;
mod binaries;
mod credentials;
mod evaluate;
mod files;
mod grpc;
mod image;
mod manifest;
mod output;
mod pod_cache;
mod pools;
mod proto;
mod registry;
mod scan;
mod settings;
mod sources;
mod versions;
mod wrapper;

#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use hyper_util::service::TowerToHyperService;
use tokio_util::sync::CancellationToken;
use warmpod_client::{Client, Config};
use warmpod_proxy::Proxy;
use warmpod_runtime::workers::every;
use warmpod_runtime::{Service, kubernetes, telemetry};

pub use args::{Args, respell};
pub use wrapper::install as install_wrapper;

use crate::credentials::{Credentials, read_authorities};
use crate::evaluate::Runner;
use crate::image::AllowList;
use crate::pools::Pools;
use crate::scan::Scanner;

pub async fn run(args: Args, namespaces: Vec<String>, service: Service) -> anyhow::Result<()> {
    args.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    let mut config = Config::from_env();
    (config.namespace, config.traceparent) = (pod_namespace(&args, namespaces)?, telemetry::current);
    let allowed = AllowList::new(&args.allowed_image_prefix, &args.default_image_prefix)
        .map_err(|why| anyhow!("--allowed-image-prefix: {why}"))?;
    check_files(&args).map_err(anyhow::Error::msg)?;

    let leases = Client::new(config)?;
    let pools = Arc::new(Pools::new(&args, &kubernetes::connect(&service).await?, leases.clone()));
    service.wait_for("the per-image settings", || pools.sources.load()).await;
    let runner = Arc::new(Runner {
        pools,
        proxy: Proxy::new(leases, args.proxy),
        default_prefix: args.default_image_prefix,
        allowed,
        limit: args.pods.max_request_body_size as usize,
        retries: args.max_grpc_retries,
    });
    let address = SocketAddr::new(args.listen.ip(), args.port.unwrap_or(args.listen.port()));
    let socket =
        warmpod_listen::bind(address).with_context(|| format!("cannot listen on {address} (--listen)"))?;
    tracing::info!(address = %socket.local_addr()?, namespace = runner.pools.namespace(), "serving functions");
    let (health, routes) = grpc::routes(runner.clone(), args.timeout).await?;
    service.set_ready();

    let closing = CancellationToken::new();
    let routes = TowerToHyperService::new(routes);
    let serve = warmpod_listen::serve_each(
        socket,
        None,
        move |_| routes.clone(),
        closing.clone(),
        args.drain_timeout,
        warmpod_listen::MOST_CONNECTIONS,
    );
    let serve = tokio::spawn(serve);
    let stop = service.finish(async {
        service.stopping().await;
        health.set_service_status("", tonic_health::ServingStatus::NotServing).await;
        tokio::time::sleep(args.shutdown_delay).await;
        closing.cancel();
        let served = serve.await;
        runner.proxy.close().await;
        served
    });
    let scanner = Scanner::new(runner.clone(), args.warm_up_pod_cache);
    tokio::select! {
        stopped = stop => Ok(stopped?),
        never = every(args.scan_interval, "scan the pools", || scanner.scan()) => never,
    }
}

fn pod_namespace(args: &Args, mut named: Vec<String>) -> anyhow::Result<String> {
    named.extend(args.pod_namespace.clone());
    named.dedup();
    match named.as_slice() {
        [] => Ok("porch-fn-system".into()),
        [name] if warmpod_model::is_name(name) => Ok(name.clone()),
        [name] => bail!("{name:?} is not a namespace's name (--pod-namespace)"),
        _ => bail!("the function runner has its pods in one namespace; give --pod-namespace once"),
    }
}

/// So that a wrong mount stops a rollout, and does not wait for the first call.
fn check_files(args: &Args) -> Result<(), String> {
    Credentials::read(&args.registries)?;
    read_authorities(&args.registries)?;
    sources::read_binaries(args.binaries_file(), &args.default_image_prefix)?;
    sources::read_file(args.pod_cache_config.as_deref(), &args.default_image_prefix).map(drop)
}
