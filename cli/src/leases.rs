//! The commands on one lease.

use std::fs::File;
use std::io::{Read, stdin};
use std::path::Path;

use anyhow::Context;
use futures::StreamExt;
use warmpod_client::{Acquire, Client, Lease, PAYLOAD_LIMIT};

use crate::args::{LeaseCommand, Wish};
use crate::output::{self, Feed, Format};

pub async fn acquire(client: &Client, wish: Wish) -> anyhow::Result<Lease> {
    let mut options = Acquire::default();
    (options.key, options.wait, options.ttl) = (wish.key, wish.wait, wish.ttl);
    (options.labels, options.annotations) =
        (wish.labels.into_iter().collect(), wish.annotations.into_iter().collect());
    options.wait_for_metadata = wish.wait_for_metadata;
    if let Some(path) = wish.payload_file {
        options.payload =
            payload(&path).with_context(|| format!("cannot read the payload from {}", path.display()))?;
    }
    Ok(client.acquire(&wish.pool, options).await?)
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
        LeaseCommand::Release { ids, discard } => return release(client, &ids, discard, format).await,
        LeaseCommand::Get { id, .. } => client.get(&id).await?,
        LeaseCommand::Renew { id, ttl } => client.renew(&id, ttl).await?,
        LeaseCommand::Report { id, message } => client.report(&id, &message).await?,
    };
    Ok(output::one(&lease, format)?)
}

/// One wrong ID does not keep the other leases alive.
async fn release(client: &Client, ids: &[String], discard: bool, format: Format) -> anyhow::Result<()> {
    let (mut released, mut errors) = (Vec::new(), Vec::new());
    for id in ids {
        match if discard { client.discard(id).await } else { client.release(id).await } {
            Ok(lease) => released.push(lease),
            Err(error) => errors.push(error.to_string()),
        }
    }
    Feed::new(format).show(released)?;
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
