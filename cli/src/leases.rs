//! The commands on one lease.

use futures::StreamExt;
use warmpod_client::{Acquire, Client, Error, Lease};

use crate::args::{LeaseCommand, Wish};
use crate::output::{self, Feed, Format};

pub async fn acquire(client: &Client, wish: Wish) -> Result<Lease, Error> {
    let mut options = Acquire::default();
    (options.key, options.wait, options.ttl) = (wish.key, wish.wait, wish.ttl);
    client.acquire(&wish.pool, options).await
}

pub async fn act(client: &Client, command: LeaseCommand, format: Format) -> anyhow::Result<()> {
    let lease = match command {
        LeaseCommand::Get { id, watch: true } => return watch(client, &id, format).await,
        LeaseCommand::Release { ids } => return release(client, &ids, format).await,
        LeaseCommand::Get { id, .. } => client.get(&id).await?,
        LeaseCommand::Renew { id, ttl } => client.renew(&id, ttl).await?,
        LeaseCommand::Report { id, message } => client.report(&id, &message).await?,
    };
    Ok(output::one(&lease, format)?)
}

/// One wrong ID does not keep the other leases alive.
async fn release(client: &Client, ids: &[String], format: Format) -> anyhow::Result<()> {
    let (mut released, mut errors) = (Vec::new(), Vec::new());
    for id in ids {
        match client.release(id).await {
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
