//! A small server to run in pools: HTTP and gRPC health on port 8080, a folder of files, echoes, and an
//! `onLease` hook at /lease, which takes only what warmpod has signed.
//!
//! With POD_UID set, as from the downward API, each reply names its pod in `warmpod-pod-uid`.

mod echo;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware;
use axum::response::Response;
use axum::routing::get;
use axum::serve::ListenerExt;
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::signal::unix::{SignalKind, signal};

const BODY_LIMIT: usize = 64 << 20;
/// The first serves both families. The second is for a kernel without IPv6.
const ADDRESSES: [SocketAddr; 2] = [
    SocketAddr::new(IpAddr::V6(Ipv6Addr::UNSPECIFIED), 8080),
    SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 8080),
];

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

    let routes = echo::routes()
        .route("/", get(greeting))
        .route("/healthz", get("ok\n"))
        .route("/files/{name}", get(read).put(write).delete(remove))
        .route("/lease", get(async || read(Path("lease".into())).await).post(take_lease))
        .layer(DefaultBodyLimit::max(BODY_LIMIT));
    let (_reporter, health) = tonic_health::server::health_reporter();
    let routes = tonic::service::Routes::from(routes).add_service(health).into_axum_router();
    let listener = tokio::net::TcpListener::bind(&ADDRESSES[..]).await?;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let routes = routes.layer(middleware::map_response(sign));
    tokio::select! {
        outcome = axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()) => outcome,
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

async fn remove(Path(name): Path<String>) -> Result<(), StatusCode> {
    tokio::fs::remove_file(file(&name)?).await.map_err(|_| StatusCode::NOT_FOUND)
}

/// Keeps the lease's ID and its payload, a line apart. It fails while there is a file named `refuse`, whose
/// content is then the reply's.
async fn take_lease(headers: HeaderMap, payload: Bytes) -> axum::response::Result<()> {
    let header = |name| headers.get(name).map_or(&[][..], HeaderValue::as_bytes);
    let signed = [header("warmpod-lease-id"), b"\n", &payload].concat();
    verify(&signed, header("warmpod-signature")).ok_or(StatusCode::FORBIDDEN)?;
    if let Ok(why) = tokio::fs::read(file("refuse")?).await {
        return Err((StatusCode::INTERNAL_SERVER_ERROR, why).into());
    }
    Ok(write(Path("lease".into()), signed.into()).await?)
}

fn verify(signed: &[u8], signature: &[u8]) -> Option<()> {
    let key = BASE64_STANDARD.decode(std::env::var("WARMPOD_HOOK_PUBLIC_KEY").ok()?).ok()?;
    UnparsedPublicKey::new(&ED25519, key).verify(signed, &BASE64_STANDARD.decode(signature).ok()?).ok()
}
