//! /livez, /readyz and /metrics.

use std::io;
use std::net::SocketAddr;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use crate::Service;
use crate::metrics::{self, Gauges};

const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn bind(
    name: &str,
    address: SocketAddr,
    service: Service,
) -> io::Result<impl Future<Output = io::Result<()>>> {
    let listener = crate::bind(address)?;
    tracing::info!(address = %listener.local_addr()?, "serving health and metrics");
    let gauges = metrics::register("ready", "Whether /readyz answers 200", Gauges::default());
    let (gauge, measured) = (gauges.get_or_create_owned(&vec![("component", name.into())]), service.clone());
    let metrics = move || async move {
        gauge.set(measured.is_ready().into());
        ([(CONTENT_TYPE, OPENMETRICS)], metrics::render())
    };
    let ready = move || async move {
        if service.is_ready() {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    };
    let routes = Router::new()
        .route("/livez", get(async || "live\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    Ok(axum::serve(listener, routes).into_future())
}
