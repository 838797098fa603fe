//! Accepts connections for HTTP/1.1 and HTTP/2 on one port, with limits on slow clients.

mod drain;
mod room;
mod socket;
pub mod tls;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::{BoxError, Router};
use futures::TryFutureExt;
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Incoming};
use hyper::service::{Service, service_fn};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use nix::sys::resource::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
pub use warmpod_runtime::bind;

pub use crate::drain::{Drained, Unread, drained};
use crate::room::{Place, Room};
pub use crate::socket::Client;
use crate::socket::Socket;

/// For an adapter.
pub const MOST_CONNECTIONS: u32 = 10_000;
/// Over HTTP/1.1, each of the lease API's 10,000 watches and 10,000 waiting callers occupies a connection. They must
/// leave some for the renewals.
const MOST_API_CONNECTIONS: u32 = 24_000;
/// Of a request that the lease API has refused, so that a client who sent too much can read why.
const MOST_API_DISCARDED: usize = 16 << 20;
const MOST_IDLE: usize = 10_000;
const MOST_STREAMS: u32 = 2048;
const STREAM_WINDOW: u32 = 256 * 1024;
const HEAD_LIMIT: usize = 64 * 1024;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// For the first request of any connection, and between those of an HTTP/1.1 one.
const IDLE_LIMIT: Duration = Duration::from_secs(120);
const DRAIN_LIMIT: Duration = Duration::from_secs(5);

/// Serves the lease API until `closing`, and then lets the calls in flight finish.
pub async fn serve(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    routes: Router,
    closing: CancellationToken,
) {
    let service = service_fn(move |request| routes.clone().oneshot(drained(request, MOST_API_DISCARDED)));
    serve_each(listener, tls, move |_| service.clone(), closing, DRAIN_LIMIT, MOST_API_CONNECTIONS).await;
}

/// The same, with a service for each client, and limits on the finishing and on the connections. An upgraded connection
/// is no longer counted or awaited.
pub async fn serve_each<S, B>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    service_for: impl Fn(Client) -> S,
    closing: CancellationToken,
    drain_limit: Duration,
    most_connections: u32,
) where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible> + Send + Sync + 'static,
    S::Future: Send + 'static,
    B: Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    // A quarter of the files that the process may open is left for its own connections.
    let files = getrlimit(Resource::RLIMIT_NOFILE).ok().and_then(|(soft, _)| u32::try_from(soft).ok());
    let mut room = Room::new(most_connections.min(files.unwrap_or(u32::MAX) / 4 * 3), MOST_IDLE);
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        let stream = match accepted.and_then(Socket::new) {
            Ok(stream) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            }
        };
        let Some(place) = closing.run_until_cancelled(room.admit()).await else { break };
        // A token of its own, since a connection takes the token's lock whenever it wakes.
        let (tls, service, closing) =
            (tls.clone(), service_for(stream.client.clone()), closing.child_token());
        tokio::spawn(async move {
            let talk = async {
                let Some(tls) = tls else { return converse(stream, service, &place, closing).await };
                if let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_LIMIT, tls.accept(stream)).await {
                    converse(stream, service, &place, closing).await;
                }
            };
            // The eviction goes first, so that no call begins after it.
            tokio::select! {
                biased;
                () = place.evicted() => {}
                () = talk => {}
            }
        });
    }
    drop(listener);
    if tokio::time::timeout(drain_limit, room.emptied()).await.is_err() {
        tracing::warn!("closing connections that did not finish in time");
    }
}

async fn converse<S, B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    service: S,
    place: &Arc<Place>,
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
        let call = place.begin_call();
        // The call lasts as long as its reply's body. Unlike `map_frame`, this wrapper keeps the body's length.
        service.call(request).map_ok(|response| {
            response.map(|body| {
                body.map_err(move |error| {
                    let _under_way = &call;
                    error
                })
            })
        })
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
