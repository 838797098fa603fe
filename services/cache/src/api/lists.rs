//! The paged lists. A page's token is the key of the last row that it examined.

use warmpod_api::{Error, Reason, v1};
use warmpod_auth::Verb;
use warmpod_model::selector::Selector;
use warmpod_model::{PodKey, clip, is_name};
use warmpod_store::{LeaseFilter, Listing, Page, Position};

use super::service::{Api, Call};
use super::{check, render};
use crate::errors::{pool_not_found, store_error};

/// In the token of a list of every pool, it follows the pool. No name has it, and a URL takes it as it is.
const SEPARATOR: char = '_';
const HOLDER_LIMIT: usize = 2048;

fn listing<'a>(namespace: &'a str, pool: &'a str, all: bool, page_size: u32) -> Result<Listing<'a>, Error> {
    Ok(Listing { namespace, pool: check::pool(namespace, pool)?, all, size: check::page_size(page_size) })
}

fn position(listing: &Listing, token: &str) -> Result<Position, Error> {
    if token.is_empty() {
        return Ok(Position::default());
    }
    match listing.pool.map(|pool| (pool, token)).or_else(|| token.split_once(SEPARATOR)) {
        Some((pool, name)) if is_name(pool) && is_name(name) => {
            Ok(Position { pool: pool.into(), name: name.into() })
        }
        _ => Err(check::bad_page_token()),
    }
}

fn token(listing: &Listing, next: Option<Position>) -> String {
    match (next, listing.pool) {
        (None, _) => String::new(),
        (Some(Position { name, .. }), Some(_)) => name,
        (Some(Position { pool, name }), None) => format!("{pool}{SEPARATOR}{name}"),
    }
}

fn lease_filter(request: &v1::ListLeasesRequest) -> Result<LeaseFilter<'_>, Error> {
    let holder = request.holder.trim();
    if holder.len() > HOLDER_LIMIT {
        return Err(check::invalid(format!(
            "holder has {} bytes, and the limit is {HOLDER_LIMIT}",
            holder.len()
        )));
    }
    if holder.contains(char::is_control) {
        return Err(check::invalid("holder must not contain control characters"));
    }
    let labels = Selector::parse(&request.label_selector);
    Ok(LeaseFilter {
        key: check::key(&request.key)?,
        holder: Some(holder).filter(|holder| !holder.is_empty()),
        labels: labels.map_err(|problem| check::invalid(format!("labelSelector is not valid: {problem}")))?,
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
        let after = check::page_token(&request.page_token)?;
        let pools = self.state.lists.list_pools(listing.namespace, after, listing.size + 1);
        let page = Page::cut(pools.await.map_err(store_error)?, listing.size, |pool| pool.name.clone());
        let pools = page.items.into_iter().map(render::pool).collect();
        Ok(v1::ListPoolsResponse { pools, next_page_token: page.next.unwrap_or_default() })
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
        let after = position(&listing, &request.page_token)?;
        let page = self.state.lists.list_pods(&listing, &after).await.map_err(store_error)?;
        let pods = page.items.into_iter().map(render::pod).collect();
        Ok(v1::ListPodsResponse { pods, next_page_token: token(&listing, page.next) })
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
        let (mut filter, after) = (lease_filter(&request)?, position(&listing, &request.page_token)?);
        if verb == Verb::Create && *filter.holder.get_or_insert(caller.name()) != caller.name() {
            return Ok(v1::ListLeasesResponse::default());
        }
        let page = self.state.lists.list_leases(&listing, &filter, &after).await.map_err(store_error)?;
        let leases = self.show(&caller, page.items).await?;
        Ok(v1::ListLeasesResponse { leases, next_page_token: token(&listing, page.next) })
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
            pod = self.state.lists.pod(&key).await.map_err(store_error)?;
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
        let after = after.map_err(|_| check::bad_page_token())?;
        let page = self.state.lists.list_events(&listing, name, after).await.map_err(store_error)?;
        let events = page.items.into_iter().map(render::event).collect();
        let next_page_token = page.next.map(|id| id.to_string()).unwrap_or_default();
        Ok(v1::ListEventsResponse { events, next_page_token })
    }

    /// An empty list must not hide a misspelt pool.
    async fn require_pool(&self, listing: &Listing<'_>) -> Result<(), Error> {
        match listing.pool {
            Some(pool)
                if !self.state.lists.knows_pool(listing.namespace, pool).await.map_err(store_error)? =>
            {
                Err(pool_not_found(listing.namespace, pool))
            }
            _ => Ok(()),
        }
    }
}
