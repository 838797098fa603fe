//! The ports of a service that proxies, which stop together.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::{Body, Incoming};
use hyper::service::service_fn;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use warmpod_listen::{Client, Entrance, MOST_CONNECTIONS};
use warmpod_model::between;
use warmpod_runtime::Service;

use crate::{Peer, Proxy};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Shutdown {
    /// Keep serving for this long after SIGTERM, while load balancers take the replica out
    #[arg(long, env = "WARMPOD_SHUTDOWN_DELAY", default_value = "0s", value_parser = between(Duration::ZERO, HOUR), value_name = "DURATION")]
    shutdown_delay: Duration,
    /// How long the calls in flight may take after that
    #[arg(long, env = "WARMPOD_DRAIN_TIMEOUT", default_value = "20s", value_parser = between(Duration::ZERO, HOUR), value_name = "DURATION")]
    drain_timeout: Duration,
}

/// `S` is what the service's calls share.
pub struct Listeners<S> {
    state: Arc<S>,
    shutdown: Shutdown,
    closing: CancellationToken,
    tasks: JoinSet<()>,
}

impl<S: Send + Sync + 'static> Listeners<S> {
    pub fn new(state: Arc<S>, shutdown: Shutdown) -> Listeners<S> {
        Listeners { state, shutdown, closing: CancellationToken::new(), tasks: JoinSet::new() }
    }

    /// Returns the address that it is bound to.
    pub fn start<F, B>(
        &mut self,
        address: SocketAddr,
        entrance: impl Into<Entrance>,
        handle: impl Fn(Arc<S>, Client, Peer, Request<Incoming>) -> F + Copy + Send + Sync + 'static,
    ) -> std::io::Result<SocketAddr>
    where
        F: Future<Output = Result<Response<B>, Infallible>> + Send + 'static,
        B: Body<Data = Bytes> + Send + 'static,
        B::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let (socket, entrance) = (warmpod_listen::bind(address)?, entrance.into());
        let (bound, is_tls, state) = (socket.local_addr()?, entrance.tls.is_some(), self.state.clone());
        let service_for = move |client: Client| {
            let (state, peer) = (state.clone(), Peer::new(client.address, is_tls));
            service_fn(move |request| Box::pin(handle(state.clone(), client.clone(), peer.clone(), request)))
        };
        let (closing, drain) = (self.closing.clone(), self.shutdown.drain_timeout);
        self.tasks.spawn(warmpod_listen::serve_each(
            socket,
            entrance,
            service_for,
            closing,
            drain,
            MOST_CONNECTIONS,
        ));
        Ok(bound)
    }

    /// Once the service is told to stop, it lets the calls and sockets finish, and gives back the leases.
    pub async fn serve(self, proxy: &Proxy, service: &Service) -> anyhow::Result<()> {
        service.set_ready();
        let stop = async {
            service.stopping().await;
            sleep(self.shutdown.shutdown_delay).await;
            self.closing.cancel();
            let drained_by = Instant::now() + self.shutdown.drain_timeout;
            self.tasks.join_all().await;
            // Only now, since a call in flight may still have become a socket.
            let _ = timeout_at(drained_by, proxy.sockets_closed()).await;
            proxy.close().await;
            Ok(())
        };
        service.finish(stop).await
    }
}
