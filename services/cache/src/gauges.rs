//! Gauges of the whole installation. They are read from Postgres, so every replica reports the same. The replica's own
//! counts by pool are here too, so that they go when their pool does.

use std::collections::HashSet;
use std::sync::LazyLock;

use parking_lot::Mutex;
use warmpod_model::Pool;
use warmpod_model::arrival::Arrival;
use warmpod_model::history::Kind;
use warmpod_runtime::metrics::{Counter, Family, Gauge, Gauges, Labels, register};
use warmpod_store::Store;

const STATES: [&str; 6] = ["starting", "ready", "leased", "resetting", "suspect", "terminating"];
const RESULTS: [&str; 2] = ["hit", "miss"];

struct All {
    pods: Gauges,
    /// Waiters, warm, the target and max.
    by_pool: [Gauges; 4],
    asked: Family<Labels, Counter>,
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
        register("pool_warm_target", "Free pods that the pool aims at now", Gauges::default()),
        register("pool_max", "The most pods that the pool may have", Gauges::default()),
    ],
    asked: register(
        "pods_asked",
        "Pods that callers asked for, by whether they were free",
        Family::default(),
    ),
    pools: Mutex::default(),
    outbox_pending: register("outbox_pending", "Events that are yet to be published", Gauge::default()),
    outbox_lag: register("outbox_lag_seconds", "The age of the oldest unpublished event", Gauge::default()),
    view_age: register("view_age_seconds", "The age of the view of Kubernetes", Gauge::default()),
    history: register("history_bytes", "The size of the history in Postgres", Gauges::default()),
});

fn labels_of(pool: &Pool) -> Labels {
    vec![("pool_namespace", pool.namespace.clone()), ("pool", pool.name.clone())]
}

fn with(pool: &Labels, label: &'static str, value: &str) -> Labels {
    pool.iter().cloned().chain([(label, value.into())]).collect()
}

pub fn count_arrival(pool: &Pool, arrival: Arrival) {
    let labels = labels_of(pool);
    for (result, count) in RESULTS.into_iter().zip([arrival.hits, arrival.misses]) {
        GAUGES.asked.get_or_create(&with(&labels, "result", result)).inc_by(count.into());
    }
    // The pool may be gone before an update has seen it.
    GAUGES.pools.lock().insert(labels);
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

    // Grants take this lock, so it is not held meanwhile.
    let mut gone = std::mem::take(&mut *GAUGES.pools.lock());
    for pool in vitals.pools {
        let (labels, target) = (labels_of(&pool), pool.warm_target());
        let status = pool.status;
        for (state, count) in STATES.into_iter().zip([
            status.starting,
            status.ready,
            status.leased,
            status.resetting,
            status.suspect,
            status.terminating,
        ]) {
            GAUGES.pods.get_or_create(&with(&labels, "state", state)).set(count.into());
        }
        let (warm, max) = pool.spec.map_or((0, 0), |spec| (spec.warm, spec.max));
        for (gauges, value) in GAUGES.by_pool.iter().zip([status.waiting, warm, target, max]) {
            gauges.get_or_create(&labels).set(value.into());
        }
        for result in RESULTS {
            // From zero, so that `increase()` sees the first count.
            GAUGES.asked.get_or_create(&with(&labels, "result", result)).inc_by(0);
        }
        gone.remove(&labels);
        GAUGES.pools.lock().insert(labels);
    }
    for labels in gone {
        for state in STATES {
            GAUGES.pods.remove(&with(&labels, "state", state));
        }
        for result in RESULTS {
            GAUGES.asked.remove(&with(&labels, "result", result));
        }
        for gauges in &GAUGES.by_pool {
            gauges.remove(&labels);
        }
    }
    Ok(())
}
