//! A pool's plan, made and recorded in one short transaction under the pool's lock.

use sqlx::types::Json;
use sqlx::{PgConnection, Row};
use warmpod_model::{
    Cause, Event, EventKind, Fallback, Pod, PodKey, Pool, PoolSpec, PoolState, PoolStatus, Time, backoff,
    plan, status,
};

use crate::events::{self, NewEvent};
use crate::fold::apply_locked;
use crate::pods::holders;
use crate::pools::{pool_columns, read_pool};
use crate::services::{self, spare_services};
use crate::{Confirmation, PodFact, Result, Store, begin_trusted, millis, pods, revisions};

pub struct Planned {
    /// With the plan applied, and the status that follows from it.
    pub state: PoolState,
    /// The status before this plan.
    pub previous: PoolStatus,
    /// The names of the rows that this plan added, whose pods are now to be created.
    pub requested: Vec<String>,
    /// The Services to delete.
    pub doomed: Vec<String>,
    /// The status's version, if the resource does not have it yet.
    pub unpublished_status: Option<i64>,
    pub due: Option<Time>,
    pub confirmation: Confirmation,
}

/// A pod, its holders, and the lease on it that last ended, with when.
type Held = (Pod, Vec<String>, Option<(String, Time)>);

struct Loaded {
    state: PoolState,
    /// The traceparents of the latest waiters, newest first.
    traces: Vec<String>,
    status_version: i64,
    status_published: i64,
    confirmation: Confirmation,
    /// The current revision has proved to work, and is not yet on record as the proven one.
    newly_proven: bool,
}

/// Advisory, because locking the row itself would make every idle plan a write.
pub(crate) async fn lock_pool(db: &mut PgConnection, uid: &str) -> sqlx::Result<()> {
    sqlx::query("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))").bind(uid).execute(db).await.map(drop)
}

