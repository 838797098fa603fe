//! The HTTP routes. Replies are the protobuf messages' JSON form.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::StreamExt;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use warmpod_api::{Reason, v1};

use super::check::invalid;
use super::extract::{self, Input, Span, Target};
use super::http_error::Refusal;
use super::http_reads::{get_pool, get_status, get_usage, list_events, list_leases, list_pods, list_pools};
use super::service::{Api, Call};

type Shared = State<Arc<Api>>;
type Reply<T> = Result<Json<T>, Refusal>;

pub fn routes(api: Arc<Api>) -> Router {
    let routes = [
        ("/pools", get(list_pools)),
        ("/pools/{pool}", get(get_pool)),
        ("/pools/{pool}/usage", get(get_usage)),
        ("/pools/{pool}/leases", post(acquire).get(list_leases)),
        ("/pools/{pool}/leases/batch", post(acquire_many)),
        ("/pools/{pool}/pods", get(list_pods)),
        ("/pools/{pool}/events", get(list_events)),
        ("/pods", get(list_pods)),
        ("/pods/{pod}/events", get(list_events)),
        ("/events", get(list_events)),
        ("/leases", get(list_leases)),
        ("/leases/renew", post(renew_many)),
        ("/leases/release", post(release_many)),
        ("/leases/{id}", get(show).delete(release)),
        ("/leases/{id}/renew", post(renew)),
        ("/leases/{id}/report", post(report)),
        ("/leases/{id}/watch", get(watch)),
    ];
    let mut router = Router::new();
    for (path, methods) in routes {
        router = router.route(&format!("/v1/namespaces/{{namespace}}{path}"), methods.clone());
        router = router.route(&format!("/v1/namespaces/{{namespace}}{path}/"), methods);
    }
    router
        .route("/v1/status", get(get_status))
        .route("/v1/openapi.yaml", get(([(CONTENT_TYPE, "application/yaml")], warmpod_api::OPENAPI)))
        .fallback(unknown_route)
        .method_not_allowed_fallback(async || {
            Refusal(Reason::MethodNotAllowed.because("this route does not take that method"))
        })
        .with_state(api)
}

async fn unknown_route(headers: HeaderMap) -> Response {
    let error = Reason::RouteNotFound
        .because("there is no such route; try POST /v1/namespaces/NAMESPACE/pools/POOL/leases");
    if headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc")) {
        return tonic::Status::from(error).into_http::<Body>();
    }
    Refusal(error).into_response()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Acquire {
    key: Option<String>,
    wait: Option<Span>,
    ttl: Option<Span>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    /// Any JSON, passed on as it was written.
    payload: Option<Box<RawValue>>,
    #[serde(alias = "payload_base64")]
    payload_base64: Option<Value>,
    #[serde(alias = "wait_for_metadata")]
    wait_for_metadata: Option<bool>,
    priority: Option<String>,
    /// These two are a batch's.
    count: Option<u32>,
    min: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RenewMany {
    ids: Vec<String>,
    ttl: Option<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReleaseMany {
    ids: Vec<String>,
    discard: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Release {
    discard: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Renew {
    ttl: Option<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Report {
    message: Option<String>,
}

async fn acquire(
    State(api): Shared,
    at: Target,
    headers: HeaderMap,
    Input(input): Input<Acquire>,
) -> Reply<v1::Lease> {
    if input.count.or(input.min).is_some() {
        return Err(invalid("count and min are for a batch: POST to /pools/POOL/leases/batch").into());
    }
    let request = v1::AcquireRequest {
        namespace: at.namespace,
        pool: at.pool,
        key: input.key.unwrap_or_default(),
        wait: input.wait.map(Into::into),
        ttl: input.ttl.map(Into::into),
        labels: input.labels.unwrap_or_default(),
        annotations: input.annotations.unwrap_or_default(),
        payload: extract::payload(input.payload, input.payload_base64)?,
        wait_for_metadata: input.wait_for_metadata.unwrap_or_default(),
        priority: extract::priority(input.priority)?,
    };
    Ok(Json(api.acquire(Call(headers), request).await?))
}

async fn acquire_many(
    State(api): Shared,
    at: Target,
    headers: HeaderMap,
    Input(input): Input<Acquire>,
) -> Reply<v1::AcquireManyResponse> {
    let request = v1::AcquireManyRequest {
        namespace: at.namespace,
        pool: at.pool,
        key: input.key.unwrap_or_default(),
        wait: input.wait.map(Into::into),
        ttl: input.ttl.map(Into::into),
        labels: input.labels.unwrap_or_default(),
        annotations: input.annotations.unwrap_or_default(),
        payload: extract::payload(input.payload, input.payload_base64)?,
        wait_for_metadata: input.wait_for_metadata.unwrap_or_default(),
        priority: extract::priority(input.priority)?,
        count: input.count.unwrap_or_default(),
        min: input.min,
    };
    Ok(Json(api.acquire_many(Call(headers), request).await?))
}

async fn renew_many(
    State(api): Shared,
    at: Target,
    headers: HeaderMap,
    Input(input): Input<RenewMany>,
) -> Reply<v1::RenewManyResponse> {
    let request =
        v1::RenewManyRequest { namespace: at.namespace, ids: input.ids, ttl: input.ttl.map(Into::into) };
    Ok(Json(api.renew_many(Call(headers), request).await?))
}

async fn release_many(
    State(api): Shared,
    at: Target,
    headers: HeaderMap,
    Input(input): Input<ReleaseMany>,
) -> Reply<v1::ReleaseManyResponse> {
    let request = v1::ReleaseManyRequest {
        namespace: at.namespace,
        ids: input.ids,
        discard: input.discard.unwrap_or_default(),
    };
    Ok(Json(api.release_many(Call(headers), request).await?))
}

async fn renew(
    State(api): Shared,
    at: Target,
    headers: HeaderMap,
    Input(input): Input<Renew>,
) -> Reply<v1::Lease> {
    let request = v1::RenewRequest { namespace: at.namespace, id: at.id, ttl: input.ttl.map(Into::into) };
    Ok(Json(api.renew(Call(headers), request).await?))
}

async fn release(
    State(api): Shared,
    at: Target,
    headers: HeaderMap,
    Input(input): Input<Release>,
) -> Reply<v1::Lease> {
    let request =
        v1::ReleaseRequest { namespace: at.namespace, id: at.id, discard: input.discard.unwrap_or_default() };
    Ok(Json(api.release(Call(headers), request).await?))
}

async fn report(
    State(api): Shared,
    at: Target,
    headers: HeaderMap,
    Input(input): Input<Report>,
) -> Reply<v1::Lease> {
    let request =
        v1::ReportRequest { namespace: at.namespace, id: at.id, message: input.message.unwrap_or_default() };
    Ok(Json(api.report(Call(headers), request).await?))
}

async fn show(State(api): Shared, at: Target, headers: HeaderMap) -> Reply<v1::Lease> {
    Ok(Json(api.get(Call(headers), v1::GetRequest { namespace: at.namespace, id: at.id }).await?))
}

/// One JSON object a line: leases, and an error if the watch ends before the lease does.
async fn watch(State(api): Shared, at: Target, headers: HeaderMap) -> Result<Response, Refusal> {
    let leases = api.watch(Call(headers), v1::WatchRequest { namespace: at.namespace, id: at.id }).await?;
    let lines = leases.map(|lease| {
        Ok::<_, Infallible>(format!("{}\n", lease.map_or_else(|error| error.json(), |lease| json!(lease))))
    });
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}
