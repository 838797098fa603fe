//! A small server to run in pools: HTTP and gRPC health on port 8080, and a folder of files.
//!
//! With POD_UID set, as from the downward API, each reply names its pod in `warmpod-pod-uid`.

use std::io;
use std::path::PathBuf;

use axum::body::Bytes;
use axum::extract::Path;
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use axum::routing::get;
use axum::{Router, middleware};
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let greeting = format!("hello from {}\n", std::env::var("HOSTNAME").unwrap_or_default());
    let uid = std::env::var("POD_UID").ok().and_then(|uid| HeaderValue::try_from(uid).ok());
    let sign = move |mut response: Response| {
        if let Some(uid) = &uid {
            response.headers_mut().insert("warmpod-pod-uid", uid.clone());
        }
        std::future::ready(response)
    };
    tokio::fs::create_dir_all(folder()).await?;

    let routes = Router::new()
        .route("/", get(greeting))
        .route("/healthz", get("ok\n"))
        .route("/files/{name}", get(read).put(write));
    let (_reporter, health) = tonic_health::server::health_reporter();
    let routes = tonic::service::Routes::from(routes).add_service(health).into_axum_router();
    let listener = tokio::net::TcpListener::bind("0.0.0.0:8080").await?;
    tokio::select! {
        outcome = axum::serve(listener, routes.layer(middleware::map_response(sign)).with_state(())) => outcome,
        _ = terminate.recv() => Ok(()),
    }
}

fn folder() -> PathBuf {
    std::env::temp_dir().join("files")
}

fn file(name: &str) -> Result<PathBuf, StatusCode> {
    if name.contains('/') { Err(StatusCode::BAD_REQUEST) } else { Ok(folder().join(name)) }
}

async fn read(Path(name): Path<String>) -> Result<Vec<u8>, StatusCode> {
    tokio::fs::read(file(&name)?).await.map_err(|_| StatusCode::NOT_FOUND)
}

async fn write(Path(name): Path<String>, content: Bytes) -> Result<(), StatusCode> {
    tokio::fs::write(file(&name)?, content).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
