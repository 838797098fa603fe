//! Prints a list once, or keeps watching it.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use warmpod_client::v1::{Event, Pool};
use warmpod_client::{Client, Error, Lease, Reason};

use super::args::View;
use super::kind::Kind;
use super::query::Query;
use super::watch::{self, POLL};
use crate::output::{Format, Layout, Printer};
use crate::rows::{Row, Step, Used, place};

/// Usage is a sum over minutes at least, and costs a call for each pool.
const USAGE_POLL: Duration = Duration::from_secs(10);
const USAGE_CALLS_AT_ONCE: usize = 4;
const UNSETTLED_EVENTS: usize = 1000;

pub struct Lister {
    pub client: Client,
    pub format: Format,
    pub view: View,
    pub query: Query,
}

impl Lister {
    pub async fn list(&self, kind: Kind) -> anyhow::Result<()> {
        let Lister { client, query, .. } = self;
        match kind {
            Kind::Pool => self.show(POLL, async || query.pools(client).await, async |_| Ok(None)).await,
            Kind::Pod => {
                let departed = async |last| query.departed_pod(client, last).await;
                self.show(POLL, async || query.pods(client).await, departed).await
            }
            Kind::Lease if self.view.watch && query.names.len() == 1 => {
                watch::lease(client, self.printer(), &query.leases(client).await?[0]).await
            }
            Kind::Lease => {
                let ended = async |last: Lease| client.get(&last.id).await.map(Some);
                self.show(POLL, async || query.leases(client).await, ended).await
            }
            Kind::Event => {
                let mut marks = Marks::default();
                let fetch = async || {
                    let events = client.events(query.pool.as_deref(), marks[0]).await?;
                    marks = advance(marks, &events);
                    Ok(events)
                };
                self.show(POLL, fetch, async |_| Ok(None)).await
            }
        }
    }

    pub async fn why(&self, pod: &str) -> anyhow::Result<()> {
        let fetch = async || Ok(Vec::from_iter(self.client.history(pod).await?.into_iter().map(Step)));
        if self.view.watch {
            return watch::list(self.printer(), POLL, fetch, async |_| Ok(None)).await;
        }
        let steps = fetch().await?;
        if steps.is_empty() {
            eprintln!("Nothing has happened to {pod} within the history's retention.");
        }
        Ok(self.printer().all(&steps)?)
    }

    pub async fn top(&self, since: Duration) -> anyhow::Result<()> {
        let used = async |Pool { namespace, name, .. }| {
            match self.client.in_namespace(&namespace).usage(&name, since).await {
                // It was deleted after it was listed.
                Err(error) if error.reason == Reason::PoolNotFound => Ok(None),
                usage => usage.map(|usage| Some(Used { namespace, name, usage })),
            }
        };
        let fetch = async || {
            let calls = stream::iter(self.query.pools(&self.client).await?).map(&used);
            let all: Vec<Option<Used>> = calls.buffered(USAGE_CALLS_AT_ONCE).try_collect().await?;
            Ok(Vec::from_iter(all.into_iter().flatten()))
        };
        self.show(USAGE_POLL, fetch, async |_| Ok(None)).await
    }

    async fn show<T: Row>(
        &self,
        period: Duration,
        mut fetch: impl AsyncFnMut() -> Result<Vec<T>, Error>,
        departed: impl AsyncFn(T) -> Result<Option<T>, Error>,
    ) -> anyhow::Result<()> {
        if self.view.watch {
            return watch::list(self.printer(), period, fetch, departed).await;
        }
        let items = fetch().await?;
        if items.is_empty() && self.format.is_table() {
            let verb = if self.query.is_filtered() { " match" } else { "" };
            let of = self.query.pool.as_ref().map(|pool| format!(" of pool {pool}")).unwrap_or_default();
            eprintln!("No {}{of}{verb} in {}.", T::PLURAL, place(self.client.namespace()));
        }
        match &items[..] {
            // As with kubectl, the JSON of one name is the thing itself and not a list.
            [item] if self.query.names.len() == 1 && !self.view.all_namespaces => {
                Ok(self.printer().one(item)?)
            }
            items => Ok(self.printer().all(items)?),
        }
    }

    fn printer(&self) -> Printer {
        let View { all_namespaces, no_headers, .. } = self.view;
        Printer::new(self.format, Layout { namespaces: all_namespaces, no_headers, ..Layout::default() })
    }
}

/// The last event's ID at each of the last polls. IDs are drawn before their events commit, so a poll starts at the oldest.
type Marks = [u64; 4];

fn advance(marks: Marks, events: &[Event]) -> Marks {
    let latest = events.last().map_or(marks[3], |event| event.id);
    if marks != Marks::default() {
        return [marks[1], marks[2], marks[3], latest];
    }
    // The first poll brings the whole history, of which only the end can still have gaps.
    let settled = events.iter().rev().nth(UNSETTLED_EVENTS).map_or(0, |event| event.id);
    [settled, settled, settled, latest]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_of_events_reads_the_history_once_and_then_goes_back_three_polls() {
        let events = |last| Vec::from_iter((1..=last).map(|id| Event { id, ..Event::default() }));
        let mut marks = Marks::default();
        let starts = [5000, 5001, 5002, 5003, 5004].map(|last| {
            marks = advance(marks, &events(last));
            marks[0]
        });
        assert_eq!(starts, [4000, 4000, 4000, 5000, 5001]);
        assert_eq!(advance(Marks::default(), &events(7)), [0, 0, 0, 7]);
    }
}
