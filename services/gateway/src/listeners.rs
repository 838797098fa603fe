//! The gateway's ports, which stop together.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::service::service_fn;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use warmpod_listen::Client;
use warmpod_proxy::Peer;

use crate::forward::Gateway;
use crate::respond::Outgoing;

pub struct Listeners {
    gateway: Arc<Gateway>,
    closing: CancellationToken,
    drain_timeout: Duration,
    tasks: JoinSet<()>,
}

impl Listeners {
    pub fn new(gateway: Arc<Gateway>, drain_timeout: Duration) -> Listeners {
        Listeners { gateway, closing: CancellationToken::new(), drain_timeout, tasks: JoinSet::new() }
    }

    /// Returns the address that it is bound to.
    pub fn start<F>(
        &mut self,
        address: SocketAddr,
        tls: Option<TlsAcceptor>,
        handle: impl Fn(Arc<Gateway>, Client, Peer, Request<Incoming>) -> F + Copy + Send + Sync + 'static,
    ) -> std::io::Result<SocketAddr>
    where
        F: Future<Output = Result<Response<Outgoing>, Infallible>> + Send + 'static,
    {
        let socket = warmpod_listen::bind(address)?;
        let (bound, is_tls, gateway) = (socket.local_addr()?, tls.is_some(), self.gateway.clone());
        let service_for = move |client: Client| {
            let (gateway, peer) = (gateway.clone(), Peer::new(client.address, is_tls));
            service_fn(move |request| {
                Box::pin(handle(gateway.clone(), client.clone(), peer.clone(), request))
            })
        };
        let (closing, most) = (self.closing.clone(), warmpod_listen::MOST_CONNECTIONS);
        self.tasks.spawn(warmpod_listen::serve_each(
            socket,
            tls,
            service_for,
            closing,
            self.drain_timeout,
            most,
        ));
        Ok(bound)
    }

    /// Lets the calls and sockets finish, and gives back the leases.
    pub async fn stop(self) {
        self.closing.cancel();
        let drained_by = tokio::time::Instant::now() + self.drain_timeout;
        self.tasks.join_all().await;
        let _ = tokio::time::timeout_at(drained_by, self.gateway.proxy.sockets_closed()).await;
        self.gateway.proxy.close().await;
    }
}
