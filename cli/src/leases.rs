//! The commands that acquire leases, and act on them by ID.

mod args;

use std::fs::File;
use std::io::{Read, stdin};
use std::path::Path;

use anyhow::Context;
use futures::StreamExt;
use warmpod_client::{Acquire, Client, Error, Lease, PAYLOAD_LIMIT, v1};

use self::args::Priority;
pub use self::args::{AcquireArgs, LeaseCommand};
use crate::output::{self, Feed, Format};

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
    let lease = match command {
        LeaseCommand::Get { id, watch: true } => return watch(client, &id, format).await,
        LeaseCommand::Release { ids, discard } => {
            return show_each(&ids, release(client, &ids, discard).await?, format);
        }
        LeaseCommand::Get { id, .. } => client.get(&id).await?,
        LeaseCommand::Renew { ids, ttl } => match &ids[..] {
            [id] => client.renew(id, ttl).await?,
            _ => return show_each(&ids, client.renew_many(&ids, ttl).await?, format),
        },
        LeaseCommand::Report { id, message } => client.report(&id, &message).await?,
    };
    Ok(output::one(&lease, format)?)
}

async fn release(client: &Client, ids: &[String], discard: bool) -> Result<Vec<Result<Lease, Error>>, Error> {
    match (ids, discard) {
        ([id], false) => Ok(vec![client.release(id).await]),
        ([id], true) => Ok(vec![client.discard(id).await]),
        (_, false) => client.release_many(ids).await,
        (_, true) => client.discard_many(ids).await,
    }
}

/// Prints the leases, and then fails with a line for each ID that failed.
fn show_each(ids: &[String], results: Vec<Result<Lease, Error>>, format: Format) -> anyhow::Result<()> {
    let failures = ids.iter().zip(&results).filter_map(|(id, result)| Some((id, result.as_ref().err()?)));
    let line = |(id, error): (&String, &Error)| match ids.len() {
        1 => error.to_string(),
        _ => format!("{}: {error}", warmpod_model::clip(id, 80)),
    };
    let errors = Vec::from_iter(failures.map(line));
    Feed::new(format).show(results.into_iter().flatten().collect())?;
    if errors.is_empty() { Ok(()) } else { Err(anyhow::Error::msg(errors.join("\nerror: "))) }
}

async fn watch(client: &Client, id: &str, format: Format) -> anyhow::Result<()> {
    let mut feed = Feed::new(format);
    loop {
        let mut updates = client.watch(id).await?;
        loop {
            match updates.next().await {
                None => return Ok(()),
                Some(Ok(lease)) => feed.show(vec![lease])?,
                Some(Err(error)) if error.reason.is_passing() => break,
                Some(Err(error)) => return Err(error.into()),
            }
        }
    }
}
