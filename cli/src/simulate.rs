//! `warmpod simulate`: what fixed sizes and `autoWarm` would have reached and cost.

mod history;
mod sizes;

use std::fs::File;
use std::io::{Read, stdin};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::value_parser;
use warmpod_model::sizing::{Setup, parse_trace};
use warmpod_model::{between, show_duration};

use self::history::Replay;
use crate::connect::{Connection, connect};
use crate::name::name;
use crate::output;

const MOST_BYTES: u64 = 128 << 20;
const MOST_PODS: i64 = 10_000;
const HOUR: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Args {
    /// The time of one acquire on each line, in seconds or as in RFC 3339; - is standard input
    #[arg(required_unless_present = "pool", conflicts_with = "pool")]
    file: Option<PathBuf>,
    /// Replay this pool's own leases instead, as far back as its history goes
    #[arg(long, value_parser = name, value_name = "NAME")]
    pool: Option<String>,
    /// How long a new pod takes to be ready [default with --pool: as measured]
    #[arg(long, value_parser = between(Duration::from_millis(1), HOUR), value_name = "DURATION", required_unless_present = "pool")]
    start: Option<Duration>,
    /// The share of acquires that should find a free pod
    #[arg(long, default_value = "0.99", value_parser = hit_rate, value_name = "SHARE")]
    hit_rate: f64,
    /// The fewest free pods that autoWarm may keep. It is also shown as a fixed size
    #[arg(long, default_value = "0", value_parser = value_parser!(u32).range(..=MOST_PODS), value_name = "N")]
    warm: u32,
    /// The most pods, leased ones included [default: the pool's, or 10000]
    #[arg(long, value_parser = value_parser!(u32).range(1..=MOST_PODS), value_name = "N")]
    max: Option<u32>,
    /// How long each lease is held [default: the pool's mean, or 0s]
    #[arg(long, value_parser = between(Duration::ZERO, 24 * HOUR), value_name = "DURATION")]
    hold: Option<Duration>,
    /// Recycle the pods, with a reset that takes this long
    #[arg(long, value_parser = between(Duration::ZERO, HOUR), value_name = "DURATION")]
    reset: Option<Duration>,
    /// After how many leases a recycled pod is replaced [default: 100]
    #[arg(long, value_parser = value_parser!(u32).range(1..=1_000_000), value_name = "N", requires = "reset")]
    max_uses: Option<u32>,
}

pub async fn simulate(args: Args, connection: &Connection) -> anyhow::Result<()> {
    let Replay { calls, setup, warm } = match (&args.pool, &args.file, args.start) {
        (Some(pool), ..) => {
            history::read(&connect(connection).await?.client, pool, args.start, args.reset.is_some()).await?
        }
        (None, Some(file), Some(start)) => {
            let name = if file == "-" { "standard input".into() } else { file.display().to_string() };
            let calls = read(file).with_context(|| format!("cannot read {name}"))?;
            Replay { calls, setup: Setup::new(start), warm: None }
        }
        _ => anyhow::bail!("give a file and --start, or --pool"),
    };
    let setup = Setup {
        max: args.max.unwrap_or(setup.max),
        hold: args.hold.unwrap_or(setup.hold),
        reset: args.reset,
        max_uses: args.max_uses.unwrap_or(setup.max_uses),
        ..setup
    };
    ensure!(args.warm <= setup.max, "--warm ({}) must not be above the max ({})", args.warm, setup.max);
    if connection.output.is_table() {
        eprintln!("{}", describe(&calls, &setup));
    }
    let sizes = sizes::compare(&calls, &setup, args.hit_rate, args.warm, warm);
    Ok(output::all(&sizes, connection.output)?)
}

fn read(path: &Path) -> anyhow::Result<Vec<f64>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "it is over the limit of {} MiB", MOST_BYTES >> 20);
    // A byte order mark selects UTF-16, which is what Windows PowerShell's `>` writes.
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    parse_trace(&text).map_err(anyhow::Error::msg)
}

fn describe(calls: &[f64], setup: &Setup) -> String {
    let length = show_duration(Duration::from_secs(sizes::length(calls).round() as u64));
    let (start, hold) = (show_duration(setup.start), show_duration(setup.hold));
    let reset = setup.reset.map_or(String::new(), |reset| format!(", reset {}", show_duration(reset)));
    let acquires = if calls.len() == 1 { "acquire" } else { "acquires" };
    format!("{} {acquires} in {length}; start {start}, hold {hold}{reset}, max {}", calls.len(), setup.max)
}

fn hit_rate(text: &str) -> Result<f64, &'static str> {
    let share = text.trim().parse().ok().filter(|share| (0.5..=0.9999).contains(share));
    share.ok_or("it must be from 0.5 to 0.9999; write 99% as 0.99")
}