/// One statement, so that a grant shows both as a used pod and as a waiter less, or as neither.
async fn load(db: &mut PgConnection, uid: &str) -> sqlx::Result<Option<Loaded>> {
    let query = sqlx::query(concat!(
        "SELECT ",
        pool_columns!(),
        ", status_version, status_published, unix_ms(clock_timestamp()) AS now,
           (SELECT coalesce(json_agg(json_build_array(doc, ",
        holders!(),
        ", (SELECT json_build_array(id, unix_ms(ended_at)) FROM leases WHERE p.spec->>'sharing' IS NOT NULL
                         AND namespace = d.namespace AND pod = d.name AND shared AND ended_at IS NOT NULL
                         ORDER BY ended_at DESC LIMIT 1))), '[]')
                 FROM pods d WHERE pool_uid = $1 AND gone_at IS NULL) AS pods, ",
        spare_services!(),
        " AS spare_services,
           ARRAY(SELECT doc FROM pods WHERE pool_uid = $1 AND failed_at > now() - $2 * interval '1 millisecond'
                 ORDER BY failed_at DESC LIMIT 64) AS failures,
           (SELECT unix_ms(max(proved_at)) FROM pods WHERE pool_uid = $1 AND revision = p.spec->>'revision') AS proved_at,
           (SELECT count(*) FROM waiters WHERE pool_uid = $1 AND alive_until > now()) AS waiting,
           ARRAY(SELECT trace FROM waiters WHERE pool_uid = $1 AND alive_until > now() ORDER BY ticket DESC LIMIT 32) AS traces,
           confirmed_generation = generation AS confirmed, recounts_asked, recounts_done,
           EXISTS (SELECT FROM views WHERE scope IN ('', p.namespace) AND seen_at > now() - interval '15 seconds') AS view_is_fresh,
           newest.proven, newest.refusal, proven.spec AS fallback,
           (SELECT unix_ms(max(proved_at)) FROM pods WHERE pool_uid = $1 AND revision = proven.revision) AS fallback_proved_at,
           (SELECT doc FROM pods WHERE proven.spec IS NOT NULL AND pool_uid = $1 AND failed_at IS NOT NULL
                 AND revision = newest.revision ORDER BY failed_at DESC LIMIT 1) AS failed_trial
         FROM pools p
         LEFT JOIN revisions newest ON newest.pool_uid = $1 AND newest.revision = p.spec->>'revision'
         LEFT JOIN revisions proven ON proven.pool_uid = $1 AND proven.proven AND proven.revision <> p.spec->>'revision'
         WHERE uid = $1"
    ));
    let Some(row) = query.bind(uid).bind(millis(backoff::MEMORY)).fetch_optional(db).await? else {
        return Ok(None);
    };
    let (pods, failures): (Json<Vec<Held>>, Vec<Json<Pod>>) =
        (row.try_get("pods")?, row.try_get("failures")?);
    let time = |column: &str| row.try_get::<Option<i64>, _>(column).map(|time| time.map(Time));
    let (proved_at, recorded) = (time("proved_at")?, row.try_get::<Option<bool>, _>("proven")?);
    let asked: i64 = row.try_get("recounts_asked")?;
    let confirmation = Confirmation {
        recount: (asked > row.try_get("recounts_done")?).then_some(asked),
        proven: proved_at.is_some() || recorded == Some(true),
    };
    let fallback = match json(&row, "fallback")?.filter(|_| !confirmation.proven) {
        Some(spec) => Some(Fallback {
            spec,
            proved_at: time("fallback_proved_at")?,
            failed_trial: json(&row, "failed_trial")?,
        }),
        None => None,
    };
    let held = |(pod, holders, last): Held| {
        let (last_lease, used_at) = last.unzip();
        Pod { last_lease, ..pod }.held_by(holders, used_at)
    };
    let state = PoolState {
        pool: read_pool(&row)?,
        pods: pods.0.into_iter().map(held).collect(),
        failures: failures.into_iter().map(|pod| pod.0).collect(),
        spare_services: row.try_get::<Json<_>, _>("spare_services")?.0,
        proved_at,
        fallback,
        view_is_fresh: row.try_get("view_is_fresh")?,
        confirmed: row.try_get("confirmed")? && confirmation.recount.is_none(),
        refusal: json(&row, "refusal")?.filter(|_| !confirmation.proven),
        waiting: row.try_get::<i64, _>("waiting")? as usize,
        now: Time(row.try_get("now")?),
    };
    let (status_version, status_published) =
        (row.try_get("status_version")?, row.try_get("status_published")?);
    let (traces, newly_proven) = (row.try_get("traces")?, proved_at.is_some() && recorded == Some(false));
    Ok(Some(Loaded { state, traces, status_version, status_published, confirmation, newly_proven }))
}

fn json<T: serde::de::DeserializeOwned>(
    row: &sqlx::postgres::PgRow,
    column: &str,
) -> sqlx::Result<Option<T>> {
    Ok(row.try_get::<Option<Json<T>>, _>(column)?.map(|json| json.0))
}

/// Writes the rows of new pods. Each continues the trace of a waiting caller, if one is left.
async fn request(
    db: &mut PgConnection,
    loaded: &Loaded,
    plan: &plan::Plan,
    new_pod: impl Fn(&Pool, &PoolSpec, Time) -> Pod,
    trace: impl Fn() -> String,
) -> sqlx::Result<Vec<Pod>> {
    let PoolState { pool, now, waiting, .. } = &loaded.state;
    let specs = pool.spec.as_ref().filter(|_| plan.create > 0 || plan.trial).zip(loaded.state.serving());
    let Some((newest, spec)) = specs else { return Ok(Vec::new()) };
    let mut new = Vec::new();
    for (index, spec) in
        std::iter::repeat_n(&spec, plan.create).chain(plan.trial.then_some(newest)).enumerate()
    {
        let trace = loaded.traces.get(index).cloned().unwrap_or_else(&trace);
        let mut pod = Pod { trace, ..new_pod(pool, spec, *now) };
        if let Some((service, spare)) = pod.service.as_mut().zip(plan.reuse.get(index)) {
            service.name.clone_from(spare);
        }
        new.push(pod);
    }
    let inserted = pods::insert(db, &new).await?;
    new.retain(|pod| inserted.contains(&pod.name));
    services::give(db, &new).await?;
    let reason = if *waiting > 0 { "Demand" } else { "Refill" };
    let refill = Cause::new(reason, format!("warm is {}, and {waiting} waiting", spec.warm));
    let trial = Cause::new("Trial", format!("no pod of revision {} has been ready yet", newest.revision));
    let [refill, trial] = [refill, trial].map(|cause| Event::new(EventKind::Requested, cause));
    let event = |pod: &Pod| if pod.revision == spec.revision { &refill } else { &trial };
    events::insert(
        db,
        &Vec::from_iter(new.iter().map(|pod| NewEvent::new(pod, event(pod), *now, &pod.trace))),
    )
    .await?;
    Ok(new)
}

