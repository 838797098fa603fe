//! The command line.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
use warmpod_client::BATCH_LIMIT;
use warmpod_model::parse_duration;
use warmpod_runtime::ServiceArgs;
use warmpod_store::StoreArgs;

use crate::connect::Connection;
use crate::in_pod::PodCommand;
use crate::key_value::pair;
use crate::name::name;

const ENVIRONMENT: &str = "Environment:
  WARMPOD_URL          The lease API [default: http://127.0.0.1:7070]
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
}

#[derive(Args)]
pub struct AcquireArgs {
    /// The pool's name
    #[arg(value_parser = name)]
    pub pool: String,
    /// Name the lease: while it lives, the same key returns it
    #[arg(long)]
    pub key: Option<String>,
    /// How long to wait for a pod; 0 fails fast [default: 30s]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    pub wait: Option<Duration>,
    /// How long the lease lasts without a renewal [default: the pool's]
    #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
    pub ttl: Option<Duration>,
    /// Who goes first when pods are short
    #[arg(long, default_value = "normal", ignore_case = true)]
    pub priority: Priority,
    /// A label for the pod; repeat it for more
    #[arg(short, long = "label", value_parser = pair, value_name = "KEY=VALUE")]
    pub labels: Vec<(String, String)>,
    /// An annotation for the pod; repeat it for more
    #[arg(long = "annotation", value_parser = pair, value_name = "KEY=VALUE")]
    pub annotations: Vec<(String, String)>,
    /// Return only once the pod carries the labels and annotations
    #[arg(long)]
    pub wait_for_metadata: bool,
    /// Post this file to the pool's onLease hook; - is standard input
    #[arg(long, value_name = "FILE")]
    pub payload_file: Option<PathBuf>,
}

#[derive(ValueEnum, Clone, Copy)]
pub enum Priority {
    Normal,
    /// Wait behind every normal call, and leave the pool's reserve alone
    Low,
}

#[derive(Subcommand)]
pub enum LeaseCommand {
    /// Show a lease
    Get {
        id: String,
        /// Show each change, until the lease ends
        #[arg(short, long)]
        watch: bool,
    },
    /// Move the expiry of leases
    Renew {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// A new ttl [default: the lease's]
        #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
        ttl: Option<Duration>,
    },
    /// End leases, and with them their single-use pods
    Release {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
        /// Have a shared or recycled pod replaced, too
        #[arg(long)]
        discard: bool,
    },
    /// Say that a lease's pod did not answer
    Report {
        id: String,
        /// What happened, for the pod's history
        #[arg(short, long, default_value = "", hide_default_value = true)]
        message: String,
    },
}

#[derive(Subcommand)]
pub enum ListCommand {
    /// List the pools
    Pools {
        /// Keep printing what changes
        #[arg(short, long)]
        watch: bool,
    },
    /// List the pods
    Pods {
        #[command(flatten)]
        scope: Scope,
        /// Also those that are gone
        #[arg(long)]
        all: bool,
    },
    /// List the leases
    Leases {
        #[command(flatten)]
        scope: Scope,
        /// Only those that were acquired with this key, alone or as a batch
        #[arg(long, value_parser = NonEmptyStringValueParser::new())]
        key: Option<String>,
        /// Only those of this Kubernetes username
        #[arg(long, value_parser = NonEmptyStringValueParser::new(), value_name = "USERNAME")]
        holder: Option<String>,
        /// Only those whose own labels match, such as a=b,c!=d
        #[arg(short = 'l', long)]
        selector: Option<String>,
        /// Also those that have ended
        #[arg(long)]
        all: bool,
    },
    /// List what happened to the pods
    Events(Scope),
    /// Show a pod's history, with the evidence for each step, also after it is gone
    Why {
        #[arg(value_parser = name)]
        pod: String,
    },
}

#[derive(Args)]
pub struct Scope {
    /// Only this pool
    #[arg(value_parser = name)]
    pub pool: Option<String>,
    /// Keep printing what changes
    #[arg(short, long)]
    pub watch: bool,
}

fn batch_size(text: &str) -> Result<usize, String> {
    let size = text.trim().parse().ok().filter(|size| (1..=BATCH_LIMIT).contains(size));
    size.ok_or_else(|| format!("it must be a number from 1 to {BATCH_LIMIT}"))
}
