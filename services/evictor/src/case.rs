//! One pod's case, from its suspicion to its deletion.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod as KubePod;
use kube::api::{DeleteParams, Preconditions};
use kube::{Api, Client};
use tokio::sync::Semaphore;
use tracing::Instrument;
use warmpod_bus::{Bus, Report};
use warmpod_model::verdict::{Evidence, Probed, judge, needs_probe};
use warmpod_model::{CauseKind, Fact, Finding, Observation, Pod, PodKey, PodState, Time};
use warmpod_probe::{Urgency, probe_pod_at};
use warmpod_runtime::kubernetes::call;
use warmpod_runtime::metrics::Counters;
use warmpod_runtime::span;
use warmpod_runtime::workers::Job;
use warmpod_store::Store;

/// For hearings, and as many again for removals.
const API_CALLS_AT_ONCE: usize = 16;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_BETWEEN_HEARINGS: Duration = Duration::from_secs(2);
const LONGEST_BETWEEN_DELETES: Duration = Duration::from_secs(15);
/// A case stops adding to its trace once the pod is deleted, or when it drags on, as under a long lease.
const TRACED_ROUNDS: u32 = 64;

static VERDICTS: LazyLock<Counters> = LazyLock::new(|| {
    Counters::new("verdicts", "Verdicts sent", "verdict", &["gone", "healthy", "silent", "condemned"])
});
static DELETES: LazyLock<Counters> = LazyLock::new(|| {
    Counters::new("pod_deletes", "Deletes of retired pods", "result", &["deleted", "absent", "failed"])
});

pub struct Evictor {
    store: Store,
    bus: Bus,
    client: Client,
    /// Apart, so that a delete does not queue behind the hearings of thousands of suspects.
    hearings: Semaphore,
    removals: Semaphore,
}

/// How many rounds the pod has had in its present state.
#[derive(Default)]
pub struct Memory {
    stage: Option<(PodState, u32)>,
    rounds: u32,
}

impl Job for Evictor {
    type Key = PodKey;
    type Memory = Memory;

    async fn step(&self, key: &PodKey, memory: &mut Memory, _: bool) -> Option<Duration> {
        // If Postgres is away, the sweep opens the case again.
        let (pod, now) = self.store.pod(key).await.ok()??;
        let stage = Some((pod.state, pod.suspicions));
        if memory.stage != stage {
            *memory = Memory { stage, rounds: 0 };
        }
        let traced =
            memory.rounds < TRACED_ROUNDS && pod.seen.as_ref().is_none_or(|seen| seen.deleting.is_none());
        let (outcome, longest) = match pod.state {
            PodState::Suspect => {
                let span = traced.then(|| span!(&pod.trace, "judge pod", pod = pod.name, pool = pod.pool));
                (
                    self.hear(&pod, now).instrument(span.unwrap_or_else(tracing::Span::none)).await,
                    LONGEST_BETWEEN_HEARINGS,
                )
            }
            PodState::Retired => {
                let span = traced.then(|| span!(&pod.trace, "delete pod", pod = pod.name, pool = pod.pool));
                (
                    self.remove(&pod).instrument(span.unwrap_or_else(tracing::Span::none)).await,
                    LONGEST_BETWEEN_DELETES,
                )
            }
            _ => return None,
        };
        if let Err(error) = outcome {
            tracing::warn!(pod = %key, %error, "cannot deal with a pod; will try again");
        }
        let pause = (FIRST_PAUSE * (1 << memory.rounds.min(8))).min(longest);
        memory.rounds = memory.rounds.saturating_add(1);
        Some(pause)
    }
}

impl Evictor {
    pub fn new(store: Store, bus: Bus, client: Client) -> Evictor {
        LazyLock::force(&VERDICTS);
        LazyLock::force(&DELETES);
        let limit = || Semaphore::new(API_CALLS_AT_ONCE);
        Evictor { store, bus, client, hearings: limit(), removals: limit() }
    }

