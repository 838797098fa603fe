//! The commands that acquire leases, and act on them.

mod args;
mod choice;
mod lookup;

use std::fs::File;
use std::io::{Read, stdin};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use warmpod_client::{Acquire, Client, Error, Lease, PAYLOAD_LIMIT, v1};

use self::args::Priority;
pub use self::args::{AcquireArgs, LeaseCommand};
pub use self::choice::Purpose;
use self::lookup::on_each;
pub use self::lookup::{find, resolve};
use crate::output::{self, Format, Layout, Printer};

pub async fn acquire(client: &Client, args: AcquireArgs) -> anyhow::Result<Lease> {
    Ok(client.acquire(&args.pool, options(&args)?).await?)
}

pub async fn acquire_many(
    client: &Client,
    args: AcquireArgs,
    count: usize,
    min: Option<usize>,
) -> anyhow::Result<Vec<Lease>> {
    Ok(client.acquire_many(&args.pool, count, min, options(&args)?).await?)
}

fn options(args: &AcquireArgs) -> anyhow::Result<Acquire> {
    let mut options = Acquire::default().priority(match args.priority {
        Priority::Normal => v1::Priority::Normal,
        Priority::Low => v1::Priority::Low,
    });
    (options.key, options.wait, options.ttl) = (args.key.clone(), args.wait, args.ttl);
    (options.labels, options.annotations) =
        (args.labels.iter().cloned().collect(), args.annotations.iter().cloned().collect());
    options.wait_for_metadata = args.wait_for_metadata;
    if let Some(path) = &args.payload_file {
        options.payload =
            payload(path).with_context(|| format!("cannot read the payload from {}", path.display()))?;
    }
    Ok(options)
}

fn payload(path: &Path) -> anyhow::Result<Vec<u8>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(PAYLOAD_LIMIT as u64 + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(bytes.len() <= PAYLOAD_LIMIT, "it is over the limit of {PAYLOAD_LIMIT} bytes");
    Ok(bytes)
}

pub async fn act(client: &Client, command: LeaseCommand, format: Format) -> anyhow::Result<()> {
    let mut results = match command {
        LeaseCommand::Release { leases, discard } => {
            let results = on_each(client, &leases, async |ids| release(client, ids, discard).await).await?;
            return show_each(&leases, results, format);
        }
        LeaseCommand::Renew { leases, ttl } => {
            let results = on_each(client, &leases, async |ids| renew(client, ids, ttl).await).await?;
            if leases.len() > 1 {
                return show_each(&leases, results, format);
            }
            results
        }
        LeaseCommand::Report { lease, message } => {
            on_each(client, &[lease], async |ids| Ok(vec![client.report(&ids[0], &message).await])).await?
        }
    };
    Ok(output::one(&results.remove(0)?, format)?)
}

async fn renew(
    client: &Client,
    ids: &[String],
    ttl: Option<Duration>,
) -> Result<Vec<Result<Lease, Error>>, Error> {
    match ids {
        [id] => Ok(vec![client.renew(id, ttl).await]),
        _ => client.renew_many(ids, ttl).await,
    }
}

async fn release(client: &Client, ids: &[String], discard: bool) -> Result<Vec<Result<Lease, Error>>, Error> {
    match (ids, discard) {
        ([id], false) => Ok(vec![client.release(id).await]),
        ([id], true) => Ok(vec![client.discard(id).await]),
        (_, false) => client.release_many(ids).await,
        (_, true) => client.discard_many(ids).await,
    }
}

/// Prints the leases, and then fails with a line for each name that failed.
fn show_each(ids: &[String], results: Vec<Result<Lease, Error>>, format: Format) -> anyhow::Result<()> {
    let failures = ids.iter().zip(&results).filter_map(|(id, result)| Some((id, result.as_ref().err()?)));
    let line = |(id, error): (&String, &Error)| match ids.len() {
        1 => error.to_string(),
        _ => format!("{}: {error}", warmpod_model::clip(id, 80)),
    };
    let errors = Vec::from_iter(failures.map(line));
    Printer::new(format, Layout::default()).feed(&Vec::from_iter(results.into_iter().flatten()))?;
    if errors.is_empty() { Ok(()) } else { Err(anyhow::Error::msg(errors.join("\nerror: "))) }
}
