//! The operator's commands.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use warmpod_model::{Check, Probe};
use warmpod_runtime::{ServiceArgs, run};
use warmpod_store::{Error, Indexes, Store, StoreArgs};

use crate::args::ServiceCommand;

const MIGRATION_ATTEMPTS: usize = 10;
const PAUSE: Duration = Duration::from_secs(1);

pub async fn serve(
    service: ServiceCommand,
    common: &ServiceArgs,
    namespaces: Vec<String>,
) -> anyhow::Result<()> {
    match service {
        ServiceCommand::Watcher(args) => {
            run("watcher", common, |service| warmpod_watcher::run(args, namespaces, service)).await
        }
        ServiceCommand::Gateway(args) => {
            run("gateway", common, |service| warmpod_gateway::run(args, namespaces, service)).await
        }
        ServiceCommand::FunctionRunner(args) => {
            run("function-runner", common, |service| warmpod_function_runner::run(*args, namespaces, service))
                .await
        }
        ServiceCommand::SandboxClaims(args) => {
            run("sandbox-claims", common, |service| warmpod_sandbox_claims::run(args, namespaces, service))
                .await
        }
        ServiceCommand::E2b(args) => {
            run("e2b", common, |service| warmpod_e2b::run(args, namespaces, service)).await
        }
        _ if !namespaces.is_empty() => {
            anyhow::bail!(
                "only the watcher and the adapters take --namespace; the others serve what it reports"
            )
        }
        ServiceCommand::Prober(args) => {
            run("prober", common, |service| warmpod_prober::run(args, service)).await
        }
        ServiceCommand::Cache(args) => {
            run("cache", common, |service| warmpod_cache::run(args, service)).await
        }
        ServiceCommand::Evictor(args) => {
            run("evictor", common, |service| warmpod_evictor::run(args, service)).await
        }
        ServiceCommand::Provisioner(args) => {
            run("provisioner", common, |service| warmpod_provisioner::run(args, service)).await
        }
    }
}

pub async fn migrate(args: &StoreArgs) -> anyhow::Result<()> {
    let store = open_migrated(args).await?;
    while store.build_indexes().await? == Indexes::UnderWay {
        tokio::time::sleep(PAUSE).await;
    }
    Ok(crate::output::print("the schema is up to date")?)
}

/// A migration waits only a moment for a table, so a slow statement is enough to make one attempt fail.
async fn open_migrated(args: &StoreArgs) -> anyhow::Result<Store> {
    let store = Store::open(args, 1)?;
    for _ in 1..MIGRATION_ATTEMPTS {
        match store.migrate().await {
            Err(Error::TableInUse { .. }) => tokio::time::sleep(PAUSE).await,
            outcome => return Ok(outcome.map(|()| store)?),
        }
    }
    store.migrate().await?;
    Ok(store)
}

pub async fn recover(args: &StoreArgs) -> anyhow::Result<()> {
    let count = open_migrated(args).await?.recover().await?;
    Ok(crate::output::print(&format!(
        "pods taken out of use: {count}; each is kept for a holder that it may have, and then replaced"
    ))?)
}

pub async fn health(mut address: SocketAddr) -> anyhow::Result<()> {
    if address.ip().is_unspecified() {
        // `[::]` serves IPv4 too, and may serve nothing else.
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let (check, timeout) =
        (Check::Http { path: "/readyz".into(), headers: Vec::new(), tls: false }, Duration::from_secs(3));
    let probe = Probe { check, port: Some(address.port()), timeout, period: timeout };
    warmpod_probe::probe(&probe, address, "").await.map_err(anyhow::Error::msg)
}
