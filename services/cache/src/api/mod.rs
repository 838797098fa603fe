//! The lease API: one implementation, behind gRPC and HTTP.

mod access;
mod acquire;
mod agent_tokens;
mod check;
mod extract;
mod grpc;
mod http;
mod http_error;
mod http_reads;
mod labels;
mod leases;
mod lists;
mod page_tokens;
mod pools;
mod release;
mod render;
mod render_pool;
mod renew;
mod service;
mod watch;

use std::sync::{Arc, LazyLock};

use axum::Router;
use tonic_health::server::HealthReporter;
use warmpod_api::v1;
use warmpod_api::v1::leases_server::LeasesServer;

pub use self::service::Api;

pub async fn routes(api: Arc<Api>) -> anyhow::Result<(HealthReporter, Router)> {
    LazyLock::force(&acquire::DURATION);
    LazyLock::force(&acquire::REFUSALS);
    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<LeasesServer<grpc::Grpc>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(v1::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let leases = LeasesServer::new(grpc::Grpc(api.clone())).max_decoding_message_size(check::REQUEST_LIMIT);
    let routes = tonic::service::Routes::from(http::routes(api).merge(warmpod_console::routes()))
        .add_service(leases)
        .add_service(health)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);
    Ok((reporter, routes.prepare().into_axum_router()))
}
