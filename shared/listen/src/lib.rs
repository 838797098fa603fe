//! Accepts connections for HTTP/1.1 and HTTP/2 on one port, with limits on slow clients.

pub mod tls;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::{BoxError, Router};
use hyper::body::{Body, Bytes, Incoming};
use hyper::service::{Service, service_fn};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
pub use warmpod_runtime::bind;

const MOST_CONNECTIONS: u32 = 10_000;
const MOST_STREAMS: u32 = 2048;
const STREAM_WINDOW: u32 = 256 * 1024;
const HEAD_LIMIT: usize = 64 * 1024;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// For the first request of any connection, and between those of an HTTP/1.1 one.
const IDLE_LIMIT: Duration = Duration::from_secs(120);
const DRAIN_LIMIT: Duration = Duration::from_secs(5);

/// Serves until `closing`, and then lets the calls in flight finish.
pub async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    routes: Router,
    closing: CancellationToken,
) {
    let service = service_fn(move |request| routes.clone().oneshot(request));
    serve_each(listener, tls, move |_| service.clone(), closing, DRAIN_LIMIT).await;
}

/// The same, with a service for each peer, and a limit on the finishing. An upgraded connection is no longer
/// counted or awaited.
pub async fn serve_each<S, B>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    service_for: impl Fn(SocketAddr) -> S,
    closing: CancellationToken,
    drain_limit: Duration,
) where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible> + Send + Sync + 'static,
    S::Future: Send + 'static,
    B: Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS as usize));
    let accept = async || (places.clone().acquire_owned().await, listener.accept().await);
    while let Some((place, accepted)) = closing.run_until_cancelled(accept()).await {
        let (stream, peer) = match accepted.and_then(|pair| pair.0.set_nodelay(true).map(|()| pair)) {
            Ok(pair) => pair,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        // A token of its own, since a connection takes the token's lock whenever it wakes.
        let (tls, service, closing) = (tls.clone(), service_for(peer), closing.child_token());
        tokio::spawn(async move {
            match tls {
                None => converse(stream, service, closing).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_LIMIT, tls.accept(stream)).await {
                        converse(stream, service, closing).await;
                    }
                }
            }
            drop(place);
        });
    }
    drop(listener);
    if tokio::time::timeout(drain_limit, places.acquire_many(MOST_CONNECTIONS)).await.is_err() {
        tracing::warn!("closing connections that did not finish in time");
    }
}

async fn converse<S, B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    service: S,
    closing: CancellationToken,
) where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible> + Send + Sync + 'static,
    S::Future: Send + 'static,
    B: Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE_LIMIT).max_buf_size(HEAD_LIMIT);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(Duration::from_secs(30));
    builder.http2().max_concurrent_streams(MOST_STREAMS).max_header_list_size(HEAD_LIMIT as u32);
    // Calls whose bodies wait unread must not use up the window of those that they wait for.
    builder.http2().initial_stream_window_size(STREAM_WINDOW);
    builder.http2().initial_connection_window_size(MOST_STREAMS * STREAM_WINDOW);
    let used = AtomicBool::new(false);
    let service = service_fn(|request| {
        used.store(true, Ordering::Relaxed);
        service.call(request)
    });
    let never_used = async {
        tokio::time::sleep(IDLE_LIMIT).await;
        if used.load(Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
    // A connection's error is its client's affair.
    tokio::select! {
        _ = connection.as_mut() => {}
        () = never_used => {}
        () = closing.cancelled() => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
