//! The command line of the commands that acquire leases and act on them.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use warmpod_model::parse_duration;

use crate::key_value::pair;
use crate::name::name;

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
    /// Move the expiry of leases
    Renew {
        /// Each is an ID, the start of one, or a key of yours
        #[arg(required = true, value_name = "LEASE")]
        leases: Vec<String>,
        /// A new ttl [default: the lease's]
        #[arg(long, value_parser = parse_duration, value_name = "DURATION")]
        ttl: Option<Duration>,
    },
    /// End leases, and with them their single-use pods
    Release {
        /// Each is an ID, the start of one, or a key of yours
        #[arg(required = true, value_name = "LEASE")]
        leases: Vec<String>,
        /// Have a shared or recycled pod replaced, too
        #[arg(long)]
        discard: bool,
    },
    /// Say that a lease's pod did not answer
    Report {
        /// Its ID, the start of its ID, or a key of yours
        lease: String,
        /// What happened, for the pod's history
        #[arg(short, long, default_value = "", hide_default_value = true)]
        message: String,
    },
}
