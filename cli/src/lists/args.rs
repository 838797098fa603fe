//! The command line of the commands that show what there is.

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use warmpod_model::between;

use crate::name::name;

const STATES: [&str; 7] = ["starting", "ready", "free", "leased", "resetting", "suspect", "terminating"];
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Subcommand)]
pub enum ListCommand {
    /// Show a lease, or list pools, pods, leases or events
    #[command(override_usage = "warmpod get [OPTIONS] <LEASE>...\n       \
                                warmpod get [OPTIONS] pools|pods|leases [NAME]...\n       \
                                warmpod get [OPTIONS] events [POOL]")]
    Get {
        /// A kind and any names, or KIND/NAME. A name alone is a lease's ID, the start of its ID, or its key
        #[arg(required = true, value_name = "WHAT")]
        words: Vec<String>,
        /// Only those of this pool
        #[arg(long, value_parser = name)]
        pool: Option<String>,
        #[command(flatten)]
        selector: Selector,
        #[command(flatten)]
        pods: PodArgs,
        #[command(flatten)]
        leases: LeaseArgs,
        /// Also the pods that are gone, or the leases that have ended
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        view: View,
    },
    /// Show all about a pool, a pod or a lease, with what is wrong first
    #[command(override_usage = "warmpod describe [OPTIONS] pool|pod|lease [NAME]...\n       \
                                warmpod describe [OPTIONS] <NAME>...")]
    Describe {
        /// A kind and any names, or KIND/NAME. A name alone is tried as a pool, a pod and a lease
        #[arg(required = true, value_name = "WHAT")]
        words: Vec<String>,
        #[command(flatten)]
        selector: Selector,
        /// Look in every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
    },
    /// List the pools
    #[command(aliases = ["pool", "warmpools", "warmpool", "wp"])]
    Pools {
        /// Only these
        #[arg(value_parser = name, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        selector: Selector,
        #[command(flatten)]
        view: View,
    },
    /// List the pods
    #[command(aliases = ["pod", "po"])]
    Pods {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        selector: Selector,
        #[command(flatten)]
        pods: PodArgs,
        /// Also those that are gone
        #[arg(long)]
        all: bool,
    },
    /// List the leases
    #[command(alias = "lease")]
    Leases {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        selector: Selector,
        #[command(flatten)]
        leases: LeaseArgs,
        /// Also those that have ended
        #[arg(long)]
        all: bool,
    },
    /// List what happened to the pods
    #[command(aliases = ["event", "ev"])]
    Events(Scope),
    /// Show how often callers found a free pod, and what the idle pods cost
    Top {
        /// Only these pools
        #[arg(value_name = "POOL")]
        words: Vec<String>,
        /// How far back to look, from 1m to 7d
        #[arg(long, default_value = "1h", value_parser = between(MINUTE, 7 * 24 * 60 * MINUTE), value_name = "DURATION")]
        since: Duration,
        #[command(flatten)]
        selector: Selector,
        #[command(flatten)]
        view: View,
    },
    /// Show a pod's history, with the evidence for each step, also after it is gone
    Why {
        #[arg(value_parser = name)]
        pod: String,
        /// Keep printing its steps
        #[arg(short, long)]
        watch: bool,
        /// Leave out the table's header
        #[arg(long)]
        no_headers: bool,
    },
}

#[derive(Args)]
pub struct Scope {
    /// Only this pool
    #[arg(value_parser = name)]
    pub pool: Option<String>,
    #[command(flatten)]
    pub view: View,
}

#[derive(Args, Clone, Copy, Default)]
pub struct View {
    /// List those of every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Keep printing what changes
    #[arg(short, long)]
    pub watch: bool,
    /// Leave out the table's header
    #[arg(long)]
    pub no_headers: bool,
}

#[derive(Args)]
pub struct Selector {
    /// Only those whose labels match, such as a=b,c!=d
    #[arg(short = 'l', long = "selector", value_name = "SELECTOR")]
    pub text: Option<String>,
}

#[derive(Args, Default, PartialEq)]
pub struct PodArgs {
    /// Only the pods in this state; ready and free are the same
    #[arg(long, value_parser = STATES, ignore_case = true)]
    pub state: Option<String>,
    /// Only the pods on this node
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub node: Option<String>,
}

#[derive(Args, Default, PartialEq)]
pub struct LeaseArgs {
    /// Only the leases that were acquired with this key, alone or as a batch
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    pub key: Option<String>,
    /// Only the leases of this Kubernetes username
    #[arg(long, value_parser = NonEmptyStringValueParser::new(), value_name = "USERNAME")]
    pub holder: Option<String>,
}
