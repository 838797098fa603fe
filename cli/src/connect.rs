//! The way to warmpod that the options, the environment and the kubeconfig describe.

use std::ffi::OsString;
use std::sync::Arc;

use tokio::net::TcpStream;
use warmpod_agent_client::Caller;
use warmpod_client::{Client, Config, Token};
use warmpod_runtime::{describe, telemetry, variable};

use crate::cluster::{self, AtExpiry, Cluster, Context, Release, Selection};
use crate::output::Format;
use crate::say::say;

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
    #[command(flatten)]
    pub selection: Selection,
    /// The chart's release, if the cluster has several [default: the one that serves the namespace]
    #[arg(long, global = true, value_name = "NAME", conflicts_with = "url")]
    pub release: Option<String>,
    /// The lease API, instead of WARMPOD_URL or the kubeconfig's cluster
    #[arg(long, global = true)]
    pub url: Option<String>,
    /// The gateway, instead of WARMPOD_GATEWAY_URL or the release's. If it is empty, a pod is dialled directly
    #[arg(long, global = true, value_name = "URL")]
    pub gateway: Option<String>,
}

/// What a command needs to call warmpod. Cheap to clone.
#[derive(Clone)]
pub struct Link {
    pub client: Client,
    pub config: Config,
    pub gateway: Option<String>,
    /// Also beside a URL, where it serves to replace a service account's token.
    pub context: Option<Arc<Context>>,
    /// Present if the kubeconfig led here.
    pub cluster: Option<Arc<Cluster>>,
}

impl Connection {
    /// The first of the options given that only a call to warmpod has a use for.
    pub fn client_option(&self) -> Option<&'static str> {
        let options = [
            ("--url", self.url.is_some()),
            ("--gateway", self.gateway.is_some()),
            ("--release", self.release.is_some()),
            ("--context", self.selection.context.is_some()),
            ("--kubeconfig", self.selection.kubeconfig.is_some()),
        ];
        options.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }

    fn names_a_cluster(&self) -> bool {
        self.selection.is_stated() || self.release.is_some()
    }

    /// A flag outranks a variable. A login is never sent to a URL that the user gave, which may be anybody's.
    fn uses_kubeconfig(&self, has_variables: bool) -> bool {
        self.url.is_none() && (self.names_a_cluster() || !has_variables)
    }
}

pub async fn connect(connection: &Connection) -> anyhow::Result<Link> {
    let mut config = Config::from_env();
    config.traceparent = telemetry::current;
    let uses_kubeconfig =
        connection.uses_kubeconfig(config.token.is_some() || variable("WARMPOD_URL").is_some());
    let context = match connection.selection.context() {
        Ok(context) => context.map(Arc::new),
        Err(error) if connection.names_a_cluster() => return Err(error),
        Err(error) if uses_kubeconfig => stay_local(error, &config).await?,
        Err(_) => None,
    };
    anyhow::ensure!(context.is_some() || connection.release.is_none(), "--release needs a kubeconfig");
    config.namespace = namespace(connection, context.as_deref());
    config.url = connection.url.clone().unwrap_or(config.url);

    let cluster = match context.clone().filter(|_| uses_kubeconfig) {
        Some(context) => {
            match cluster::find(&context, connection.release.as_deref(), &config.namespace).await {
                Ok(release) => Some(cluster::sign_in(context, release, config.ca_file.clone()).await?),
                Err(error) if connection.names_a_cluster() => return Err(error),
                Err(error) => stay_local(error, &config).await?,
            }
        }
        None => None,
    };
    let mut gateway = connection.gateway.clone();
    if let Some(cluster) = &cluster {
        anyhow::ensure!(
            gateway.as_ref().is_none_or(|url| url.trim().is_empty()),
            "--gateway needs a token of its own, since a login goes only through the API server: leave it out, or give \
             --url and WARMPOD_TOKEN too"
        );
        config.url = cluster.api.listen(cluster.login.clone(), AtExpiry::Close).await?;
        config.token = Some(Token::File(cluster.login.file.clone()));
        if let (None, Some(tunnel)) = (&gateway, &cluster.gateway) {
            gateway = Some(tunnel.listen(cluster.login.clone(), AtExpiry::Keep).await?);
        }
    } else {
        gateway = gateway.or_else(|| variable("WARMPOD_GATEWAY_URL"));
    }
    let gateway = gateway.filter(|url| !url.trim().is_empty());
    Ok(Link {
        client: Client::new(config.clone())?,
        config,
        gateway,
        context,
        cluster: cluster.map(Arc::new),
    })
}

pub fn namespace(connection: &Connection, context: Option<&Context>) -> String {
    let named = connection.namespace.last().cloned().or_else(|| variable("WARMPOD_NAMESPACE"));
    named.or_else(|| context?.namespace.clone()).unwrap_or_else(|| Config::from_env().namespace)
}

/// The kubeconfig leads to no warmpod. That is no error if one runs on this machine, as Docker Compose's does.
async fn stay_local<T>(error: anyhow::Error, config: &Config) -> anyhow::Result<Option<T>> {
    if TcpStream::connect(&config.url).await.is_err() {
        return Err(error);
    }
    say(&format!(
        "using {}, since the kubeconfig leads to no warmpod: {}",
        config.url,
        describe(error.as_ref())
    ));
    Ok(None)
}

impl Link {
    pub fn release(&self) -> Option<&Release> {
        self.cluster.as_deref().map(|cluster| &cluster.release)
    }

    pub fn caller(&self) -> Caller {
        Caller::from(&self.client).trusting(self.config.ca_file.clone())
    }

    /// The variables to set or remove, so that a program calls the same warmpod as the same user.
    pub fn environment(&self) -> Vec<(&'static str, Option<OsString>)> {
        let mut variables = vec![
            ("WARMPOD_URL", Some(self.config.url.clone().into())),
            ("WARMPOD_NAMESPACE", Some(self.config.namespace.clone().into())),
            ("WARMPOD_GATEWAY_URL", self.gateway.clone().map(Into::into)),
        ];
        if let Some(cluster) = &self.cluster {
            variables.push(("WARMPOD_TOKEN", None));
            variables.push(("WARMPOD_TOKEN_FILE", Some(cluster.login.file.clone().into())));
        }
        variables
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        connection: super::Connection,
    }

    #[test]
    fn the_kubeconfig_is_used_unless_a_url_or_a_token_outranks_it() {
        for (flags, has_variables, expected) in [
            ("", false, true),
            ("", true, false),
            ("--context a", true, true),
            ("--release a", true, true),
            ("--url a", false, false),
            ("--url a --context a", false, false),
        ] {
            let line = Line::parse_from(["warmpod"].into_iter().chain(flags.split_whitespace()));
            assert_eq!(line.connection.uses_kubeconfig(has_variables), expected, "{flags}");
        }
    }
}
