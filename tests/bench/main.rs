//! `make bench`: measures a release build on the local cluster, and exits with 1 if a target is missed.
//! Durability, authentication and the probe at grant time are all on.

mod acquires;
mod baseline;
mod burst;
mod callers;
mod claims;
mod cold;
mod console;
mod faults;
mod flood;
mod floor;
mod gateway;
mod held;
mod history;
mod idle;
mod latency;
mod leftovers;
mod machine;
mod neighbours;
mod plot;
mod pools;
mod profile;
mod recycling;
mod replay;
mod rest;
mod samples;
mod sandboxes;
mod scale;
mod series;
mod shared;
mod sizing;
mod sustained;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::Instant;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use serde_json::{Value, json};
use warmpod_tests::Scenario;

use crate::leftovers::omitted_steps;

/// Returns whether it met its targets.
type Benchmark = fn() -> bool;

/// With the default log level.
const SETUP: Scenario = Scenario { log_level: "", ..Scenario::EXCLUSIVE };

/// It needs another build of the agent, which `make omitted-steps` makes.
const ONLY_IF_NAMED: &str = "omitted-steps";

/// Those that leave the cluster bloated or a node restarted come last.
const PARTS: &[(&str, Benchmark)] = &[
    ("sizing", sizing::measure),
    ("idle", || SETUP.run(idle::measure)),
    ("latency", || SETUP.run(latency::measure)),
    ("latency-tls", || Scenario { tls: true, ..SETUP }.run(latency::measure)),
    ("cold", || SETUP.run(cold::measure)),
    ("sustained", || SETUP.run(sustained::measure)),
    ("recycling", || SETUP.run(recycling::measure)),
    ("replay", || SETUP.run(replay::measure)),
    ("shared", || SETUP.run(shared::measure)),
    ("claims", || SETUP.run(claims::measure)),
    ("e2b", || SETUP.run(sandboxes::e2b::measure)),
    ("commands", || SETUP.run(sandboxes::commands::measure)),
    ("copies", || SETUP.run(sandboxes::copies::measure)),
    ("agent-start", || SETUP.run(sandboxes::starts::measure)),
    ("notice", || SETUP.run(faults::silent_pods)),
    ("gateway", || SETUP.run(gateway::measure)),
    ("flood", || SETUP.run(flood::measure)),
    ("history", || Scenario { cache_flags: history::CACHE_FLAGS, ..SETUP }.run(history::measure)),
    ("console", || SETUP.run(console::measure)),
    ("leftovers", || SETUP.run(leftovers::measure)),
    (ONLY_IF_NAMED, || {
        Scenario { agent_image: omitted_steps::AGENT_IMAGE, ..SETUP }.run(omitted_steps::measure)
    }),
    ("burst", || SETUP.run(burst::measure)),
    ("unschedulable", || SETUP.run(neighbours::unschedulable)),
    ("silence", || SETUP.run(neighbours::silence)),
    ("scale", || SETUP.run(scale::measure)),
    ("node-loss", || SETUP.run(faults::node_loss)),
];

/// Measures warmpod on the local cluster, and exits with 1 if a target is missed
#[derive(Parser)]
#[command(name = "warmpod-bench")]
struct Args {
    /// The parts to run; all unless some are named
    #[arg(value_parser = PossibleValuesParser::new(PARTS.iter().map(|(name, _)| *name)))]
    parts: Vec<String>,
    /// Shrink every part, only to see that it runs: the figures mean nothing, and no target counts
    #[arg(long)]
    small: bool,
    /// Have `sizing` judge this file of times too, one a line; repeat it for more
    #[arg(long, value_name = "FILE")]
    trace: Vec<PathBuf>,
    /// Draw the cost against the hit rate of `sizing` into this SVG file
    #[arg(long, value_name = "FILE")]
    sizing_plot: Option<PathBuf>,
    /// Draw the distributions of `latency` into this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// Have `replay` take its calls from this file of times, one a line, and not generate them
    #[arg(long, value_name = "FILE")]
    replay: Option<PathBuf>,
}

static ARGS: LazyLock<Args> = LazyLock::new(Args::parse);

fn main() -> ExitCode {
    let is_named = |name: &str| ARGS.parts.iter().any(|part| part == name);
    let chosen =
        PARTS.iter().filter(|(name, _)| is_named(name) || ARGS.parts.is_empty() && *name != ONLY_IF_NAMED);
    let mut missed = Vec::new();
    for (index, (name, run)) in chosen.enumerate() {
        if index > 0 {
            machine::wait_until_no_pod_is_left();
        }
        println!("== {name}");
        let began = Instant::now();
        if !run() {
            missed.push(*name);
        }
        println!("  ({name} took {} s)\n", began.elapsed().as_secs());
    }
    if missed.is_empty() || ARGS.small {
        return ExitCode::SUCCESS;
    }
    println!("Targets were missed in: {}", missed.join(", "));
    ExitCode::FAILURE
}

/// The full size, or the one for `--small`.
fn size<T>(full: T, small: T) -> T {
    if ARGS.small { small } else { full }
}

/// With the default period and timeout.
fn default_probe() -> Value {
    json!({"httpGet": {"port": "http", "path": "/healthz"}})
}

/// Prints a figure that has no target.
fn figure(what: &str, figure: String) {
    println!("  {what:<52}{figure:>10}");
}

/// Prints a figure beside its target, and returns whether it is met.
fn target(what: &str, figure: String, target: &str, met: bool) -> bool {
    println!("  {what:<52}{figure:>10}   target {target}: {}", if met { "met" } else { "MISSED" });
    met
}
