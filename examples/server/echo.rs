//! Routes that show what a caller's request looks like on arrival, for trying out a gateway.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{ConnectInfo, Query, Request};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use futures::{SinkExt, StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::Frame;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;

static ECHOES: AtomicU64 = AtomicU64::new(0);

pub fn routes() -> Router {
    Router::new()
        .route("/echo", any(echo))
        .route("/echoes", get(async || ECHOES.load(Ordering::Relaxed).to_string()))
        .route("/headers", any(headers))
        .route("/socket", get(socket))
        .route("/warmpod.example.Echo/Stream", post(grpc))
}

/// Returns the body, after `?delay=MILLISECONDS`, or once the file `?until=NAME` exists.
async fn echo(
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    Query(query): Query<HashMap<String, String>>,
    body: Bytes,
) -> Result<Response, StatusCode> {
    ECHOES.fetch_add(1, Ordering::Relaxed);
    if let Some(delay) = query.get("delay") {
        tokio::time::sleep(Duration::from_millis(delay.parse().map_err(|_| StatusCode::BAD_REQUEST)?)).await;
    }
    if let Some(name) = query.get("until") {
        while !crate::file(name)?.exists() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
    let peer = SocketAddr::new(peer.ip().to_canonical(), peer.port());
    Ok(([("echo-peer", peer.to_string())], body).into_response())
}

async fn headers(request: Request) -> Json<BTreeMap<String, String>> {
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let headers = request.headers().iter().map(|(name, value)| (name.to_string(), text(value)));
    Json(headers.chain([(":target".into(), format!("{} {}", request.method(), request.uri()))]).collect())
}

/// A WebSocket that returns each message.
async fn socket(request: Request) -> Result<Response, StatusCode> {
    let key = request.headers().get("sec-websocket-key").ok_or(StatusCode::BAD_REQUEST)?;
    let accept = derive_accept_key(key.as_bytes());
    tokio::spawn(async move {
        let Ok(connection) = hyper::upgrade::on(request).await else { return };
        let mut socket = WebSocketStream::from_raw_socket(TokioIo::new(connection), Role::Server, None).await;
        while let Some(Ok(message)) = socket.next().await {
            if (message.is_text() || message.is_binary()) && socket.send(message).await.is_err() {
                break;
            }
        }
    });
    let headers = [("connection", "upgrade"), ("upgrade", "websocket"), ("sec-websocket-accept", &accept)];
    Ok((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}

/// A gRPC method of any type, which returns each message as it comes. It ends with the status in the header
/// `echo-status`, and its trailers repeat `grpc-timeout` as `echo-timeout`.
async fn grpc(headers: HeaderMap, body: Body) -> Response {
    let given = |name, default| headers.get(name).cloned().unwrap_or(HeaderValue::from_static(default));
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", given("echo-status", "0"));
    trailers.insert("echo-timeout", given("grpc-timeout", "none"));
    let messages = body.into_data_stream().map(|piece| piece.map(Frame::data));
    let frames = messages.chain(stream::iter([Ok(Frame::trailers(trailers))]));
    ([("content-type", "application/grpc")], Body::new(StreamBody::new(frames))).into_response()
}
