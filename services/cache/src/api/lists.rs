//! The paged lists.

use std::time::SystemTime;

use warmpod_api::{ANY_NAMESPACE, Error, Reason, v1};
use warmpod_auth::{Caller, Verb};
use warmpod_model::{PodKey, PodStatus, Time, clip, is_name};
use warmpod_store::{EventsFrom, LeaseFilter, Listing, PodFilter};

use super::page_tokens::{self, Of};
use super::service::{Api, Call};
use super::{check, render, render_pool};
use crate::errors::{pool_not_found, store_error};

fn listing<'a>(namespace: &'a str, pool: &'a str, all: bool, page_size: u32) -> Result<Listing<'a>, Error> {
    let scope = Some(namespace).filter(|namespace| *namespace != ANY_NAMESPACE);
    scope.map_or(Ok(()), check::namespace)?;
    Ok(Listing {
        namespace: scope,
        pool: check::pool(namespace, pool)?,
        all,
        size: check::page_size(page_size),
    })
}

impl Api {
    pub(super) async fn list_pools(
        &self,
        call: Call,
        request: v1::ListPoolsRequest,
    ) -> Result<v1::ListPoolsResponse, Error> {
        let caller = self.identify(&call).await?;
        let listing = listing(&request.namespace, "", false, request.page_size)?;
        self.admit(&caller, &listing, &[Verb::List]).await?;
        let labels = check::selector(&request.label_selector)?;
        let after = page_tokens::read(&listing, Of::Pools, &request.page_token)?;
        let page = self.state.lists.list_pools(&listing, &labels, &after).await.map_err(store_error)?;
        let pools = match request.without_usage {
            true => page.items.into_iter().map(|pool| render_pool::pool(pool, None)).collect(),
            false => self.with_usage(page.items).await?,
        };
        Ok(v1::ListPoolsResponse {
            pools,
            next_page_token: page_tokens::write(&listing, Of::Pools, page.next),
        })
    }

    pub(super) async fn list_pods(
        &self,
        call: Call,
        request: v1::ListPodsRequest,
    ) -> Result<v1::ListPodsResponse, Error> {
        let caller = self.identify(&call).await?;
        let mut listing = listing(&request.namespace, &request.pool, request.all, request.page_size)?;
        let name = check::text("name", &request.name)?;
        match (listing.namespace, name) {
            (Some(namespace), Some(name)) => {
                self.admit_by_pod(&caller, &listing, namespace, name).await.map(drop)?
            }
            _ => self.admit(&caller, &listing, &[Verb::List]).await.map(drop)?,
        }
        let filter = PodFilter {
            name,
            node: check::text("node", &request.node)?,
            status: check::pod_status(&request.state)?,
            labels: check::selector(&request.label_selector)?,
        };
        listing.all |= filter.status == Some(PodStatus::Gone);
        let after = page_tokens::read(&listing, Of::PartsOfPools, &request.page_token)?;
        let page = self.state.lists.list_pods(&listing, &filter, &after).await.map_err(store_error)?;
        let now = Time::from(SystemTime::now());
        let pods = page.items.into_iter().map(|pod| render::pod(pod, now)).collect();
        Ok(v1::ListPodsResponse {
            pods,
            next_page_token: page_tokens::write(&listing, Of::PartsOfPools, page.next),
        })
    }

    /// In one namespace, a caller who may acquire but not list sees its own leases.
    pub(super) async fn list_leases(
        &self,
        call: Call,
        request: v1::ListLeasesRequest,
    ) -> Result<v1::ListLeasesResponse, Error> {
        let caller = self.identify(&call).await?;
        let listing = listing(&request.namespace, &request.pool, request.all, request.page_size)?;
        let verb = self.admit(&caller, &listing, &[Verb::List, Verb::Create]).await?;
        let id_prefix = request.id_prefix.to_ascii_lowercase();
        let mut filter = LeaseFilter {
            key: check::key(&request.key)?,
            holder: check::text("holder", &request.holder)?,
            id_prefix: check::text("idPrefix", &id_prefix)?,
            labels: check::selector(&request.label_selector)?,
        };
        let after = page_tokens::read(&listing, Of::PartsOfPools, &request.page_token)?;
        if verb == Verb::Create && *filter.holder.get_or_insert(caller.name()) != caller.name() {
            return Ok(v1::ListLeasesResponse::default());
        }
        let page = self.state.lists.list_leases(&listing, &filter, &after).await.map_err(store_error)?;
        let leases = self.show(&caller, page.items).await?;
        Ok(v1::ListLeasesResponse {
            leases,
            next_page_token: page_tokens::write(&listing, Of::PartsOfPools, page.next),
        })
    }

