//! What the parts of one replica share. Every change that it makes to a pod goes through here, to be counted and announced.

use std::borrow::Borrow;
use std::sync::{Arc, LazyLock};

use tokio::sync::mpsc::UnboundedSender;
use warmpod_bus::News;
use warmpod_model::{Ending, EventKind, Fact, Lease, LeaseState, Pod, PodKey};
use warmpod_runtime::metrics::Counters;
use warmpod_runtime::{span, telemetry};
use warmpod_store::{Applied, PodFact, Result, Store};

use crate::arrivals::ArrivalCounter;
use crate::continuity::Witnesses;
use crate::excuses::Excuses;
use crate::lookup::Lookup;
use crate::outbox::Outbox;
use crate::signals::Signals;
use crate::usage::Calls;
use crate::watches::Watches;

/// A transaction keeps its pods locked, so it changes this many at most.
const PODS_AT_ONCE: usize = 128;

struct Metrics {
    ended: Counters,
    suspicions: Counters,
    rejections: Counters,
    evictions: Counters,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    ended: Counters::new("leases_ended", "Leases that ended", "state", &["RELEASED", "EXPIRED", "LOST"]),
    suspicions: Counters::new(
        "pod_suspicions",
        "Pods that became suspects",
        "reason",
        &["ProbeFailed", "GrantProbeFailed", "NotReady"],
    ),
    rejections: Counters::new(
        "pod_rejections",
        "Pods that a kubelet rejected",
        "reason",
        &["OutOfcpu", "OutOfmemory"],
    ),
    evictions: Counters::new(
        "pod_evictions",
        "Pods retired as sick or dead",
        "reason",
        &["NotAnswering", "NotReady", "Deleted"],
    ),
});

pub struct State {
    pub store: Store,
    /// Connections for grants alone, which so queue behind no other work and find their plans ready.
    pub grants: Store,
    /// For renewals and the heartbeat alone, so that no lease expires because other calls are many.
    pub renewals: Store,
    /// For lists, which may be long and slow, and so hold up only each other. One that Postgres does not even cancel
    /// in time is taken for an outage, as any other statement is.
    pub lists: Store,
    pub lookup: Lookup,
    pub witnesses: Witnesses,
    pub excuses: Excuses,
    pub outbox: Outbox,
    pub arrivals: ArrivalCounter,
    pub calls: Calls,
    /// By pool UID: it may have a slot to give.
    pub restocked: Signals,
    pub watches: Arc<Watches>,
    /// A pod is here once at most, as its next lease waits for its reset.
    to_reset: UnboundedSender<Released>,
}

/// A recycled pod, and the traceparent of its release.
pub type Released = (Pod, String);

impl State {
    pub fn new(store: Store, lookup: Lookup, to_reset: UnboundedSender<Released>) -> State {
        LazyLock::force(&METRICS);
        State {
            grants: store.beside(6),
            renewals: store.beside(3),
            lists: store.beside(2),
            store,
            lookup,
            witnesses: Witnesses::default(),
            excuses: Excuses::default(),
            outbox: Outbox::default(),
            arrivals: ArrivalCounter::new(),
            calls: Calls::default(),
            restocked: Signals::default(),
            watches: Arc::default(),
            to_reset,
        }
    }

    pub async fn apply(&self, facts: &[PodFact]) -> Result<()> {
        self.announce(&self.store.apply(facts).await?);
        Ok(())
    }

    /// For facts that are expected to change their pods.
    pub async fn apply_news(&self, facts: &[impl Borrow<PodFact> + Sync]) -> Result<()> {
        for chunk in facts.chunks(PODS_AT_ONCE) {
            let chunk: Vec<&PodFact> = chunk.iter().map(Borrow::borrow).collect();
            self.announce(&self.store.apply_news(&chunk).await?);
        }
        Ok(())
    }

    /// Ends leases with a change of their pods. `discard`: a shared or recycled pod is to be replaced.
    pub fn release<'a>(
        &self,
        leases: impl Iterator<Item = &'a Lease>,
        discard: bool,
    ) -> impl Future<Output = Result<()>> + Send {
        let trace = telemetry::current();
        let facts = Vec::from_iter(leases.map(|lease| {
            let fact = Fact::LeaseEnded { lease: lease.id.clone(), state: LeaseState::Released, discard };
            PodFact { pod: lease.pod_key(), fact, trace: trace.clone() }
        }));
        async move { self.apply_news(&facts).await }
    }

    /// Those of shared leases, which change no pod.
    pub fn count_releases(&self, count: usize) {
        METRICS.ended.add("RELEASED", count as u64);
    }

    pub async fn expire(&self) -> Result<()> {
        let trace = |pod: &PodKey| telemetry::traceparent(&span!("", "expire lease", pod = pod.name));
        for chunk in self.store.run_out_leases().await?.chunks(PODS_AT_ONCE) {
            self.announce(&self.store.expire(chunk, trace).await?);
        }
        Ok(())
    }

    /// Wakes this replica's calls that some news concerns. They also poll, so a missed one only delays them.
    pub fn hear(&self, news: &News) {
        match news {
            News::Change(change) => {
                self.wake(&change.pod.name, &change.pool_uid, EventKind::parse(&change.kind))
            }
            News::Demand { pool_uid } => {
                self.restocked.raise(pool_uid);
                self.watches.note_demand(pool_uid);
            }
        }
    }

    fn wake(&self, pod: &str, pool_uid: &str, kind: Option<EventKind>) {
        use EventKind::{Cleared, Expired, Ready, Recycled, Released};
        self.watches.note_pod(pod);
        if matches!(kind, Some(Ready | Recycled | Cleared | Released | Expired)) {
            self.restocked.raise(pool_uid);
        }
    }

    fn announce(&self, applied: &[Applied]) {
        for Applied { pod, events, trace, .. } in applied {
            if pod.awaits_agent_after().is_some()
                && events.iter().any(|event| event.kind == EventKind::Released)
            {
                // This fails only as the replica stops, and another takes the reset up.
                let _ = self.to_reset.send((pod.clone(), trace.clone()));
            }
            for event in events {
                let (kind, reason) = (event.kind.as_str(), event.cause.reason.as_str());
                match (event.kind, pod.end.as_ref().map(|end| end.how)) {
                    (EventKind::Released | EventKind::Expired | EventKind::Lost, _) => {
                        METRICS.ended.inc(&kind.to_uppercase())
                    }
                    (EventKind::Suspected, _) => METRICS.suspicions.inc(reason),
                    (EventKind::Retired, Some(Ending::Rejected)) => METRICS.rejections.inc(reason),
                    (EventKind::Retired, Some(Ending::Fault)) => METRICS.evictions.inc(reason),
                    _ => {}
                }
                let trace_id = telemetry::trace_id(trace);
                tracing::info!(
                    namespace = pod.namespace,
                    pod = pod.name,
                    event = kind,
                    reason,
                    trace_id,
                    "a pod changed"
                );
                self.wake(&pod.name, &pod.pool_uid, Some(event.kind));
                self.outbox.flush();
            }
        }
    }
}
