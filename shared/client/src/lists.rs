//! The calls that only read: lists, a pool's details and usage, and the server's status.
//!
//! A client in [`crate::ANY_NAMESPACE`] lists every namespace.

use std::time::Duration;

use warmpod_api::v1::*;

use crate::calls::{known, wire};
use crate::filter::{selector, sift_pools};
use crate::retry::Timing;
use crate::{Client, Error, LeaseFilter, PodFilter};

const PAGE_SIZE: u32 = 1000;

/// Follows a list to its last page.
macro_rules! all_pages {
    ($client:expr, $method:ident, $request:expr, $items:ident) => {{
        let (mut request, mut items) = ($request, Vec::new());
        (request.namespace, request.page_size) = ($client.namespace().into(), PAGE_SIZE);
        loop {
            let page = $client
                .call(Timing::PLAIN, || request.clone(), async |mut rpc, request| rpc.$method(request).await)
                .await?;
            items.extend(page.$items);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break Ok(items);
            }
        }
    }};
}

impl Client {
    pub async fn pools(&self) -> Result<Vec<Pool>, Error> {
        all_pages!(self, list_pools, ListPoolsRequest::default(), pools)
    }

    /// Cheaper for the server than [`Client::pools`].
    pub async fn pools_without_usage(&self) -> Result<Vec<Pool>, Error> {
        all_pages!(self, list_pools, ListPoolsRequest { without_usage: true, ..Default::default() }, pools)
    }

    /// The pools whose labels match, in Kubernetes' syntax. An empty selector matches all.
    pub async fn find_pools(&self, label_selector: &str) -> Result<Vec<Pool>, Error> {
        let labels = selector(label_selector)?;
        let request = ListPoolsRequest { label_selector: label_selector.into(), ..Default::default() };
        let pools: Result<_, Error> = all_pages!(self, list_pools, request, pools);
        sift_pools(&labels, pools?)
    }

    /// `all` includes the pods that are gone.
    pub async fn pods(&self, pool: Option<&str>, all: bool) -> Result<Vec<Pod>, Error> {
        self.find_pods(PodFilter { pool: pool.map(String::from), all, ..PodFilter::default() }).await
    }

    /// The pods that pass every part of the filter: pool by pool, and by name within a pool.
    pub async fn find_pods(&self, filter: PodFilter) -> Result<Vec<Pod>, Error> {
        let PodFilter { pool, label_selector, state, node, name, all } = filter.clone();
        let request = ListPodsRequest {
            pool: pool.unwrap_or_default(),
            label_selector: label_selector.unwrap_or_default(),
            state: state.unwrap_or_default(),
            node: node.unwrap_or_default(),
            name: name.unwrap_or_default(),
            all,
            ..Default::default()
        };
        let pods: Result<_, Error> = all_pages!(self, list_pods, request, pods);
        filter.sift(pods?)
    }

    /// `all` includes the leases that have ended.
    pub async fn leases(&self, pool: Option<&str>, all: bool) -> Result<Vec<Lease>, Error> {
        self.find_leases(LeaseFilter { pool: pool.map(String::from), all, ..LeaseFilter::default() }).await
    }

    /// The leases that pass every part of the filter: pool by pool, and oldest first within a pool.
    pub async fn find_leases(&self, filter: LeaseFilter) -> Result<Vec<Lease>, Error> {
        let passes = filter.test()?;
        let request = ListLeasesRequest {
            pool: filter.pool.unwrap_or_default(),
            key: filter.key.unwrap_or_default(),
            holder: filter.holder.unwrap_or_default(),
            label_selector: filter.label_selector.unwrap_or_default(),
            id_prefix: filter.id_prefix.unwrap_or_default(),
            all: filter.all,
            ..Default::default()
        };
        let leases: Result<_, Error> = all_pages!(self, list_leases, request, leases);
        Ok(leases?.into_iter().filter(passes).map(known).collect())
    }

    /// The events whose ID is above `after`, oldest first.
    pub async fn events(&self, pool: Option<&str>, after: u64) -> Result<Vec<Event>, Error> {
        let (pool, page_token) = (pool.unwrap_or_default().into(), after.to_string());
        all_pages!(self, list_events, ListEventsRequest { pool, page_token, ..Default::default() }, events)
    }

    /// One pod's events, oldest first, also after it is gone.
    pub async fn history(&self, pod: &str) -> Result<Vec<Event>, Error> {
        all_pages!(self, list_events, ListEventsRequest { pod: pod.into(), ..Default::default() }, events)
    }

    /// The latest `count` events, at most 1,000, newest first.
    pub async fn latest_events(&self, pool: Option<&str>, count: u32) -> Result<Vec<Event>, Error> {
        let message = || ListEventsRequest {
            namespace: self.namespace().into(),
            pool: pool.unwrap_or_default().into(),
            page_size: count.max(1),
            newest_first: true,
            ..Default::default()
        };
        let page = self.call(Timing::PLAIN, message, async |mut rpc, request| rpc.list_events(request).await);
        Ok(page.await?.events.into_iter().take(count as usize).collect())
    }

    /// A pool with its settings, its pods by node and its queue.
    pub async fn pool(&self, pool: &str) -> Result<PoolDetail, Error> {
        let message = || GetPoolRequest { namespace: self.namespace().into(), pool: pool.into() };
        self.call(Timing::PLAIN, message, async |mut rpc, request| rpc.get_pool(request).await).await
    }

    /// What the pool did in the last `window`, which is from a minute to seven days.
    pub async fn usage(&self, pool: &str, window: Duration) -> Result<PoolUsage, Error> {
        let message = || GetUsageRequest {
            namespace: self.namespace().into(),
            pool: pool.into(),
            window: Some(wire(window)),
        };
        self.call(Timing::PLAIN, message, async |mut rpc, request| rpc.get_usage(request).await).await
    }

    /// The server's version and health, and who it takes this client for.
    pub async fn status(&self) -> Result<ServerStatus, Error> {
        self.call(
            Timing::PLAIN,
            || GetStatusRequest {},
            async |mut rpc, request| rpc.get_status(request).await,
        )
        .await
    }
}
