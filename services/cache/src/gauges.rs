//! Gauges of the whole installation. They are read from Postgres, so every replica reports the same. The replica's own
//! counts by pool are here too, so that they go when their pool does.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use warmpod_model::arrival::Arrival;
use warmpod_model::history::Kind;
use warmpod_model::usage::Usage;
use warmpod_model::{Lease, Pool};
use warmpod_runtime::metrics::{Counter, Family, Gauge, Gauges, Histogram, Labels, Sums, register};
use warmpod_store::{Metered, Store};

const STATES: [&str; 6] = ["starting", "ready", "leased", "resetting", "suspect", "terminating"];
const RESULTS: [&str; 2] = ["hit", "miss"];
const METERED_STATES: [&str; 3] = ["free", "leased", "starting"];
/// Fewer than other histograms have, since each pool has its own.
const WAIT_BUCKETS: [f64; 12] = [0.002, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0];

struct All {
    pods: Gauges,
    /// Waiters, warm, the target and max.
    by_pool: [Gauges; 4],
    asked: Family<Labels, Counter>,
    waits: Family<Labels, Histogram>,
    pod_seconds: Sums,
    /// Starts, their seconds, and the free pods' CPU and memory.
    metered: [Sums; 4],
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
    waits: register(
        "pool_wait_seconds",
        "How long the acquires took that got a pod",
        Family::new_with_constructor((|| Histogram::new(WAIT_BUCKETS)) as fn() -> Histogram),
    ),
    pod_seconds: register("pool_pod_seconds", "The time that pods spent in each state", Sums::default()),
    metered: [
        register("pool_starts", "Pods that became ready", Sums::default()),
        register("pool_start_seconds", "The time that those pods took to become ready", Sums::default()),
        register("pool_free_cpu_seconds", "Free pods' CPU requests, times their seconds", Sums::default()),
        register(
            "pool_free_memory_byte_seconds",
            "Free pods' memory requests, times their seconds",
            Sums::default(),
        ),
    ],
    pools: Mutex::default(),
    outbox_pending: register("outbox_pending", "Events that are yet to be published", Gauge::default()),
    outbox_lag: register("outbox_lag_seconds", "The age of the oldest unpublished event", Gauge::default()),
    view_age: register("view_age_seconds", "The age of the view of Kubernetes", Gauge::default()),
    history: register("history_bytes", "The size of the history in Postgres", Gauges::default()),
});

fn labels_of(namespace: &str, pool: &str) -> Labels {
    vec![("pool_namespace", namespace.into()), ("pool", pool.into())]
}

fn with(pool: &Labels, label: &'static str, value: &str) -> Labels {
    pool.iter().cloned().chain([(label, value.into())]).collect()
}

pub fn count_arrival(pool: &Pool, arrival: Arrival) {
    let labels = labels_of(&pool.namespace, &pool.name);
    for (result, count) in RESULTS.into_iter().zip([arrival.hits, arrival.misses]) {
        GAUGES.asked.get_or_create(&with(&labels, "result", result)).inc_by(count.into());
    }
    // The pool may be gone before an update has seen it.
    GAUGES.pools.lock().insert(labels);
}

pub fn count_wait(lease: &Lease, wait: Duration) {
    let labels = labels_of(&lease.namespace, &lease.pool);
    GAUGES.waits.get_or_create(&labels).observe(wait.as_secs_f64());
    GAUGES.pools.lock().insert(labels);
}

/// Only the replica that moved the meter counts that time, so the replicas' counters add up.
pub fn count_pod_time(Metered { namespace, pool, usage }: &Metered) {
    let labels = labels_of(namespace, pool);
    add_pod_time(&labels, usage);
    GAUGES.pools.lock().insert(labels);
}

fn add_pod_time(labels: &Labels, usage: &Usage) {
    let by_state = [usage.free_pod_seconds, usage.leased_pod_seconds, usage.starting_pod_seconds];
    for (state, seconds) in METERED_STATES.into_iter().zip(by_state) {
        GAUGES.pod_seconds.get_or_create(&with(labels, "state", state)).inc_by(seconds);
    }
    let amounts =
        [usage.starts as f64, usage.start_seconds, usage.free_cpu_seconds, usage.free_memory_byte_seconds];
    for (sums, amount) in GAUGES.metered.iter().zip(amounts) {
        sums.get_or_create(labels).inc_by(amount);
    }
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

    let pools = store.present_pools().await?;
    // Grants take this lock, so it is not held meanwhile.
    let mut gone = std::mem::take(&mut *GAUGES.pools.lock());
    for pool in pools {
        let (labels, target) = (labels_of(&pool.namespace, &pool.name), pool.warm_target());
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
        // From zero, so that `increase()` sees the first count.
        add_pod_time(&labels, &Usage::default());
        drop(GAUGES.waits.get_or_create(&labels));
        for result in RESULTS {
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
        for state in METERED_STATES {
            GAUGES.pod_seconds.remove(&with(&labels, "state", state));
        }
        for sums in &GAUGES.metered {
            sums.remove(&labels);
        }
        GAUGES.waits.remove(&labels);
    }
    Ok(())
}