    async fn hear(&self, pod: &Pod, read_at: Time) -> anyhow::Result<()> {
        let began = Instant::now();
        let spec = self.store.pool(&pod.pool_uid).await?.and_then(|pool| pool.spec);
        let live = self.get(pod, &self.hearings).await?;
        let probe = match live.as_ref().filter(|live| needs_probe(pod, live)) {
            Some(live) => match probe_pod_at(pod, live.ip, &live.uid, Urgency::Background).await {
                Ok(_) => Probed::Answered,
                Err(silence) if silence.kind == CauseKind::ProbeRefused => Probed::Refused(silence.message),
                Err(silence) => Probed::Failed(silence.message),
            },
            None => Probed::Skipped,
        };
        let grace = spec.map_or(Duration::MAX, |spec| spec.suspect_grace);
        let facts = judge(pod, &Evidence { live, probe }, grace, read_at + began.elapsed());
        if let Some(Fact::Verdict { finding, .. }) = facts.last() {
            let verdict = match finding {
                Finding::Gone => "gone",
                Finding::Healthy { .. } => "healthy",
                Finding::Silent { .. } => "silent",
                Finding::Condemned { .. } | Finding::Ended { .. } => "condemned",
            };
            VERDICTS.inc(verdict);
            tracing::info!(verdict, "judged a suspect");
        }
        self.report(pod, facts).await
    }

    /// Reports the outcome itself, so that a pod ends even if the watcher never sees it.
    async fn remove(&self, pod: &Pod) -> anyhow::Result<()> {
        let mut seen = pod.seen.clone();
        if seen.as_ref().is_none_or(|seen| seen.deleting.is_some()) {
            seen = self.get(pod, &self.removals).await?;
        }
        let fact = match seen.filter(|seen| pod.is(seen)) {
            Some(seen) if seen.deleting.is_some() => return Ok(()),
            Some(seen) => self
                .delete(pod, seen.uid)
                .await?
                .map(|seen| Fact::Observed { seen: Box::new(seen), node: None }),
            None => None,
        };
        self.report(pod, vec![fact.unwrap_or(Fact::Vanished { uid: pod.uid().unwrap_or_default().into() })])
            .await
    }

    /// Returns the pod as it now is, unless it is no more.
    async fn delete(&self, pod: &Pod, uid: String) -> anyhow::Result<Option<Observation>> {
        let params =
            DeleteParams::default().preconditions(Preconditions { uid: Some(uid), resource_version: None });
        let _permit = self.removals.acquire().await?;
        match call(self.api(pod).delete(&pod.name, &params)).await {
            Ok(reply) => {
                DELETES.inc("deleted");
                tracing::info!(reason = pod.cause().unwrap_or_default().reason, "deleted a retired pod");
                Ok(reply.left().map(|deleted| warmpod_crd::observe(&deleted)))
            }
            // A conflict is the precondition's: the name belongs to another pod now.
            Err(error) if matches!(error.code(), Some(404 | 409)) => {
                DELETES.inc("absent");
                Ok(None)
            }
            Err(error) => {
                DELETES.inc("failed");
                Err(error.into())
            }
        }
    }

    async fn get(&self, pod: &Pod, calls: &Semaphore) -> anyhow::Result<Option<Observation>> {
        let _permit = calls.acquire().await?;
        Ok(call(self.api(pod).get_opt(&pod.name)).await?.as_ref().map(warmpod_crd::observe))
    }

    async fn report(&self, pod: &Pod, facts: Vec<Fact>) -> anyhow::Result<()> {
        if !facts.is_empty() {
            self.bus.publish(Report::Pods(facts.into_iter().map(|fact| (pod.key(), fact)).collect())).await?;
        }
        Ok(())
    }

    fn api(&self, pod: &Pod) -> Api<KubePod> {
        Api::namespaced(self.client.clone(), &pod.namespace)
    }
}
