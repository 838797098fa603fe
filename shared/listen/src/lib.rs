//! Accepts connections for HTTP/1.1 and HTTP/2 on one port, with limits on slow clients.

mod connection;
mod drain;
mod room;
mod socket;
pub mod tls;
pub mod tunnel;

use std::convert::Infallible;
use std::time::Duration;

use axum::{BoxError, Router};
use futures::future::{OptionFuture, join};
use hyper::body::{Body, Bytes, Incoming};
use hyper::service::{Service, service_fn};
use hyper::{Request, Response};
use nix::sys::resource::{Resource, getrlimit};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
pub use warmpod_runtime::bind;

use crate::connection::attend;
pub use crate::drain::{Drained, Unread, drained};
use crate::room::Room;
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
const DRAIN_LIMIT: Duration = Duration::from_secs(5);

/// How clients get in at a port.
#[derive(Clone)]
pub struct Entrance {
    pub tls: Option<TlsAcceptor>,
    /// A [`tunnel`] hides its calls from any proxy before the port, so it suits only a server that checks its callers.
    pub takes_tunnels: bool,
}

impl From<Option<TlsAcceptor>> for Entrance {
    fn from(tls: Option<TlsAcceptor>) -> Entrance {
        Entrance { tls, takes_tunnels: false }
    }
}

/// Serves the lease API until `closing`, and then lets the calls in flight finish.
pub async fn serve(
    listener: TcpListener,
    entrance: impl Into<Entrance>,
    routes: Router,
    closing: CancellationToken,
) {
    let service = service_fn(move |request| routes.clone().oneshot(drained(request, MOST_API_DISCARDED)));
    serve_each(listener, entrance, move |_| service.clone(), closing, DRAIN_LIMIT, MOST_API_CONNECTIONS)
        .await;
}

/// The same, with a service for each client, and limits on the finishing and on the connections. An upgraded connection
/// is no longer counted or awaited.
pub async fn serve_each<S, B>(
    listener: TcpListener,
    entrance: impl Into<Entrance>,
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
    let entrance = entrance.into();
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
        let (Entrance { tls, takes_tunnels }, service, closing) =
            (entrance.clone(), service_for(stream.client.clone()), closing.child_token());
        tokio::spawn(async move {
            let talk = async {
                let upgrade = attend(stream, &tls, takes_tunnels, &service, &place, &closing).await;
                let Some(Ok(link)) = OptionFuture::from(upgrade).await else { return };
                let (inside, carry) = tunnel::open(link, tunnel::Role::Server);
                // Boxed, so that the connections that are no tunnels have no room to keep for it.
                Box::pin(join(attend(inside, &tls, false, &service, &place, &closing), carry)).await;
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
