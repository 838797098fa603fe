//! Process 1 of a sandbox. docs/agent.md says what it serves.

mod accounts;
mod children;
mod connect;
mod error;
mod files;
mod frames;
mod http;
mod init;
mod install;
mod launch;
mod lease;
mod listen;
mod log;
mod metrics;
mod process;
mod recycle;
mod routes;
mod signals;
mod strangers;
mod template;
mod tenancy;
mod tunnel;
mod user;
mod work;

use std::ffi::OsString;
use std::process::ExitCode;

const USAGE: &str = "usage: warmpod-agent install FOLDER
       warmpod-agent run [--port PORT] -- [COMMAND [ARGUMENT…]]";

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let words: Vec<&str> = arguments.iter().map(|word| word.to_str().unwrap_or_default()).collect();
    let outcome = match words[..] {
        ["install", _] => install::install(arguments[1].as_ref()),
        ["run"] => init::run(listen::PORT, &[]),
        ["run", "--", ..] => init::run(listen::PORT, &arguments[2..]),
        ["run", "--port", port, "--", ..] if let Ok(port) = port.parse() => init::run(port, &arguments[4..]),
        ["--version" | "-V"] => return show(concat!("warmpod-agent ", env!("CARGO_PKG_VERSION"))),
        ["--help" | "-h"] => return show(USAGE),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    outcome.map_or_else(
        |error| {
            log::log(error.message);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn show(text: &str) -> ExitCode {
    println!("{text}");
    ExitCode::SUCCESS
}

/// Property tests try the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(49983);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
