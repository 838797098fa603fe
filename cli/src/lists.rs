//! The commands that list, and watch by listing again.

mod args;

use std::collections::HashMap;
use std::time::Duration;

use warmpod_client::v1::{Event, Pod, pod};
use warmpod_client::{Client, Error, Lease, LeaseFilter, since_epoch};

pub use self::args::ListCommand;
use self::args::Scope;
use crate::output::{self, Feed, Format};
use crate::rows::{Row, Step};

const POLL: Duration = Duration::from_millis(500);

pub async fn list(client: &Client, command: ListCommand, format: Format) -> anyhow::Result<()> {
    let lister = |watch| Lister { client, format, watch };
    match command {
        ListCommand::Pools { watch } => {
            lister(watch).run(async || client.pools().await, async |_| None).await
        }
        ListCommand::Pods { scope: Scope { pool, watch }, all } => {
            let gone =
                async |last: Pod| Some(Pod { state: pod::State::Gone.into(), lease: String::new(), ..last });
            lister(watch).run(async || client.pods(pool.as_deref(), all).await, gone).await
        }
        ListCommand::Leases { scope: Scope { pool, watch }, key, holder, selector, all } => {
            let mut filter = LeaseFilter::default();
            (filter.pool, filter.key, filter.holder) = (pool, key, holder);
            (filter.label_selector, filter.all) = (selector, all);
            let fetch = async || {
                let mut leases = client.find_leases(filter.clone()).await?;
                // A namespace's leases come pool by pool.
                leases.sort_by_key(|lease| since_epoch(lease.created_at));
                Ok(leases)
            };
            let ended = async |last: Lease| client.get(&last.id).await.ok();
            lister(watch).run(fetch, ended).await
        }
        ListCommand::Events(Scope { pool, watch }) => {
            // IDs are drawn before their events commit, so each poll goes back over the last few polls.
            let mut marks = [0; 4];
            let fetch = async || {
                let events = client.events(pool.as_deref(), marks[0]).await?;
                let latest = events.last().map_or(marks[3], |event: &Event| event.id);
                marks = [marks[1], marks[2], marks[3], latest];
                Ok(events)
            };
            lister(watch).run(fetch, async |_| None).await
        }
        ListCommand::Why { pod } => {
            let steps: Vec<Step> = client.history(&pod).await?.into_iter().map(Step).collect();
            if steps.is_empty() {
                eprintln!("Nothing has happened to {pod} within the history's retention.");
            }
            Ok(output::all(&steps, format)?)
        }
    }
}

struct Lister<'a> {
    client: &'a Client,
    format: Format,
    watch: bool,
}

impl Lister<'_> {
    /// `departed` gives the last word on an item that has left the list.
    async fn run<T: Row>(
        &self,
        mut fetch: impl AsyncFnMut() -> Result<Vec<T>, Error>,
        departed: impl AsyncFn(T) -> Option<T>,
    ) -> anyhow::Result<()> {
        let mut items = fetch().await?;
        if !self.watch {
            if items.is_empty() && self.format == Format::Table {
                eprintln!("No {} in namespace {}.", T::PLURAL, self.client.namespace());
            }
            return Ok(output::all(&items, self.format)?);
        }
        let mut feed = Feed::new(self.format);
        let mut known = HashMap::<String, T>::new();
        loop {
            let mut before =
                std::mem::replace(&mut known, items.iter().map(|item| (item.name(), item.clone())).collect());
            items.retain(|item| before.remove(&item.name()).as_ref() != Some(item));
            for last in before.into_values() {
                items.extend(departed(last.clone()).await.filter(|word| *word != last));
            }
            feed.show(items)?;
            tokio::time::sleep(POLL).await;
            items = fetch().await?;
        }
    }
}
