//! Granting. The model's `Acquire` decides each step of a call, and `call.rs` carries it out.

mod call;
mod claims;
mod commit;
mod context;
mod hooks;
mod pool_cache;
mod probe_times;
mod probes;
mod readings;
mod refusal;
mod statements;
mod waiters;

use std::sync::Arc;
use std::time::{Duration, Instant};

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio_util::sync::CancellationToken;
use warmpod_api::Error;
use warmpod_model::Lease;
use warmpod_model::acquire::Start;
use warmpod_model::request::Request;
use warmpod_store::Changed;

pub use self::call::Acquired;
use self::call::Call;
use self::context::Context;
use self::pool_cache::PoolCache;
use self::waiters::Waiters;
use crate::errors::store_error;
use crate::state::State;

pub struct Granter {
    context: Context,
    pools: Cache<(String, String), Arc<PoolCache>>,
    /// Shared leases that were lately granted here, by ID, so that their release needs no read.
    recent: Cache<String, Arc<Lease>>,
}

impl Granter {
    pub fn new(
        state: Arc<State>,
        max_staleness: Duration,
        max_waiters: usize,
        closing: CancellationToken,
    ) -> Granter {
        let pools = Cache::builder().max_capacity(10_000).eviction_policy(EvictionPolicy::lru());
        let pools = pools.time_to_idle(Duration::from_secs(600)).build();
        let recent = Cache::builder().max_capacity(4096).eviction_policy(EvictionPolicy::lru()).build();
        let waiters = Waiters::new(state.clone(), max_waiters);
        let context = Context { state, probe_times: Arc::default(), waiters, max_staleness, closing };
        Granter { context, pools, recent }
    }

    pub async fn acquire(&self, request: Request) -> Result<Acquired, Error> {
        let _under_way = self.context.state.outbox.note_acquire();
        let (began, pool) = (Instant::now(), self.pool(&request.namespace, &request.pool));
        let acquired = Call::new(&self.context, &pool, request).run().await?;
        if let Some(lease) = acquired.leases.first().filter(|_| acquired.start != Start::Repeat) {
            self.context.state.calls.note_wait(lease, began.elapsed());
        }
        for lease in &acquired.leases {
            if acquired.start == Start::Repeat {
                self.context.state.witnesses.note_active(lease);
            }
            if lease.shared {
                self.recent.insert(lease.id.clone(), Arc::new(lease.clone()));
            }
        }
        Ok(acquired)
    }

    /// A shared lease as it was granted. Whose it is and what it holds never change.
    pub fn recall(&self, namespace: &str, id: &str) -> Option<Arc<Lease>> {
        self.recent.remove(id).filter(|lease| lease.namespace == namespace)
    }

    /// Frees a shared lease's slot.
    pub async fn release(&self, lease: Arc<Lease>) -> Result<Changed, Error> {
        let (pool, state) = (self.pool(&lease.namespace, &lease.pool), &self.context.state);
        let (lease, released) = pool.releases.submit(lease).await.map_err(store_error)?;
        if let Some(slot) = lease.slot.filter(|_| released.is_ok()) {
            pool.claims.note_release(&lease.pod, slot);
            state.restocked.raise(&lease.pool_uid);
            state.watches.note_lease(&lease.id);
        }
        Ok(released)
    }

    fn pool(&self, namespace: &str, pool: &str) -> Arc<PoolCache> {
        self.pools.get_with((namespace.into(), pool.into()), || Arc::new(PoolCache::new(&self.context.state)))
    }

    pub async fn keep_waiting(&self) -> warmpod_store::Result<()> {
        self.context.waiters.keep_alive().await
    }
}
