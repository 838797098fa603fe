//! Getting a call a lease on its pool, which is opened at its first call.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};
use warmpod_runtime::metrics;

use crate::pool::{Pool, Slot, stopping};
use crate::shared::Shared;
use crate::{Call, Error, supply};

pub static WAITS: LazyLock<metrics::Histogram> = LazyLock::new(|| {
    let help = "How long the calls that found no idle lease waited for one";
    metrics::register("proxy_lease_wait_seconds", help, metrics::histogram())
});

impl Shared {
    pub async fn take(self: &Arc<Self>, call: &Call<'_>) -> Result<Slot, Error> {
        let (pool, turn) = loop {
            if self.closing.is_cancelled() {
                return Err(stopping());
            }
            // The lock keeps the pool listed until this call shows in its stock.
            if let Some(pool) = self.pools.read().get(call.namespace).and_then(|pools| pools.get(call.pool)) {
                match pool.take_or_queue()? {
                    Ok(slot) => return Ok(slot),
                    Err(turn) => break (pool.clone(), turn),
                }
            }
            self.open(call.namespace, call.pool);
        };
        let began = Instant::now();
        let outcome = timeout_at(call.deadline, turn).await;
        WAITS.observe(began.elapsed().as_secs_f64());
        match outcome {
            Ok(answer) => answer.unwrap_or_else(|_| Err(stopping())),
            Err(_) => Err(pool.stock.lock().shortage.clone().map(Error::Refused).unwrap_or_else(|| {
                Error::Deadline(format!("the deadline passed while waiting for a pod of pool {}", pool.name))
            })),
        }
    }

    fn open(self: &Arc<Self>, namespace: &str, name: &str) {
        let mut pools = self.pools.write();
        pools.entry(namespace.into()).or_default().entry(name.into()).or_insert_with(|| {
            let pool = Arc::new(Pool {
                client: self.client.in_namespace(namespace),
                name: name.into(),
                stock: Mutex::default(),
                wake: Notify::new(),
                idle_limit: self.settings.lease_idle,
            });
            self.tasks.spawn(supply::run(self.clone(), pool.clone()));
            pool
        });
    }
}
