//! `warmpod describe`: gathers all that is known of a pool, a pod or a lease.

mod conditions;
mod lease;
mod page;
mod pod;
mod pool;

use std::time::SystemTime;

use serde::Serialize;
use warmpod_client::v1::{Event, NodePods, Pod, Pool};
use warmpod_client::{Client, Error, Lease, PodFilter, Reason};
use warmpod_model::clip;

use super::kind::Kind;
use super::query::{Query, pods_named, pools_named};
use crate::leases::{Purpose, find};
use crate::output::{self, Format, printable};
use crate::rows::{Row, place};

const POOL_EVENTS: u32 = 15;

enum Subject {
    Pool(Box<Pool>),
    Pod(Box<Pod>),
    Lease(Box<Lease>),
}

fn subjects<T>(items: Vec<T>, wrap: fn(Box<T>) -> Subject) -> Vec<Subject> {
    items.into_iter().map(Box::new).map(wrap).collect()
}

pub async fn describe(
    client: &Client,
    kind: Option<Kind>,
    query: &Query,
    format: Format,
) -> anyhow::Result<()> {
    let found = match kind {
        Some(Kind::Pool) => subjects(query.pools(client).await?, Subject::Pool),
        Some(Kind::Pod) => subjects(query.pods(client).await?, Subject::Pod),
        Some(Kind::Lease) => subjects(query.leases(client).await?, Subject::Lease),
        Some(Kind::Event) | None => {
            let mut found = Vec::new();
            for name in &query.names {
                found.extend(guess(client, name).await?);
            }
            found
        }
    };
    if found.is_empty() {
        eprintln!("There is nothing to describe in {}.", place(client.namespace()));
    }
    for (index, subject) in found.iter().enumerate() {
        match format {
            Format::Table | Format::Wide if index > 0 => output::print("\n")?,
            Format::Yaml if index > 0 => output::print("---")?,
            _ => {}
        }
        let text = match subject {
            Subject::Pool(pool) => of_pool(&client.in_namespace(&pool.namespace), pool, format).await?,
            Subject::Pod(pod) => of_pod(&client.in_namespace(&pod.namespace), pod, format).await?,
            Subject::Lease(lease) => of_lease(&client.in_namespace(&lease.namespace), lease, format).await?,
        };
        output::print(&text)?;
    }
    Ok(())
}

/// A caller who may not list still finds its own lease.
async fn guess(client: &Client, name: &str) -> anyhow::Result<Vec<Subject>> {
    use Reason::{Forbidden, InvalidArgument, LeaseNotFound, PodNotFound, PoolNotFound};
    let mut refusal = None;
    for kind in [Kind::Pool, Kind::Pod, Kind::Lease] {
        let found = match kind {
            Kind::Pool => pools_named(client, name).await.map(|pools| subjects(pools, Subject::Pool)),
            Kind::Pod => pods_named(client, name).await.map(|pods| subjects(pods, Subject::Pod)),
            _ => find(client, name, Purpose::Show).await.map(|lease| subjects(vec![lease], Subject::Lease)),
        };
        match found {
            Err(error) if error.reason == Forbidden => refusal = refusal.or(Some(error)),
            Err(error) if matches!(error.reason, PoolNotFound | PodNotFound | LeaseNotFound) => {}
            Err(error) if error.reason == InvalidArgument && kind != Kind::Lease => {}
            found => return Ok(found?),
        }
    }
    let missing =
        format!("there is no pool, pod or lease {:?} in {}", clip(name, 80), place(client.namespace()));
    Err(refusal.map_or_else(|| anyhow::Error::msg(missing), anyhow::Error::from))
}

/// What a program reads instead of the page, if the format is for one.
fn for_programs(item: &impl Row, whole: &impl Serialize, format: Format) -> anyhow::Result<Option<String>> {
    Ok(output::document(whole, format)?.or((format == Format::Name).then(|| printable(&item.name()))))
}

async fn of_pool(client: &Client, pool: &Pool, format: Format) -> anyhow::Result<String> {
    let detail = client.pool(&pool.name).await?;
    if let Some(text) = for_programs(pool, &detail, format)? {
        return Ok(text);
    }
    // Each list reads through the whole pool, so only those are asked for that have something in them.
    let pods =
        async |state: &str, count: fn(&NodePods) -> u32| match detail.nodes.iter().map(count).sum::<u32>() {
            0 => Ok(Vec::new()),
            _ => client.find_pods(PodFilter::default().pool(&pool.name).state(state)).await,
        };
    let (suspect, starting, terminating, resetting, mut events) = tokio::try_join!(
        pods("suspect", |node| node.suspect),
        pods("starting", |node| node.starting),
        pods("terminating", |node| node.terminating),
        pods("resetting", |node| node.resetting),
        client.latest_events(Some(&pool.name), POOL_EVENTS),
    )?;
    events.reverse();
    Ok(pool::page(&detail, &[suspect, starting, terminating, resetting], &events, SystemTime::now()))
}

async fn of_pod(client: &Client, pod: &Pod, format: Format) -> anyhow::Result<String> {
    match for_programs(pod, pod, format)? {
        Some(text) => Ok(text),
        None => Ok(pod::page(pod, &history(client, &pod.name).await?.unwrap_or_default(), SystemTime::now())),
    }
}

async fn of_lease(client: &Client, lease: &Lease, format: Format) -> anyhow::Result<String> {
    if let Some(text) = for_programs(lease, lease, format)? {
        return Ok(text);
    }
    let events = history(client, &lease.pod.clone().unwrap_or_default().name).await?;
    Ok(lease::page(lease, events.as_deref(), SystemTime::now()))
}

/// `None` if the caller may not list, or the pod's record has been pruned.
async fn history(client: &Client, pod: &str) -> Result<Option<Vec<Event>>, Error> {
    match client.history(pod).await {
        Err(error) if matches!(error.reason, Reason::Forbidden | Reason::PodNotFound) => Ok(None),
        events => events.map(Some),
    }
}