    pub(super) async fn list_events(
        &self,
        call: Call,
        request: v1::ListEventsRequest,
    ) -> Result<v1::ListEventsResponse, Error> {
        let caller = self.identify(&call).await?;
        let listing = listing(&request.namespace, &request.pool, true, request.page_size)?;
        let pod = Some(request.pod.as_str()).filter(|name| !name.is_empty());
        match pod {
            Some(pod) => self.admit_to_pod(&caller, &listing, pod).await?,
            None => self.admit(&caller, &listing, &[Verb::List]).await.map(drop)?,
        }
        let id = Some(&request.page_token).filter(|token| !token.is_empty()).map(|token| token.parse());
        let id = id.transpose().map_err(|_| check::bad_page_token())?;
        let from = match request.newest_first {
            true => EventsFrom::Before(id.unwrap_or(i64::MAX)),
            false => EventsFrom::After(id.unwrap_or(0)),
        };
        let page = self.state.lists.list_events(&listing, pod, from).await.map_err(store_error)?;
        let events = page.items.into_iter().map(render::event).collect();
        let next_page_token = page.next.map(|id| id.to_string()).unwrap_or_default();
        Ok(v1::ListEventsResponse { events, next_page_token })
    }

    /// Returns the first of `verbs` that the caller has, if the listing's pool exists: an empty list must not hide a
    /// misspelt one.
    ///
    /// A page of all namespaces may examine anybody's rows, and its token names one. So it takes `list` on every pool.
    async fn admit(&self, caller: &Caller, listing: &Listing<'_>, verbs: &[Verb]) -> Result<Verb, Error> {
        let verb = match listing.namespace {
            Some(namespace) => self.auth.require_any(caller, verbs, namespace, listing.pool).await?,
            None => self.auth.require_any(caller, &[Verb::List], "", None).await?,
        };
        match self.state.lists.knows_pool(listing).await.map_err(store_error)? {
            true => Ok(verb),
            false => Err(pool_not_found(
                listing.namespace.unwrap_or(ANY_NAMESPACE),
                listing.pool.unwrap_or_default(),
            )),
        }
    }

    /// The pod must be on record.
    async fn admit_to_pod(&self, caller: &Caller, listing: &Listing<'_>, name: &str) -> Result<(), Error> {
        let namespace = listing
            .namespace
            .ok_or_else(|| check::invalid("a pod's events need its namespace, and not \"-\""))?;
        let missing =
            || format!("warmpod has no record of a pod {:?} in namespace {namespace}", clip(name, 80));
        let is_known = self.admit_by_pod(caller, listing, namespace, name).await?;
        is_known.then_some(()).ok_or_else(|| Reason::PodNotFound.because(missing()))
    }

    /// A right on the pod's pool is enough. Returns whether the pod is on record.
    async fn admit_by_pod(
        &self,
        caller: &Caller,
        listing: &Listing<'_>,
        namespace: &str,
        name: &str,
    ) -> Result<bool, Error> {
        let mut pod = None;
        if is_name(name) {
            let key = PodKey { namespace: namespace.into(), name: name.into() };
            pod = self.state.lists.pod(&key).await.map_err(store_error)?;
        }
        match listing.pool {
            Some(_) => self.admit(caller, listing, &[Verb::List]).await.map(drop)?,
            None => {
                let pool = pod.as_ref().map(|(pod, _)| pod.pool.as_str());
                self.auth.require(caller, Verb::List, namespace, pool).await?
            }
        }
        Ok(pod.is_some())
    }
}
