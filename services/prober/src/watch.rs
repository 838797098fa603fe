//! One pod's probes. A probe that agrees with the row costs no message and no query.

use std::time::{Duration, Instant};

use parking_lot::RwLock;
use tracing::Instrument;
use warmpod_bus::{Bus, Report};
use warmpod_model::{Cause, Fact, Pod, PodKey, PodState, schedule, shard};
use warmpod_runtime::workers::Job;
use warmpod_runtime::{span, telemetry};
use warmpod_store::Store;

/// If a report has not changed the row by then, the pod is probed again.
const REPORT_PATIENCE: Duration = Duration::from_secs(1);

pub struct Prober {
    pub id: String,
    pub store: Store,
    bus: Bus,
    peers: RwLock<Vec<String>>,
}

#[derive(Default)]
pub struct Memory {
    pod: Option<Pod>,
    /// The row may have changed since it was read.
    stale: bool,
    /// When this incarnation was first probed in its present state, and when it is next due.
    timing: Option<(Instant, Instant)>,
}

impl Prober {
    pub fn new(store: Store, bus: Bus) -> Prober {
        Prober { id: uuid::Uuid::new_v4().to_string(), store, bus, peers: RwLock::default() }
    }

    pub fn owns(&self, pod: &PodKey) -> bool {
        shard::owner(&self.peers.read(), &pod.name) == Some(&self.id)
    }

    /// Returns whether they changed.
    pub fn set_peers(&self, peers: Vec<String>) -> bool {
        std::mem::replace(&mut *self.peers.write(), peers.clone()) != peers
    }

    async fn reload(&self, key: &PodKey, memory: &mut Memory) {
        // While Postgres is away, the row last read will do.
        let Ok(found) = self.store.pod(key).await else { return };
        let pod = found.map(|(pod, _)| pod);
        let subject = |pod: &Pod| (pod.state, pod.incarnation());
        if pod.as_ref().map(subject) != memory.pod.as_ref().map(subject) {
            memory.timing = None;
        }
        (memory.pod, memory.stale) = (pod, false);
    }

    async fn report(&self, pod: &Pod, fact: Fact, took: Duration) {
        // An answer continues the trace of the pod's start, and a silence begins that of its eviction.
        let parent = if pod.state == PodState::Starting { pod.trace.as_str() } else { "" };
        let span =
            span!(parent, "probe pod", pod = pod.name, pool = pod.pool, probe_ms = took.as_secs_f64() * 1e3);
        let publish = async {
            if let Fact::Silent { cause, .. } = &fact {
                tracing::info!(error = cause.message, "a pod does not answer");
                telemetry::fail(&cause.message);
            }
            if let Err(error) = self.bus.publish(Report::Pods(vec![(pod.key(), fact)])).await {
                tracing::warn!(%error, "cannot report a probe's result");
            }
        };
        publish.instrument(span).await;
    }
}

impl Job for Prober {
    type Key = PodKey;
    type Memory = Memory;

    async fn step(&self, key: &PodKey, memory: &mut Memory, woken: bool) -> Option<Duration> {
        if !self.owns(key) {
            return None;
        }
        memory.stale |= woken;
        if memory.stale {
            self.reload(key, memory).await;
        }
        let Some(pod) = &memory.pod else { return memory.stale.then_some(REPORT_PATIENCE) };
        if !schedule::needs_probes(pod) {
            return None;
        }
        let now = Instant::now();
        let (since, due) =
            *memory.timing.get_or_insert_with(|| (now, now + schedule::first_pause(pod, rand::random())));
        if now < due {
            return Some(due - now);
        }
        let result = warmpod_probe::probe_pod(pod, warmpod_probe::Urgency::Background).await;
        let result =
            result.map(|answer| answer.named).map_err(|silence| Cause::of(silence.kind, silence.message));
        let mut next = now + schedule::pause(pod, now - since);
        if let Some(fact) = schedule::news(pod, result, since.elapsed()) {
            self.report(pod, fact, now.elapsed()).await;
            memory.stale = true;
            next = Instant::now() + REPORT_PATIENCE;
        }
        memory.timing = Some((since, next));
        Some(next.saturating_duration_since(Instant::now()))
    }
}
