//! The flags.

use std::net::IpAddr;

use warmpod_model::is_name;

#[derive(clap::Args)]
pub struct Args {
    /// A namespace to leave out when all are served, since a Sandbox can mount any Secret beside it
    #[arg(long, env = "WARMPOD_EXCEPT_NAMESPACE", value_name = "NAMESPACE", value_parser = name)]
    except_namespace: Option<String>,
    /// Where warmpod's prober, cache and evictor run, which each NetworkPolicy admits [default: this pod's]
    #[arg(long, env = "WARMPOD_SYSTEM_NAMESPACE", value_name = "NAMESPACE", value_parser = name)]
    system_namespace: Option<String>,
    /// Where agent-sandbox's router runs, which the default NetworkPolicy admits
    #[arg(
        long,
        env = "WARMPOD_ROUTER_NAMESPACE",
        default_value = "agent-sandbox-system",
        value_name = "NAMESPACE",
        value_parser = name
    )]
    router_namespace: String,
    /// A claim may give its pod labels of these domains and their subdomains
    #[arg(
        long,
        env = "WARMPOD_LABEL_DOMAINS",
        default_value = "sandbox.users.io",
        value_name = "DOMAINS",
        value_delimiter = ',',
        value_parser = name
    )]
    label_domains: Vec<String>,
    /// The resolvers of pods under the default NetworkPolicy, which shuts them off from the cluster's
    #[arg(
        long,
        env = "WARMPOD_DNS_SERVERS",
        default_value = "8.8.8.8,1.1.1.1",
        value_name = "ADDRESSES",
        value_delimiter = ',',
        value_parser = |text: &str| text.trim().parse::<IpAddr>()
    )]
    dns_servers: Vec<IpAddr>,
    /// What the names of Services end in
    #[arg(
        long,
        env = "WARMPOD_CLUSTER_DOMAIN",
        default_value = "cluster.local",
        value_name = "DOMAIN",
        value_parser = name
    )]
    cluster_domain: String,
}

pub struct Settings {
    pub except_namespace: Option<String>,
    pub system_namespace: String,
    pub router_namespace: String,
    pub label_domains: Vec<String>,
    pub dns_servers: Vec<IpAddr>,
    pub cluster_domain: String,
}

impl Args {
    pub(crate) fn settle(self, own_namespace: &str) -> Settings {
        Settings {
            except_namespace: self.except_namespace,
            system_namespace: self.system_namespace.unwrap_or_else(|| own_namespace.into()),
            router_namespace: self.router_namespace,
            label_domains: self.label_domains,
            dns_servers: self.dns_servers,
            cluster_domain: self.cluster_domain,
        }
    }
}

fn name(text: &str) -> Result<String, &'static str> {
    let name = text.trim().trim_end_matches(['.', '/']).to_ascii_lowercase();
    if is_name(&name) { Ok(name) } else { Err("it must be a name of letters, digits, hyphens and dots") }
}
