//! Applies facts to pods. A pod's change, its events and its lease's end commit together.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::PgConnection;
use warmpod_model::guard::Silence;
use warmpod_model::{Event, EventKind, Fact, Finding, Pod, PodKey, Time, transition};

use crate::events::{self, NewEvent};
use crate::{Result, Store, begin_trusted, lease_ends, planning, pods};

/// A fact, the pod that it is about, and the traceparent that its events will carry.
#[derive(Clone, Debug)]
pub struct PodFact {
    pub pod: PodKey,
    pub fact: Fact,
    pub trace: String,
}

/// What one fact changed.
#[derive(Clone, Debug)]
pub struct Applied {
    pub pod: Pod,
    pub events: Vec<Event>,
    pub at: Time,
    pub trace: String,
}

impl Store {
    pub async fn apply(&self, facts: &[PodFact]) -> Result<Vec<Applied>> {
        // Most of a full report is no news, and must cost neither a lock nor a commit.
        let keys: Vec<_> = facts.iter().map(|pod_fact| &pod_fact.pod).collect();
        let mut known = index(call!(self, |db| pods::read(db, &keys).await)?);
        for pod_fact in facts {
            if !known.contains_key(&pod_fact.pod) {
                known.extend(index(self.adopt(pod_fact).await?));
            }
        }
        let changing: BTreeSet<_> =
            fold(known, facts.iter()).iter().map(|applied| applied.pod.key()).collect();
        let news = facts.iter().filter(|pod_fact| changing.contains(&pod_fact.pod));
        let (disputed, plain): (Vec<_>, Vec<_>) = news.partition(|pod_fact| {
            matches!(pod_fact.fact, Fact::Verdict { finding: Finding::Condemned { disputed: true, .. }, .. })
        });

        let mut applied = if plain.is_empty() { Vec::new() } else { self.apply_news(&plain).await? };
        for pod_fact in disputed {
            applied.extend(self.condemn(pod_fact).await?);
        }
        Ok(applied)
    }

    /// For facts that are expected to change their pods, and need no guard.
    pub async fn apply_news(&self, facts: &[&PodFact]) -> Result<Vec<Applied>> {
        call!(self, |db| {
            let mut tx = begin_trusted(db).await?;
            let applied = apply_locked(&mut tx, facts).await?;
            tx.commit().await.map(|()| applied)
        })
    }

    /// Gives a row to a pod that one of our pools owns. Any other pod is none of our business.
    async fn adopt(&self, pod_fact: &PodFact) -> Result<Vec<(Pod, Time)>> {
        let Fact::Observed { seen, .. } = &pod_fact.fact else { return Ok(Vec::new()) };
        let Some(owner) = seen.owner.as_ref().filter(|_| !seen.deleted) else { return Ok(Vec::new()) };
        let pool = self.pool(owner).await?.filter(|pool| pool.namespace == pod_fact.pod.namespace);
        let Some((pool, spec)) = pool.as_ref().and_then(|pool| Some((pool, pool.spec.as_ref()?))) else {
            return Ok(Vec::new());
        };
        call!(self, |db| {
            let now = Time(sqlx::query_scalar("SELECT unix_ms(now())").fetch_one(&mut *db).await?);
            pods::insert(db, &[Pod::orphan(pool, spec, pod_fact.pod.name.clone(), seen, now)]).await?;
            pods::read(db, &[&pod_fact.pod]).await
        })
    }

    /// Applies a verdict that Kubernetes disputes, if the guard against mass eviction lets it through.
    async fn condemn(&self, pod_fact: &PodFact) -> Result<Vec<Applied>> {
        let Some((pod, _)) = self.pod(&pod_fact.pod).await? else { return Ok(Vec::new()) };
        let Some(spec) = self.pool(&pod.pool_uid).await?.and_then(|pool| pool.spec) else {
            return Ok(Vec::new());
        };
        call!(self, |db| {
            let mut tx = begin_trusted(db).await?;
            planning::lock_pool(&mut tx, &pod.pool_uid).await?;
            let query = sqlx::query_as(
                "SELECT count(*) FILTER (WHERE disputed), count(*), unix_ms(clock_timestamp()),
                        (SELECT unix_ms(condemned_at) FROM pools WHERE uid = $1)
                 FROM pods WHERE pool_uid = $1 AND gone_at IS NULL AND state IN ('Ready', 'Suspect')",
            );
            let (disputed, running, now, previous): (i64, i64, i64, Option<i64>) =
                query.bind(&pod.pool_uid).fetch_one(&mut *tx).await?;
            let silence = Silence { disputed: disputed as usize, running: running as usize };
            let mut applied = Vec::new();
            if silence.permits_eviction(previous.map(Time), &spec, Time(now)) {
                applied = apply_locked(&mut tx, &[pod_fact]).await?;
            }
            if let Some(retired) = applied.iter().find(|applied| !applied.pod.is_live()) {
                let query = sqlx::query("UPDATE pools SET condemned_at = from_unix_ms($2) WHERE uid = $1");
                query.bind(&pod.pool_uid).bind(retired.at.0).execute(&mut *tx).await?;
            }
            tx.commit().await.map(|()| applied)
        })
    }
}

/// Within a transaction: locks the pods, and writes what the facts make of them.
pub(crate) async fn apply_locked(db: &mut PgConnection, facts: &[&PodFact]) -> sqlx::Result<Vec<Applied>> {
    let keys: Vec<_> = facts.iter().map(|pod_fact| &pod_fact.pod).collect();
    pods::lock(db, &keys).await?;
    let applied = fold(index(pods::read(db, &keys).await?), facts.iter().copied());
    if applied.is_empty() {
        return Ok(applied);
    }
    let latest: BTreeMap<_, _> = applied.iter().map(|applied| (applied.pod.key(), &applied.pod)).collect();
    pods::update(db, Vec::from_iter(latest.into_values())).await?;
    lease_ends::end(db, applied.iter().flat_map(|step| &step.events)).await?;
    let mut new_events = Vec::new();
    for step in &applied {
        new_events
            .extend(step.events.iter().map(|event| NewEvent::new(&step.pod, event, step.at, &step.trace)));
    }
    events::insert(db, &new_events).await?;
    Ok(applied)
}

fn index(rows: Vec<(Pod, Time)>) -> BTreeMap<PodKey, (Pod, Time)> {
    rows.into_iter().map(|row| (row.0.key(), row)).collect()
}

fn fold<'a>(
    mut pods: BTreeMap<PodKey, (Pod, Time)>,
    facts: impl Iterator<Item = &'a PodFact>,
) -> Vec<Applied> {
    let mut applied = Vec::new();
    for pod_fact in facts {
        let Some((pod, now)) = pods.get_mut(&pod_fact.pod) else { continue };
        let (mut next, events) = transition(pod, &pod_fact.fact, *now);
        if next == *pod {
            continue;
        }
        if events.iter().any(|event| matches!(event.kind, EventKind::Suspected | EventKind::Retired)) {
            next.trace.clone_from(&pod_fact.trace);
        }
        pod.clone_from(&next);
        applied.push(Applied { pod: next, events, at: *now, trace: pod_fact.trace.clone() });
    }
    applied
}
