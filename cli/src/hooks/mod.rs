//! The Helm chart's hooks. They read the cluster, which a chart cannot do under `helm template`.

mod certificates;
mod checks;
mod pools;
mod secrets;
mod uninstall;

use std::time::{Duration, Instant};

use warmpod_runtime::kubernetes;

use crate::key_value::pair;

/// The hook's rights were made a moment before it, and may not hold yet.
const RETRY_FOR: Duration = Duration::from_secs(60);

#[derive(clap::Subcommand)]
pub enum Hook {
    /// Refuse an upgrade that would cut callers off, and make the Secrets that are missing
    Prepare(Prepare),
    /// Take warmpod's finalizer and disruption budget off each pool, in the namespaces of -n or in all
    LeavePools {
        /// Do nothing while this Deployment exists, as when the hook is applied with the rest of the chart
        #[arg(long, value_name = "DEPLOYMENT")]
        provisioner: String,
    },
}

#[derive(clap::Args)]
pub struct Prepare {
    /// The Secret with the certificate authority, and the ConfigMap with its certificate
    #[arg(long, value_name = "NAME")]
    authority: String,
    /// A Secret with a bundled server's certificate for these hosts
    #[arg(long = "server-certificate", value_parser = listing, value_name = "SECRET=HOST,...")]
    server_certificates: Vec<(String, Vec<String>)>,
    /// The same for the API or the gateway, made only if nothing is refused
    #[arg(long = "listener-certificate", value_parser = listing, value_name = "SECRET=HOST,...")]
    listener_certificates: Vec<(String, Vec<String>)>,
    /// A Secret with a password under each of these keys
    #[arg(long = "passwords", value_parser = listing, value_name = "SECRET=KEY,...")]
    passwords: Vec<(String, Vec<String>)>,
    /// Refuse if this Deployment serves plain text, and name the chart's value that decides
    #[arg(long, value_parser = pair, value_name = "DEPLOYMENT=VALUE")]
    expect_tls: Vec<(String, String)>,
    /// Refuse if pools in the hook's own namespace are being served
    #[arg(long)]
    expect_no_pools: bool,
}

fn listing(text: &str) -> Result<(String, Vec<String>), &'static str> {
    pair(text).map(|(name, list)| (name, list.split(',').map(String::from).collect()))
}

pub async fn run(hook: &Hook, namespaces: &[String]) -> anyhow::Result<()> {
    let (client, began) = (kubernetes::client().await?, Instant::now());
    loop {
        let outcome = match hook {
            Hook::Prepare(args) => prepare(&client, args).await,
            Hook::LeavePools { provisioner } => {
                uninstall::leave_pools(&client, provisioner, namespaces).await
            }
        };
        match outcome {
            Err(error) if error.is::<kubernetes::Error>() && began.elapsed() < RETRY_FOR => {
                eprintln!("will try again: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            outcome => return outcome,
        }
    }
}

/// Some tools apply the hook with the rest of the chart, so a refusal stops nothing there. The bundled servers must
/// then still start, and a listener that gets no certificate keeps its old pods, and with them its callers.
async fn prepare(client: &kube::Client, args: &Prepare) -> anyhow::Result<()> {
    for (secret, keys) in &args.passwords {
        secrets::passwords(client, secret, keys).await?;
    }
    let authority = secrets::authority(client, &args.authority).await?;
    for (secret, hosts) in &args.server_certificates {
        secrets::certificate(client, secret, hosts, &authority).await?;
    }
    for (deployment, value) in &args.expect_tls {
        checks::expect_tls(client, deployment, value).await?;
    }
    if args.expect_no_pools {
        checks::expect_no_pools(client).await?;
    }
    for (secret, hosts) in &args.listener_certificates {
        secrets::certificate(client, secret, hosts, &authority).await?;
    }
    Ok(())
}