impl Store {
    pub async fn pool_state(&self, uid: &str) -> Result<Option<PoolState>> {
        Ok(call!(self, |db| load(db, uid).await)?.map(|loaded| loaded.state))
    }

    /// `new_pod` makes a pod's row with a name of its own, and `trace` a traceparent for a change of the plan's own.
    pub async fn plan(
        &self,
        uid: &str,
        new_pod: impl Fn(&Pool, &PoolSpec, Time) -> Pod,
        trace: impl Fn() -> String,
    ) -> Result<Option<Planned>> {
        call!(self, |db| {
            let mut tx = begin_trusted(db).await?;
            lock_pool(&mut tx, uid).await?;
            let Some(loaded) = load(&mut tx, uid).await? else { return tx.commit().await.map(|()| None) };
            let plan = plan::plan(&loaded.state);
            let requested = request(&mut tx, &loaded, &plan, &new_pod, &trace).await?;
            services::doom(&mut tx, uid, &plan.collect).await?;
            let Loaded {
                mut state, mut status_version, status_published, confirmation, newly_proven, ..
            } = loaded;
            if let Some(spec) = state.pool.spec.as_ref().filter(|_| newly_proven) {
                revisions::prove(&mut tx, uid, &spec.revision).await?;
            }

            let mut facts = Vec::new();
            for (name, fact) in plan.facts {
                facts.push(PodFact {
                    pod: PodKey { namespace: state.pool.namespace.clone(), name },
                    fact,
                    trace: trace(),
                });
            }
            let applied = if facts.is_empty() {
                Vec::new()
            } else {
                apply_locked(&mut tx, &Vec::from_iter(&facts)).await?
            };
            for step in &applied {
                if let Some(pod) = state.pods.iter_mut().find(|pod| pod.name == step.pod.name) {
                    *pod =
                        Pod { used_at: pod.used_at, last_lease: pod.last_lease.take(), ..step.pod.clone() };
                }
            }
            if let Some(fallback) = &mut state.fallback {
                let is_trial =
                    |pod: &&Pod| pod.failed_at().is_some() && pod.revision != fallback.spec.revision;
                let failed = applied.iter().map(|step| &step.pod).find(is_trial).cloned();
                fallback.failed_trial = failed.or(fallback.failed_trial.take());
            }
            let names = requested.iter().map(|pod| pod.name.clone()).collect();
            state.pods.extend(requested);

            let status = status::status(&state);
            let previous = std::mem::replace(&mut state.pool.status, status);
            if previous != state.pool.status {
                status_version += 1;
                let query = sqlx::query("UPDATE pools SET status = $2, status_version = $3 WHERE uid = $1");
                query.bind(uid).bind(Json(&state.pool.status)).bind(status_version).execute(&mut *tx).await?;
            }
            tx.commit().await?;
            let unpublished_status = (status_version != status_published).then_some(status_version);
            Ok(Some(Planned {
                state,
                previous,
                requested: names,
                doomed: plan.collect,
                unpublished_status,
                due: plan.due,
                confirmation,
            }))
        })
    }

    /// Records which status was last written to the resource. A replica that wrote an older one late
    /// moves the mark back, and so has the next plan repair it.
    pub async fn mark_status_published(&self, uid: &str, version: i64) -> Result<()> {
        let query = sqlx::query("UPDATE pools SET status_published = $2 WHERE uid = $1");
        call!(self, |db| query.bind(uid).bind(version).execute(db).await.map(drop))
    }
}
