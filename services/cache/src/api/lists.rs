//! The paged lists. A page's token is the key of its last item.

use warmpod_api::{Error, Reason, v1};
use warmpod_model::{PodKey, clip, is_name};
use warmpod_store::Listing;

use super::{Api, Call, check, pool_not_found, render, store_error};
use warmpod_auth::Verb;

/// Cuts rows, of which one too many were asked for, down to a page and its token.
fn page<T, R>(
    mut rows: Vec<T>,
    listing: &Listing,
    key: impl Fn(&T) -> String,
    render: impl Fn(T) -> R,
) -> (Vec<R>, String) {
    let more = rows.len() >= listing.limit;
    rows.truncate(listing.limit - 1);
    let token = rows.last().filter(|_| more).map(key).unwrap_or_default();
    (rows.into_iter().map(render).collect(), token)
}

fn listing<'a>(namespace: &'a str, pool: &'a str, all: bool, page_size: u32) -> Result<Listing<'a>, Error> {
    Ok(Listing {
        namespace,
        pool: check::pool(namespace, pool)?,
        all,
        limit: check::page_size(page_size) + 1,
    })
}

impl Api {
    pub(super) async fn list_pools(
        &self,
        call: Call,
        request: v1::ListPoolsRequest,
    ) -> Result<v1::ListPoolsResponse, Error> {
        let caller = self.enter(&call, &request.namespace).await?;
        let listing = listing(&request.namespace, "", false, request.page_size)?;
        self.auth.require(&caller, Verb::List, listing.namespace, None).await?;
        let rows = self.ledger.lists.list_pools(
            listing.namespace,
            check::page_token(&request.page_token)?,
            listing.limit,
        );
        let (pools, next_page_token) =
            page(rows.await.map_err(store_error)?, &listing, |pool| pool.name.clone(), render::pool);
        Ok(v1::ListPoolsResponse { pools, next_page_token })
    }

    pub(super) async fn list_pods(
        &self,
        call: Call,
        request: v1::ListPodsRequest,
    ) -> Result<v1::ListPodsResponse, Error> {
        let caller = self.enter(&call, &request.namespace).await?;
        let listing = listing(&request.namespace, &request.pool, request.all, request.page_size)?;
        self.auth.require(&caller, Verb::List, listing.namespace, listing.pool).await?;
        self.require_pool(&listing).await?;
        let rows = self.ledger.lists.list_pods(&listing, check::page_token(&request.page_token)?);
        let (pods, next_page_token) =
            page(rows.await.map_err(store_error)?, &listing, |pod| pod.name.clone(), render::pod);
        Ok(v1::ListPodsResponse { pods, next_page_token })
    }

    /// A caller who may acquire but not list sees its own leases.
    pub(super) async fn list_leases(
        &self,
        call: Call,
        request: v1::ListLeasesRequest,
    ) -> Result<v1::ListLeasesResponse, Error> {
        let caller = self.enter(&call, &request.namespace).await?;
        let listing = listing(&request.namespace, &request.pool, request.all, request.page_size)?;
        let verb = self
            .auth
            .require_any(&caller, &[Verb::List, Verb::Create], listing.namespace, listing.pool)
            .await?;
        self.require_pool(&listing).await?;
        let holder = (verb == Verb::Create).then(|| caller.name());
        let rows = self.ledger.lists.list_leases(&listing, holder, check::page_token(&request.page_token)?);
        let (leases, next_page_token) =
            page(rows.await.map_err(store_error)?, &listing, |lease| lease.id.clone(), render::lease);
        Ok(v1::ListLeasesResponse { leases, next_page_token })
    }

    pub(super) async fn list_events(
        &self,
        call: Call,
        request: v1::ListEventsRequest,
    ) -> Result<v1::ListEventsResponse, Error> {
        let caller = self.enter(&call, &request.namespace).await?;
        let listing = listing(&request.namespace, &request.pool, true, request.page_size)?;
        let name = Some(request.pod.as_str()).filter(|name| !name.is_empty());
        let mut pod = None;
        if let Some(name) = name.filter(|name| is_name(name)) {
            let key = PodKey { namespace: listing.namespace.into(), name: name.into() };
            pod = self.ledger.lists.pod(&key).await.map_err(store_error)?;
        }
        let pool = listing.pool.or(pod.as_ref().map(|(pod, _)| pod.pool.as_str()));
        self.auth.require(&caller, Verb::List, listing.namespace, pool).await?;
        self.require_pool(&listing).await?;
        if let Some(name) = name.filter(|_| pod.is_none()) {
            let message = format!(
                "warmpod has no record of a pod {:?} in namespace {}",
                clip(name, 80),
                listing.namespace
            );
            return Err(Reason::PodNotFound.because(message));
        }
        let after = if request.page_token.is_empty() { Ok(0) } else { request.page_token.parse() };
        let rows = self.ledger.lists.list_events(&listing, name, after.map_err(|_| check::bad_page_token())?);
        let (events, next_page_token) =
            page(rows.await.map_err(store_error)?, &listing, |event| event.id.to_string(), render::event);
        Ok(v1::ListEventsResponse { events, next_page_token })
    }

    /// An empty list must not hide a misspelt pool.
    async fn require_pool(&self, listing: &Listing<'_>) -> Result<(), Error> {
        match listing.pool {
            Some(pool)
                if !self.ledger.lists.knows_pool(listing.namespace, pool).await.map_err(store_error)? =>
            {
                Err(pool_not_found(listing.namespace, pool))
            }
            _ => Ok(()),
        }
    }
}
