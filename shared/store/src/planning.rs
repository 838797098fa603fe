//! A pool's plan, made and recorded in one short transaction under the pool's lock.

use std::collections::BTreeMap;

use sqlx::PgConnection;
use sqlx::types::Json;
use warmpod_model::{
    Cause, Event, EventKind, Pod, PodKey, Pool, PoolSpec, PoolState, PoolStatus, Time, plan, status,
};

use crate::events::{self, NewEvent};
use crate::fold::apply_locked;
use crate::pool_state::{Loaded, load};
use crate::pools::lock_pool;
use crate::{Confirmation, PodFact, Result, Store, begin_trusted, pods, revisions, services, sizing};

pub struct Planned {
    /// With the plan applied, and the status that follows from it.
    pub state: PoolState,
    /// The status before this plan.
    pub previous: PoolStatus,
    /// The names of the rows that this plan added, whose pods are now to be created.
    pub requested: Vec<String>,
    /// The Services to delete.
    pub doomed: Vec<String>,
    pub unpublished_status: Option<UnpublishedStatus>,
    pub due: Option<Time>,
    pub confirmation: Confirmation,
}

/// A status that the resource does not have yet.
#[derive(Clone, Copy, Debug)]
pub struct UnpublishedStatus {
    version: i64,
    /// The version that the resource had at the plan.
    replaces: i64,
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
    let aim = if spec.auto_warm.is_some() { "the target" } else { "warm" };
    let refill = Cause::new(reason, format!("{aim} is {}, and {waiting} waiting", loaded.state.warm()));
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
            let Some(mut loaded) = load(&mut tx, uid).await? else { return tx.commit().await.map(|()| None) };
            loaded.state.target = sizing::advance(&mut tx, &loaded.state).await?;
            let plan = plan::plan(&loaded.state);
            let requested = request(&mut tx, &loaded, &plan, &new_pod, &trace).await?;
            services::doom(&mut tx, uid, &plan.collect).await?;
            let Loaded {
                mut state,
                counting,
                tally_due,
                mut status_version,
                status_published,
                confirmation,
                newly_proven,
                ..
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
            counting.write(&mut tx, &state.pool).await?;
            let changed = BTreeMap::from_iter(applied.iter().map(|step| (&step.pod.name, &step.pod)));
            for pod in &mut state.pods {
                if let Some(&changed) = changed.get(&pod.name) {
                    *pod = Pod { used_at: pod.used_at, last_lease: pod.last_lease.take(), ..changed.clone() };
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
                let query = sqlx::query!(
                    "UPDATE pools SET status = $2, status_version = $3 WHERE uid = $1",
                    uid,
                    Json(&state.pool.status) as _,
                    status_version,
                );
                query.execute(&mut *tx).await?;
            }
            tx.commit().await?;
            let unpublished_status = (status_version != status_published)
                .then_some(UnpublishedStatus { version: status_version, replaces: status_published });
            Ok(Some(Planned {
                state,
                previous,
                requested: names,
                doomed: plan.collect,
                unpublished_status,
                due: plan.due.into_iter().chain(tally_due).min(),
                confirmation,
            }))
        })
    }

    /// Records which status was last written to the resource. If another replica has written one since the plan,
    /// nobody knows which of the two Kubernetes took last, so the next plan writes it again.
    pub async fn mark_status_published(&self, uid: &str, status: UnpublishedStatus) -> Result<()> {
        let query = sqlx::query!(
            "UPDATE pools SET status_published = CASE status_published WHEN $3 THEN $2::bigint ELSE -1 END WHERE uid = $1",
            uid,
            status.version,
            status.replaces,
        );
        call!(self, |db| query.execute(db).await.map(drop))
    }
}
