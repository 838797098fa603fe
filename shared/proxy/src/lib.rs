//! Sends calls to a shared pool's pods, holding leases as a pool holds connections.
//!
//! A lease is one slot and carries one call at a time, so `slots` holds however many proxies there are.
//! Connections belong to their lease, never to an address, which may pass to another pod.

mod answer;
mod attempt;
mod budget;
mod call;
mod connection;
mod deadline;
mod error;
mod follow;
pub mod grpc;
pub mod headers;
mod journey;
mod leased;
mod listeners;
pub mod mac;
mod page;
mod pool;
mod reply;
mod rules;
mod send;
mod settings;
mod shared;
mod socket;
mod supply;
mod take;
mod tenancy;
mod terms;
mod tokens;
mod tunnel;
mod upload;
mod usage;
mod visit;
mod way;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use warmpod_client::Client;

pub use error::Error;
pub use headers::Peer;
pub use leased::Leased;
pub use listeners::{Listeners, Shutdown};
pub use reply::{Reply, Whole};
pub use settings::{Limits, Settings};
pub use terms::{Call, Retry, Terms};
pub use visit::{Door, Visit};
pub use way::inner_port;

use crate::deadline::Deadline;
use crate::journey::{Hold, Journey};
use crate::shared::Shared;
use crate::upload::Upload;

/// Watches share one connection to the cache with the renewals, and must leave streams for them.
const MOST_WATCHES: usize = 768;
/// Of leases in any namespace. Strangers cause these, and must not crowd out the renewals or fill the database's pool.
const MOST_SEARCHES: usize = 16;
const CLOSE_LIMIT: Duration = Duration::from_secs(4);

/// Cheap to clone: the clones share their leases.
#[derive(Clone)]
pub struct Proxy(Arc<Shared>);

impl Proxy {
    /// The client's identity needs `create` and `list` on the pools' leases, and `connect` to use an agent's tunnel.
    pub fn new(client: Client, settings: Settings) -> Proxy {
        call::register_metrics();
        Proxy(Arc::new(Shared {
            client,
            settings,
            pools: RwLock::default(),
            followed: Mutex::default(),
            watches: Semaphore::new(MOST_WATCHES),
            searches: Semaphore::new(MOST_SEARCHES),
            key_prefix: format!("proxy-{:016x}-", rand::random::<u64>()),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
            sockets: TaskTracker::new(),
        }))
    }

    /// Sends a call and reads a response of at most `limit` bytes, all by the deadline.
    pub async fn exchange(
        &self,
        call: Call<'_>,
        request: Request<Bytes>,
        limit: usize,
    ) -> Result<Whole, Error> {
        let (head, body) = request.into_parts();
        let (upload, hold) = (Upload::Whole(body), Hold::Whole(limit));
        let deadline = Deadline::new(call.deadline, None);
        let response =
            Journey { shared: &self.0, call, deadline, to: None, renews: false, head, upload, hold }
                .run()
                .await?;
        let (head, reply) = response.into_parts();
        Ok(reply.into_whole(head))
    }

    /// Gives back the pool's leases: the idle ones now, the others as their calls end.
    pub fn forget(&self, namespace: &str, pool: &str) {
        if let Some(pool) = self.0.pools.read().get(namespace).and_then(|pools| pools.get(pool)) {
            pool.spend(|_| true);
        }
    }

    /// Releases every lease, busy or not.
    pub async fn close(&self) {
        self.0.closing.cancel();
        self.0.tasks.close();
        if tokio::time::timeout(CLOSE_LIMIT, self.0.tasks.wait()).await.is_err() {
            tracing::warn!("leaving to expire the leases that could not be released in time");
        }
    }
}
