//! The command line.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Parser, Subcommand};
use warmpod_client::BATCH_LIMIT;
use warmpod_runtime::ServiceArgs;
use warmpod_store::StoreArgs;

use crate::connect::Connection;
use crate::in_pod::PodCommand;
use crate::leases::{AcquireArgs, LeaseCommand};
use crate::lists::ListCommand;
use crate::name::name;

const ENVIRONMENT: &str =
    "With no URL and no token, it finds warmpod in the kubeconfig's cluster and signs in as you.

Environment:
  WARMPOD_URL          The lease API [default without a kubeconfig, or with a token: http://127.0.0.1:7070]
  WARMPOD_TOKEN        A token, as from `kubectl create token ACCOUNT --audience warmpod`
  WARMPOD_TOKEN_FILE   A file with one, read again as it changes
  WARMPOD_CA_FILE      The CA of an https:// URL
  WARMPOD_NAMESPACE    The default for -n
  WARMPOD_GATEWAY_URL  The gateway, through which exec, cp, port-forward and url reach a pod
  WARMPOD_LEASE_ID     The lease for those four, where none is named; `warmpod run` sets it";

/// Keeps pools of Kubernetes pods warm, and leases out one that answers
#[derive(Parser)]
#[command(name = "warmpod", version, after_help = ENVIRONMENT)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Client(ClientCommand),
    /// Check the way from here to a pod, and say what to do about each fault
    Doctor {
        /// Also lease one of this pool's pods, reach it and release it
        #[arg(value_parser = name)]
        pool: Option<String>,
    },
    /// Print this command's version, and the server's
    Version {
        /// Do not ask the server
        #[arg(long)]
        client: bool,
    },
    /// Replay acquires, and show the hit rate and cost of fixed sizes and of autoWarm
    Simulate(crate::simulate::Args),
    /// Run one of warmpod's services
    Serve {
        #[command(subcommand)]
        service: Box<ServiceCommand>,
        #[command(flatten)]
        common: ServiceArgs,
    },
    /// Print the WarmPool resource's definition, for `kubectl apply -f -`
    Crd,
    /// Bring the database's schema up to date, as the cache does when it starts
    Migrate(StoreArgs),
    /// Set every pod on record aside, as the caches do by themselves when the database has gone back in time
    Recover(StoreArgs),
    /// Exit with 0 if the service in this container is ready
    Health {
        /// The service's own --admin-listen
        #[arg(long, env = "WARMPOD_ADMIN_LISTEN", default_value = "127.0.0.1:9090", value_name = "ADDR")]
        admin_listen: SocketAddr,
    },
    /// Write the wrapper that runs in a function's pod into a folder
    #[command(hide = true)]
    InstallWrapper { folder: PathBuf },
    /// What the Helm chart runs before an install or an upgrade, and after an uninstall
    #[command(subcommand, hide = true)]
    Hook(crate::hooks::Hook),
    /// Print a shell's completion script
    #[command(alias = "completions")]
    Completion { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
pub enum ServiceCommand {
    /// Report pools, their pods and nodes
    Watcher(warmpod_watcher::Args),
    /// Probe pods
    Prober(warmpod_prober::Args),
    /// Keep the pods' state, and serve the lease API
    Cache(warmpod_cache::Args),
    /// Judge suspects, and delete retired pods
    Evictor(warmpod_evictor::Args),
    /// Create and label pods, and keep each pool's status
    Provisioner(warmpod_provisioner::Args),
    /// Proxy gRPC and HTTP calls to shared pools and to leases
    Gateway(warmpod_gateway::Args),
    /// Evaluate KRM functions for Porch, in place of its own function runner
    FunctionRunner(Box<warmpod_function_runner::Args>),
    /// Serve agent-sandbox's Sandboxes, templates, warm pools and claims
    SandboxClaims(warmpod_sandbox_claims::Args),
    /// Serve E2B's API, so that its SDKs run code in agent pools
    E2b(warmpod_e2b::Args),
}

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Hold a lease while a command runs, with the pod's address in $WARMPOD_ADDRESS
    Run {
        #[command(flatten)]
        args: AcquireArgs,
        /// The command and its arguments. It runs here, not in the pod
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Lease a pod, or a batch of them, until the ttl runs out
    Acquire {
        #[command(flatten)]
        args: AcquireArgs,
        /// Lease up to this many pods at once; the key then names the batch
        #[arg(long, value_parser = batch_size, value_name = "N")]
        count: Option<usize>,
        /// Return as soon as this many can be had, and else take none [default: the count]
        #[arg(long, value_parser = batch_size, value_name = "N", requires = "count")]
        min: Option<usize>,
    },
    #[command(flatten)]
    InPod(PodCommand),
    #[command(flatten)]
    Lease(LeaseCommand),
    #[command(flatten)]
    List(ListCommand),
    /// Print an address at which a browser shows the console, and serve it until stopped
    Console {
        /// The port on 127.0.0.1 [default: a free one]
        #[arg(long)]
        port: Option<u16>,
    },
    /// Run a program here with the WARMPOD_ variables that lead it to warmpod, as you
    Connect {
        /// The program and its arguments
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

impl Command {
    /// Whether the options that lead to warmpod mean anything to it.
    pub fn calls_warmpod(&self) -> bool {
        matches!(
            self,
            Command::Client(_) | Command::Doctor { .. } | Command::Version { .. } | Command::Simulate(_)
        )
    }
}

fn batch_size(text: &str) -> Result<usize, String> {
    let size = text.trim().parse().ok().filter(|size| (1..=BATCH_LIMIT).contains(size));
    size.ok_or_else(|| format!("it must be a number from 1 to {BATCH_LIMIT}"))
}
