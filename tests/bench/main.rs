//! `make bench`: measures a release build on the local cluster, and exits with 1 if a target is missed.
//! Durability, authentication and the probe at grant time are all on.

mod faults;
mod latency;
mod samples;

use std::process::ExitCode;

use warmpod_tests::Scenario;

/// Returns whether it met its targets.
type Benchmark = fn() -> bool;

/// With the default log level.
const SETUP: Scenario = Scenario { log_level: "", ..Scenario::EXCLUSIVE };

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let benchmarks: [(&str, Benchmark); 3] = [
        ("latency", || SETUP.run(latency::measure)),
        ("notice", || SETUP.run(faults::silent_pods)),
        ("node-loss", || SETUP.run(faults::node_loss)),
    ];
    if let Some(unknown) = wanted.iter().find(|name| benchmarks.iter().all(|(known, _)| known != name)) {
        eprintln!("there is no benchmark {unknown}; there are latency, notice and node-loss");
        return 2.into();
    }
    let chosen =
        benchmarks.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|other| other == name));
    let missed = chosen.filter(|(_, run)| !run()).count();
    ExitCode::from(u8::from(missed > 0))
}

/// Prints a figure beside its target, and returns whether it is met.
fn target(what: &str, figure: String, target: &str, met: bool) -> bool {
    println!("  {what:<52}{figure:>10}   target {target}: {}", if met { "met" } else { "MISSED" });
    met
}
