//! The handlers of the HTTP routes that only read: the lists, a pool's details and usage, and the status.

use axum::Json;
use axum::extract::State;
use http::HeaderMap;
use serde::Deserialize;
use warmpod_api::v1;

use super::extract::{Input, Span, Target};
use super::http_error::Refusal;
use super::service::{Api, Call};

type Shared = State<std::sync::Arc<Api>>;
type Reply<T> = Result<Json<T>, Refusal>;

/// The fields of a page, and a list's own. serde cannot flatten one struct into another that refuses unknown fields.
macro_rules! page {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty),* }) => {
        #[derive(Default, Deserialize)]
        #[serde(deny_unknown_fields, default, rename_all = "camelCase")]
        pub struct $name {
            #[serde(alias = "page_size")]
            page_size: u32,
            #[serde(alias = "page_token")]
            page_token: String,
            all: bool,
            $($(#[$attribute])* $field: $kind),*
        }
    };
}

page!(Pools {
    #[serde(alias = "label_selector")]
    label_selector: String,
    #[serde(alias = "without_usage")]
    without_usage: bool
});
page!(Pods {
    #[serde(alias = "label_selector")]
    label_selector: String,
    state: String,
    node: String,
    name: String
});
page!(Leases {
    key: String,
    holder: String,
    #[serde(alias = "label_selector")]
    label_selector: String,
    #[serde(alias = "id_prefix")]
    id_prefix: String
});
page!(Events {
    #[serde(alias = "newest_first")]
    newest_first: bool
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Usage {
    window: Option<Span>,
}

pub async fn list_pools(
    State(api): Shared,
    at: Target,
    headers: HeaderMap,
    Input(page): Input<Pools>,
) -> Reply<v1::ListPoolsResponse> {
    let Pools { page_size, page_token, all: _all, label_selector, without_usage } = page;
    let request = v1::ListPoolsRequest {
        namespace: at.namespace,
        page_size,
        page_token,
        label_selector,
        without_usage,
    };
    Ok(Json(api.list_pools(Call(headers), request).await?))
}

pub async fn list_pods(
    State(api): Shared,
    at: Target,
    headers: HeaderMap,
    Input(page): Input<Pods>,
) -> Reply<v1::ListPodsResponse> {
    let (
        Pods { page_size, page_token, all, label_selector, state, node, name },
        Target { namespace, pool, .. },
    ) = (page, at);
    let request = v1::ListPodsRequest {
        namespace,
        pool,
        page_size,
        page_token,
        all,
        label_selector,
        state,
        node,
        name,
    };
    Ok(Json(api.list_pods(Call(headers), request).await?))
}

pub async fn list_leases(
    State(api): Shared,
    at: Target,
    headers: HeaderMap,
    Input(page): Input<Leases>,
) -> Reply<v1::ListLeasesResponse> {
    let (
        Leases { page_size, page_token, all, key, holder, label_selector, id_prefix },
        Target { namespace, pool, .. },
    ) = (page, at);
    let request = v1::ListLeasesRequest {
        namespace,
        pool,
        page_size,
        page_token,
        all,
        key,
        holder,
        label_selector,
        id_prefix,
    };
    Ok(Json(api.list_leases(Call(headers), request).await?))
}

pub async fn list_events(
    State(api): Shared,
    at: Target,
    headers: HeaderMap,
    Input(page): Input<Events>,
) -> Reply<v1::ListEventsResponse> {
    let (Events { page_size, page_token, all: _all, newest_first }, Target { namespace, pool, pod, .. }) =
        (page, at);
    let request = v1::ListEventsRequest { namespace, pool, pod, page_size, page_token, newest_first };
    Ok(Json(api.list_events(Call(headers), request).await?))
}

pub async fn get_pool(State(api): Shared, at: Target, headers: HeaderMap) -> Reply<v1::PoolDetail> {
    Ok(Json(
        api.get_pool(Call(headers), v1::GetPoolRequest { namespace: at.namespace, pool: at.pool }).await?,
    ))
}

pub async fn get_usage(
    State(api): Shared,
    at: Target,
    headers: HeaderMap,
    Input(usage): Input<Usage>,
) -> Reply<v1::PoolUsage> {
    let request =
        v1::GetUsageRequest { namespace: at.namespace, pool: at.pool, window: usage.window.map(Into::into) };
    Ok(Json(api.get_usage(Call(headers), request).await?))
}

pub async fn get_status(State(api): Shared, headers: HeaderMap) -> Reply<v1::ServerStatus> {
    Ok(Json(api.get_status(Call(headers)).await?))
}
