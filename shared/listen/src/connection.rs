//! Serves one connection, in either version of HTTP.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::BoxError;
use futures::TryFutureExt;
use futures::future::{Either, ready};
use http_body_util::{BodyExt, Either as EitherBody, Empty};
use hyper::body::{Body, Bytes, Incoming};
use hyper::service::{Service, service_fn};
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either as EitherStream;
use tokio_util::sync::CancellationToken;

use crate::room::Place;
use crate::tunnel;

const MOST_STREAMS: u32 = 2048;
const STREAM_WINDOW: u32 = 256 * 1024;
const HEAD_LIMIT: usize = 64 * 1024;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// For the first request of any connection, and between those of an HTTP/1.1 one.
const IDLE_LIMIT: Duration = Duration::from_secs(120);

/// If the connection asks to become a tunnel, this returns the upgrade.
pub async fn attend<S, B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    tls: &Option<TlsAcceptor>,
    takes_tunnels: bool,
    service: &S,
    place: &Arc<Place>,
    closing: &CancellationToken,
) -> Option<OnUpgrade>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible> + Send + Sync + 'static,
    S::Future: Send + 'static,
    B: Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
{
    let stream = match tls {
        None => EitherStream::Left(stream),
        Some(tls) => {
            let secured = tokio::time::timeout(HANDSHAKE_LIMIT, tls.accept(stream)).await.ok()?.ok()?;
            EitherStream::Right(secured)
        }
    };
    let upgrade = Mutex::new(None);
    let service = service_fn(|mut request: Request<Incoming>| {
        match tunnel::accept(&request).filter(|_| takes_tunnels) {
            Some(reply) => {
                *upgrade.lock() = Some(hyper::upgrade::on(&mut request));
                Either::Left(ready(Ok(reply.map(|()| EitherBody::Left(Empty::new())))))
            }
            None => Either::Right(service.call(request).map_ok(|reply| reply.map(EitherBody::Right))),
        }
    });
    converse(stream, service, place, closing).await;
    upgrade.into_inner()
}

async fn converse<S, B>(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    service: S,
    place: &Arc<Place>,
    closing: &CancellationToken,
) where
    S: Service<Request<Incoming>, Response = Response<B>, Error = Infallible> + Send + Sync,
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
