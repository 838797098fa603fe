//! `make chaos`: callers use the real stack while its parts fail, and a checker reads what they saw.
//! docs/chaos.md describes the rounds.

mod adapters;
mod bed;
mod caller;
mod check;
mod crowd;
mod faults;
mod habits;
mod leftovers;
mod observer;
mod pools;
mod record;
mod resets;
mod round;
mod schedule;
mod summary;
mod unguarded;
mod upgrade;

use std::path::Path;
use std::process::ExitCode;

use warmpod_tests::Scenario;

/// With the default log level.
const SETUP: Scenario =
    Scenario { log_level: "", exclusive: true, own_postgres: true, ..Scenario::REPLICATED };

/// A round that fails panics, so that the test bed keeps its logs.
fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let seed = args.get(1).map_or(Ok(1), |seed| seed.parse());
    let size = args.get(2).map_or(round::FULL_SIZE, |size| size.parse().unwrap_or(0));
    match (args.first().map(String::as_str), seed, args.len()) {
        (Some("short"), Ok(seed), ..=2) => SETUP.run(async |stack| round::short().run(stack, seed).await),
        (Some("long"), Ok(seed), ..=3) if (1..=round::FULL_SIZE).contains(&size) => {
            SETUP.run(async |stack| round::long(size).run(stack, seed).await)
        }
        (Some("resets"), Ok(seed), ..=2) => SETUP.run(async |stack| resets::run(stack, seed).await),
        (Some("unguarded"), Ok(_), ..=2) => SETUP.run(unguarded::run),
        (Some("upgrade"), _, 2) if Path::new(&args[1]).is_file() => {
            SETUP.run(async |stack| upgrade::run(stack, &args[1]).await)
        }
        _ => {
            eprintln!(
                "usage: warmpod-chaos short|long|resets|unguarded [SEED], where SEED is a whole number"
            );
            eprintln!(
                "       warmpod-chaos long SEED SIZE, where SIZE is from 1 to {} single-use leases",
                round::FULL_SIZE
            );
            eprintln!("       warmpod-chaos upgrade FILE, where FILE is the last release's `warmpod`");
            return 2.into();
        }
    }
    ExitCode::SUCCESS
}
