//! The lease API: one implementation, behind gRPC and HTTP.

mod acquire;
mod check;
mod extract;
mod grpc;
mod http;
mod leases;
mod lists;
mod render;
mod watch;

use std::sync::Arc;

use ::http::HeaderMap;
use axum::Router;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tonic_health::server::HealthReporter;
use warmpod_api::v1::leases_server::LeasesServer;
use warmpod_api::{Error, Reason, v1};
use warmpod_model::clip;
use warmpod_runtime::telemetry::TRACEPARENT;

use crate::grant::Granter;
use crate::ledger::Ledger;
use warmpod_auth::{Auth, Caller};

const REQUEST_LIMIT: usize = 256 * 1024;
const MOST_WATCHES: usize = 10_000;

pub struct Api {
    ledger: Arc<Ledger>,
    pub granter: Granter,
    auth: Auth,
    watches: Arc<Semaphore>,
    closing: CancellationToken,
}

/// What a call's headers say.
struct Call(HeaderMap);

impl Call {
    fn traceparent(&self) -> &str {
        self.0.get(TRACEPARENT).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

impl Api {
    pub fn new(ledger: Arc<Ledger>, granter: Granter, auth: Auth, closing: CancellationToken) -> Api {
        Api { ledger, granter, auth, watches: Arc::new(Semaphore::new(MOST_WATCHES)), closing }
    }

    /// Every call starts here.
    async fn enter(&self, call: &Call, namespace: &str) -> Result<Caller, Error> {
        let caller = self
            .auth
            .identify(call.0.get(::http::header::AUTHORIZATION).map(|value| value.as_bytes()))
            .await?;
        check::namespace(namespace)?;
        Ok(caller)
    }
}

pub async fn routes(api: Arc<Api>) -> anyhow::Result<(HealthReporter, Router)> {
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<LeasesServer<grpc::Grpc>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let leases = LeasesServer::new(grpc::Grpc(api.clone())).max_decoding_message_size(REQUEST_LIMIT);
    let routes = tonic::service::Routes::from(http::routes(api))
        .add_service(leases)
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    Ok((reporter, routes.prepare().into_axum_router()))
}

pub fn store_error(error: warmpod_store::Error) -> Error {
    match error {
        warmpod_store::Error::Unavailable(_) => Reason::StoreUnavailable.because(error.to_string()),
        _ => {
            tracing::error!(%error, "a call failed");
            Reason::Internal.because("the database refused the call; the cache's log has the cause")
        }
    }
}

pub fn pool_not_found(namespace: &str, pool: &str) -> Error {
    Reason::PoolNotFound.because(format!("there is no pool {:?} in namespace {namespace}", clip(pool, 80)))
}
