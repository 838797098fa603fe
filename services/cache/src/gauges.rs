//! Gauges of the whole installation. They are read from Postgres, so every replica reports the same.

use std::collections::HashSet;
use std::sync::LazyLock;

use parking_lot::Mutex;
use warmpod_model::history::Kind;
use warmpod_runtime::metrics::{Gauge, Gauges, Labels, register};
use warmpod_store::Store;

const STATES: [&str; 5] = ["starting", "ready", "leased", "suspect", "terminating"];

struct All {
    pods: Gauges,
    /// Waiters, warm and max.
    by_pool: [Gauges; 3],
    pools: Mutex<HashSet<Labels>>,
    outbox_pending: Gauge,
    outbox_lag: Gauge,
    view_age: Gauge,
    history: Gauges,
}

static GAUGES: LazyLock<All> = LazyLock::new(|| All {
    pods: register("pods", "Pods by pool and state", Gauges::default()),
    by_pool: [
        register("waiters", "Callers who wait for a pod", Gauges::default()),
        register("pool_warm", "Free pods that the pool should have", Gauges::default()),
        register("pool_max", "The most pods that the pool may have", Gauges::default()),
    ],
    pools: Mutex::default(),
    outbox_pending: register("outbox_pending", "Events that are yet to be published", Gauge::default()),
    outbox_lag: register("outbox_lag_seconds", "The age of the oldest unpublished event", Gauge::default()),
    view_age: register("view_age_seconds", "The age of the view of Kubernetes", Gauge::default()),
    history: register("history_bytes", "The size of the history in Postgres", Gauges::default()),
});

fn with_state(pool: &Labels, state: &str) -> Labels {
    pool.iter().cloned().chain([("state", state.into())]).collect()
}

pub async fn update(store: &Store) -> warmpod_store::Result<()> {
    let vitals = store.vitals().await?;
    GAUGES.outbox_pending.set(vitals.outbox_pending as f64);
    GAUGES.outbox_lag.set(vitals.outbox_lag.as_secs_f64());
    GAUGES.view_age.set(vitals.view_age.map_or(f64::INFINITY, |age| age.as_secs_f64()));
    for kind in Kind::ALL {
        let bytes = store.history_bytes(kind).await?;
        GAUGES.history.get_or_create(&vec![("kind", kind.as_str().into())]).set(bytes as f64);
    }

    let mut pools = GAUGES.pools.lock();
    let mut gone = std::mem::take(&mut *pools);
    for pool in vitals.pools {
        let labels = vec![("pool_namespace", pool.namespace), ("pool", pool.name)];
        let status = pool.status;
        for (state, count) in STATES.into_iter().zip([
            status.starting,
            status.ready,
            status.leased,
            status.suspect,
            status.terminating,
        ]) {
            GAUGES.pods.get_or_create(&with_state(&labels, state)).set(count.into());
        }
        let (warm, max) = pool.spec.map_or((0, 0), |spec| (spec.warm, spec.max));
        for (gauges, value) in GAUGES.by_pool.iter().zip([status.waiting, warm, max]) {
            gauges.get_or_create(&labels).set(value.into());
        }
        gone.remove(&labels);
        pools.insert(labels);
    }
    for labels in gone {
        for state in STATES {
            GAUGES.pods.remove(&with_state(&labels, state));
        }
        for gauges in &GAUGES.by_pool {
            gauges.remove(&labels);
        }
    }
    Ok(())
}
