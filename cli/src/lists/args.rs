//! The command line of the commands that show what there is.

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};

use crate::name::name;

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
