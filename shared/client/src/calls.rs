use std::time::{Duration, Instant};

use futures::{Stream, TryStreamExt};
use warmpod_api::v1::*;

use crate::retry::Pace;
use crate::{Acquire, Client, Error};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
/// After its wait, the server may still be probing pods and calling their hooks, for 30 s each at most.
const ACQUIRE_SLACK: Duration = Duration::from_secs(135);
const PAGE_SIZE: u32 = 1000;

/// Follows a list to its last page.
macro_rules! all_pages {
    ($client:expr, $method:ident, $request:expr, $items:ident) => {{
        let (mut request, mut items) = ($request, Vec::new());
        (request.namespace, request.page_size) = ($client.namespace().into(), PAGE_SIZE);
        loop {
            let page = $client
                .call(Pace::PLAIN, || request.clone(), async |mut rpc, request| rpc.$method(request).await)
                .await?;
            items.extend(page.$items);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break Ok(items);
            }
        }
    }};
}

/// The server refuses what is out of range, and says what the range is.
fn wire(span: Duration) -> pbjson_types::Duration {
    span.min(Duration::from_secs(u32::MAX.into())).into()
}

impl Client {
    /// Leases a pod that has just answered. The lease expires unless renewed: see [`Client::hold`].
    pub async fn acquire(&self, pool: &str, options: Acquire) -> Result<Lease, Error> {
        let named = options.key.filter(|key| !key.is_empty());
        let key = named.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let (wait, began) = (options.wait.unwrap_or(DEFAULT_WAIT), Instant::now());
        let message = || AcquireRequest {
            namespace: self.namespace().into(),
            pool: pool.into(),
            key: key.clone(),
            wait: Some(wire(wait.saturating_sub(began.elapsed()))),
            ttl: options.ttl.map(wire),
            labels: options.labels.clone(),
            annotations: options.annotations.clone(),
            payload: options.payload.clone(),
            wait_for_metadata: options.wait_for_metadata,
            priority: Priority::Normal.into(),
        };
        let pace = Pace::within(wait.saturating_add(ACQUIRE_SLACK));
        let lease = self.call(pace, message, async |mut rpc, request| rpc.acquire(request).await).await?;
        // Nobody else has a key that was made up here, so an earlier try of this call made the lease.
        Ok(Lease { created: lease.created || named.is_none(), ..known(lease) })
    }

    /// For each second without a reply, it also tries on a new connection, which may reach another replica.
    pub async fn renew(&self, id: &str, ttl: Option<Duration>) -> Result<Lease, Error> {
        self.renew_at(Pace::RENEWAL, id, ttl).await
    }

    pub(crate) async fn renew_at(&self, pace: Pace, id: &str, ttl: Option<Duration>) -> Result<Lease, Error> {
        let message =
            || RenewRequest { namespace: self.namespace().into(), id: id.into(), ttl: ttl.map(wire) };
        self.call(pace, message, async |mut rpc, request| rpc.renew(request).await).await.map(known)
    }

    pub async fn release(&self, id: &str) -> Result<Lease, Error> {
        self.end(id, false).await
    }

    /// Releases the lease, and has a shared pod replaced.
    pub async fn discard(&self, id: &str) -> Result<Lease, Error> {
        self.end(id, true).await
    }

    async fn end(&self, id: &str, discard: bool) -> Result<Lease, Error> {
        let message = || ReleaseRequest { namespace: self.namespace().into(), id: id.into(), discard };
        self.call(Pace::PLAIN, message, async |mut rpc, request| rpc.release(request).await).await.map(known)
    }

    /// Says that the lease's pod did not answer.
    pub async fn report(&self, id: &str, what_happened: &str) -> Result<Lease, Error> {
        let message = || ReportRequest {
            namespace: self.namespace().into(),
            id: id.into(),
            message: what_happened.into(),
        };
        self.call(Pace::PLAIN, message, async |mut rpc, request| rpc.report(request).await).await.map(known)
    }

    pub async fn get(&self, id: &str) -> Result<Lease, Error> {
        let message = || GetRequest { namespace: self.namespace().into(), id: id.into() };
        self.call(Pace::PLAIN, message, async |mut rpc, request| rpc.get(request).await).await.map(known)
    }

    /// The lease now and after each change, until it ends or the connection does.
    pub async fn watch(
        &self,
        id: &str,
    ) -> Result<impl Stream<Item = Result<Lease, Error>> + Unpin + use<>, Error> {
        let message = || WatchRequest { namespace: self.namespace().into(), id: id.into() };
        Ok(self
            .call(Pace::PLAIN, message, async |mut rpc, request| rpc.watch(request).await)
            .await?
            .map_ok(known)
            .map_err(Error::from))
    }

    pub async fn pools(&self) -> Result<Vec<Pool>, Error> {
        all_pages!(self, list_pools, ListPoolsRequest::default(), pools)
    }

    /// `all` includes the pods that are gone.
    pub async fn pods(&self, pool: Option<&str>, all: bool) -> Result<Vec<Pod>, Error> {
        all_pages!(
            self,
            list_pods,
            ListPodsRequest { pool: pool.unwrap_or_default().into(), all, ..Default::default() },
            pods
        )
    }

    /// `all` includes the leases that have ended.
    pub async fn leases(&self, pool: Option<&str>, all: bool) -> Result<Vec<Lease>, Error> {
        let leases: Result<_, Error> = all_pages!(
            self,
            list_leases,
            ListLeasesRequest { pool: pool.unwrap_or_default().into(), all, ..Default::default() },
            leases
        );
        Ok(leases?.into_iter().map(known).collect())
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
}

/// Drops the notices that a newer server has added, since the lease would have no JSON form with them.
/// `notice_messages` still has them by name.
fn known(mut lease: Lease) -> Lease {
    lease.notices.retain(|notice| lease::Notice::try_from(*notice).is_ok());
    lease
}
