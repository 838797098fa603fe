//! Applies facts to pods. A pod's change, its events and its lease's end commit together.

use std::collections::BTreeMap;

use sqlx::PgConnection;
use warmpod_model::guard::{Silence, recovery_period};
use warmpod_model::{Event, EventKind, Fact, Finding, Pod, PodKey, Time, transition};

use crate::events::{self, NewEvent};
use crate::{Result, Store, begin_trusted, lease_ends, millis, pods, pools};

/// A fact, the pod that it is about, and the traceparent that its events will carry.
#[derive(Clone, Debug)]
pub struct PodFact {
    pub pod: PodKey,
    pub fact: Fact,
    pub trace: String,
}

impl PodFact {
    /// It condemns a pod that Kubernetes calls Ready, so it must pass the guard against mass eviction.
    pub fn is_disputed(&self) -> bool {
        matches!(self.fact, Fact::Verdict { finding: Finding::Condemned { disputed: true, .. }, .. })
    }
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
        let keys: Vec<_> = facts.iter().map(|about| &about.pod).collect();
        let mut known = index(call!(self, |db| pods::read(db, &keys).await)?);
        for about in facts {
            if !known.contains_key(&about.pod) {
                known.extend(index(self.adopt(about).await?));
            }
        }
        let changing = BTreeMap::from_iter(
            fold(known, facts.iter()).into_iter().map(|applied| (applied.pod.key(), applied.pod.pool_uid)),
        );
        let (mut plain, mut disputed) = (Vec::new(), BTreeMap::<&str, Vec<_>>::new());
        for about in facts {
            match changing.get(&about.pod) {
                Some(pool_uid) if about.is_disputed() => disputed.entry(pool_uid).or_default().push(about),
                Some(_) => plain.push(about),
                None => {}
            }
        }

        let mut applied = if plain.is_empty() { Vec::new() } else { self.apply_news(&plain).await? };
        for (pool_uid, verdicts) in disputed {
            applied.extend(self.condemn(pool_uid, &verdicts).await?);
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
    async fn adopt(&self, about: &PodFact) -> Result<Vec<(Pod, Time)>> {
        let Fact::Observed { seen, .. } = &about.fact else { return Ok(Vec::new()) };
        let Some(owner) = seen.owner.as_ref().filter(|_| !seen.deleted) else { return Ok(Vec::new()) };
        let pool = self.pool(owner).await?.filter(|pool| pool.namespace == about.pod.namespace);
        let Some((pool, spec)) = pool.as_ref().and_then(|pool| Some((pool, pool.spec.as_ref()?))) else {
            return Ok(Vec::new());
        };
        call!(self, |db| {
            let now =
                Time(sqlx::query_scalar!(r#"SELECT unix_ms(now()) AS "now!""#).fetch_one(&mut *db).await?);
            pods::insert(db, &[Pod::orphan(pool, spec, about.pod.name.clone(), seen, now)]).await?;
            pods::read(db, &[&about.pod]).await
        })
    }

    /// Applies those of a pool's disputed verdicts that the guard against mass eviction lets through. The evictor
    /// repeats the others.
    async fn condemn(&self, pool_uid: &str, verdicts: &[&PodFact]) -> Result<Vec<Applied>> {
        let Some(spec) = self.pool(pool_uid).await?.and_then(|pool| pool.spec) else { return Ok(Vec::new()) };
        call!(self, |db| {
            let mut tx = begin_trusted(db).await?;
            pools::lock_pool(&mut tx, pool_uid).await?;
            let query = sqlx::query!(
                r#"SELECT count(*) FILTER (WHERE disputed OR (doc->>'recovered_at')::bigint >= unix_ms(now()) - $2) AS "disputed!",
                          count(*) AS "running!",
                          unix_ms(clock_timestamp()) AS "now!", (SELECT unix_ms(condemned_at) FROM pools WHERE uid = $1) AS previous
                   FROM pods WHERE pool_uid = $1 AND gone_at IS NULL AND state IN ('Ready', 'Suspect')"#,
                pool_uid,
                millis(recovery_period(&spec)),
            );
            let row = query.fetch_one(&mut *tx).await?;
            let silence = Silence { disputed: row.disputed as usize, running: row.running as usize };
            let permitted = silence.permits_eviction(row.previous.map(Time), &spec, Time(row.now));
            // Retiring disputed pods only lowers their share, so one count holds for all of them.
            let at_once = if silence.limits_evictions(&spec) { 1 } else { verdicts.len() };
            let applied =
                if permitted { apply_locked(&mut tx, &verdicts[..at_once]).await? } else { Vec::new() };
            if let Some(retired) = applied.iter().find(|applied| !applied.pod.is_live()) {
                let query = sqlx::query!(
                    "UPDATE pools SET condemned_at = from_unix_ms($2) WHERE uid = $1",
                    pool_uid,
                    retired.at.0
                );
                query.execute(&mut *tx).await?;
            }
            tx.commit().await.map(|()| applied)
        })
    }
}

/// Within a transaction: locks the pods, and writes what the facts make of them.
pub(crate) async fn apply_locked(db: &mut PgConnection, facts: &[&PodFact]) -> sqlx::Result<Vec<Applied>> {
    let keys: Vec<_> = facts.iter().map(|about| &about.pod).collect();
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
    for about in facts {
        let Some((pod, now)) = pods.get_mut(&about.pod) else { continue };
        let (mut next, events) = transition(pod, &about.fact, *now);
        if next == *pod {
            continue;
        }
        if events.iter().any(|event| matches!(event.kind, EventKind::Suspected | EventKind::Retired)) {
            next.trace.clone_from(&about.trace);
        }
        pod.clone_from(&next);
        applied.push(Applied { pod: next, events, at: *now, trace: about.trace.clone() });
    }
    applied
}
