//! Every change that this replica makes to a pod goes through here, to be counted and announced.

use std::sync::LazyLock;

use warmpod_bus::News;
use warmpod_model::{Ending, EventKind, PodKey};
use warmpod_runtime::metrics::Counters;
use warmpod_runtime::{span, telemetry};
use warmpod_store::{Applied, PodFact, Result, Store};

use crate::continuity::Witnesses;
use crate::excuses::Excuses;
use crate::lookup::Lookup;
use crate::outbox::Outbox;
use crate::signals::Signals;

const EXPIRIES_AT_ONCE: usize = 128;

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

pub struct Ledger {
    pub store: Store,
    /// Connections for grants alone, which so queue behind no other work and find their plans ready.
    pub grants: Store,
    /// For renewals and the heartbeat alone, so that no lease expires because other calls are many.
    pub renewals: Store,
    /// For lists, which may be long and slow, and so hold up only each other.
    pub lists: Store,
    pub lookup: Lookup,
    pub witnesses: Witnesses,
    pub excuses: Excuses,
    pub outbox: Outbox,
    /// By pool UID: it may have a slot to give.
    pub restocked: Signals,
    /// By pool UID: its queue has changed.
    pub demanded: Signals,
    /// By pod name: something has happened to it.
    pub changed: Signals,
}

impl Ledger {
    pub fn new(store: Store, lookup: Lookup) -> Ledger {
        LazyLock::force(&METRICS);
        Ledger {
            grants: store.beside(6),
            renewals: store.beside(3),
            lists: store.beside(2),
            store,
            lookup,
            witnesses: Witnesses::default(),
            excuses: Excuses::default(),
            outbox: Outbox::default(),
            restocked: Signals::default(),
            demanded: Signals::default(),
            changed: Signals::default(),
        }
    }

    pub async fn apply(&self, facts: &[PodFact]) -> Result<()> {
        self.announce(&self.store.apply(facts).await?);
        Ok(())
    }

    /// For a fact that is expected to change its pod.
    pub async fn apply_news(&self, fact: &PodFact) -> Result<()> {
        self.announce(&self.store.apply_news(&[fact]).await?);
        Ok(())
    }

    /// Those of shared leases, which change no pod.
    pub fn count_releases(&self, count: usize) {
        METRICS.ended.add("RELEASED", count as u64);
    }

    pub async fn expire(&self) -> Result<()> {
        loop {
            let trace = |pod: &PodKey| telemetry::traceparent(&span!("", "expire lease", pod = pod.name));
            let applied = self.store.expire(EXPIRIES_AT_ONCE, trace).await?;
            self.announce(&applied);
            if applied.len() < EXPIRIES_AT_ONCE {
                return Ok(());
            }
        }
    }

    /// Wakes this replica's calls that some news concerns. They also poll, so a missed one only delays them.
    pub fn hear(&self, news: &News) {
        match news {
            News::Change(change) => {
                self.wake(&change.pod.name, &change.pool_uid, EventKind::parse(&change.kind))
            }
            News::Demand { pool_uid } => {
                self.restocked.raise(pool_uid);
                self.demanded.raise(pool_uid);
            }
        }
    }

    fn wake(&self, pod: &str, pool_uid: &str, kind: Option<EventKind>) {
        use EventKind::{Cleared, Expired, Ready, Released};
        self.changed.raise(pod);
        if matches!(kind, Some(Ready | Cleared | Released | Expired)) {
            self.restocked.raise(pool_uid);
        }
    }

    fn announce(&self, applied: &[Applied]) {
        for Applied { pod, events, trace, .. } in applied {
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
