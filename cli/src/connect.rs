//! The client that the options, the environment and the kubeconfig describe.

use warmpod_client::{Client, Config};
use warmpod_runtime::telemetry;

use crate::output::Format;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Connection {
    /// The pool's namespace [default: kubectl's]. For the watcher, the gateway and sandbox-claims,
    /// one to serve, of any number [default: all]
    #[arg(short, long, global = true, value_name = "NAME")]
    pub namespace: Vec<String>,
    /// How to print the result
    #[arg(short, long, global = true, default_value = "table", ignore_case = true, value_name = "FORMAT")]
    pub output: Format,
    /// The lease API, instead of WARMPOD_URL
    #[arg(long, global = true)]
    pub url: Option<String>,
    /// The gateway, instead of WARMPOD_GATEWAY_URL. Without one, a pod is dialled directly
    #[arg(long, global = true, value_name = "URL")]
    pub gateway: Option<String>,
}

pub fn connect(connection: &Connection) -> anyhow::Result<Client> {
    let mut config = Config::from_env();
    config.traceparent = telemetry::current;
    config.url = connection.url.clone().unwrap_or(config.url);
    let from_env = std::env::var("WARMPOD_NAMESPACE").ok().filter(|name| !name.is_empty());
    let named = connection.namespace.last().cloned().or(from_env).or_else(context_namespace);
    config.namespace = named.unwrap_or(config.namespace);
    Ok(Client::new(config)?)
}

/// The namespace that kubectl would use.
fn context_namespace() -> Option<String> {
    let kubeconfig = kube::config::Kubeconfig::read().ok()?;
    let current = kubeconfig.current_context?;
    kubeconfig.contexts.into_iter().find(|named| named.name == current)?.context?.namespace
}
