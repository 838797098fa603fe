//! Reads what a pool's plan and its explanations depend on. Of a large pool, it reads only the pods that
//! [its tally](warmpod_model::tally) does not speak for.

use serde::Deserialize;
use sqlx::types::Json;
use sqlx::{Connection, PgConnection};
use warmpod_model::queue::Queue;
use warmpod_model::tally::{self, Entry, Tally};
use warmpod_model::{Cause, Fallback, Pod, PodState, Pool, PoolSpec, PoolState, SpareService, Time, backoff};

use crate::pools::PoolRow;
use crate::tallies::{Counted, Counting};
use crate::{Confirmation, Result, Store, millis};

pub(crate) struct Loaded {
    pub state: PoolState,
    pub counting: Counting,
    /// When the clock next makes an entry of the tally wrong.
    pub tally_due: Option<Time>,
    /// The traceparents of the latest waiters, newest first.
    pub traces: Vec<String>,
    pub status_version: i64,
    pub status_published: i64,
    pub confirmation: Confirmation,
    /// The current revision has proved to work, and is not yet on record as the proven one.
    pub newly_proven: bool,
}

#[derive(Debug, Deserialize)]
struct PodRow {
    doc: Pod,
    version: i64,
    counted: Option<Entry>,
    counted_version: Option<i64>,
    holders: Vec<String>,
    lease_has_metadata: bool,
    /// Of a shared pod.
    last_lease: Option<EndedLease>,
}

#[derive(Debug, Deserialize)]
struct EndedLease {
    id: String,
    at: Time,
}

/// The indexes of what has changed are mostly entries of rows that have changed again since. A plain index scan marks
/// those as dead, where a bitmap scan would visit them all each time until a vacuum.
const PLAIN_SCANS: &str = "SET LOCAL enable_bitmapscan = off";

/// Within a transaction. It is one statement, so that a grant shows both as a used pod and as a waiter less, or as
/// neither.
pub(crate) async fn load(db: &mut PgConnection, uid: &str) -> sqlx::Result<Option<Loaded>> {
    sqlx::Executor::execute(&mut *db, PLAIN_SCANS).await?;
    let query = sqlx::query!(
        r#"WITH p AS MATERIALIZED (
               SELECT uid, namespace, name, generation, spec, invalid, deleting, gone_at IS NOT NULL AS gone, status,
                      status_version, status_published, confirmed_generation = generation AS confirmed,
                      recounts_asked, recounts_done, unix_ms(clock_timestamp()) AS now, tally, spec - 'warm' - 'max' AS basis,
                      coalesce(deleting OR recounts_asked > recounts_done OR basis <> spec - 'warm' - 'max'
                               OR recounted_at < now() - interval '15 minutes', true) AS whole
               FROM pools LEFT JOIN tallies ON pool_uid = $1 WHERE uid = $1
           ), wanted AS (
               SELECT ctid FROM pods WHERE (SELECT whole FROM p) AND pool_uid = $1 AND gone_at IS NULL
               UNION ALL -- Those that are not counted, or have changed since.
               SELECT ctid FROM pods WHERE (SELECT tally IS NOT NULL FROM p) AND pool_uid = $1
                   AND counted_version IS DISTINCT FROM version AND (gone_at IS NULL OR counted IS NOT NULL)
               UNION ALL -- Those that were granted since, which leaves a pod's row alone.
               SELECT (SELECT ctid FROM pods WHERE namespace = l.namespace AND name = l.pod) FROM leases l
                   WHERE (SELECT NOT whole FROM p) AND pool_uid = $1 AND NOT shared AND NOT counted
                     AND state IN ('ACTIVE', 'RESERVED')
               UNION ALL -- Those that have aged since.
               SELECT ctid FROM pods WHERE (SELECT NOT whole FROM p) AND pool_uid = $1
                   AND counted->>'until' IS NOT NULL AND (counted->>'until')::bigint <= (SELECT now FROM p)
               UNION ALL -- The free ones that would be dismissed first.
               SELECT sample.ctid FROM p, jsonb_array_elements(tally->'free') AS free, LATERAL (
                   SELECT ctid FROM pods WHERE pool_uid = $1 AND counted->>'group' IS NOT NULL AND counted->'group' = free->0
                   ORDER BY (counted->>'turn')::bigint LIMIT $3) AS sample WHERE NOT whole
               UNION ALL -- Those that have been idle longest, if the pool has some to spare: the newest may not be idle yet.
               SELECT sample.ctid FROM p, jsonb_array_elements(tally->'free') AS free, LATERAL (
                   SELECT ctid FROM pods WHERE pool_uid = $1 AND counted->>'group' IS NOT NULL AND counted->'group' = free->0
                   ORDER BY (counted->>'turn')::bigint DESC LIMIT $3) AS sample
               WHERE NOT whole AND (free->>1)::bigint > (spec->>'warm')::bigint
           )
           SELECT json_build_object('uid', uid, 'namespace', namespace, 'name', name, 'generation', generation, 'spec', p.spec,
                      'invalid', invalid, 'deleting', deleting, 'gone', gone, 'status', status) AS "pool!: Json<PoolRow>",
               status_version AS "status_version!", status_published AS "status_published!", now AS "now!",
               confirmed AS "confirmed!", recounts_asked AS "recounts_asked!", recounts_done AS "recounts_done!",
               tally AS "tally?: Json<Tally>", basis AS "basis?", whole AS "whole!",
               (SELECT min((counted->>'until')::bigint) FROM pods WHERE tally IS NOT NULL AND pool_uid = $1
                    AND counted->>'until' IS NOT NULL AND (counted->>'until')::bigint > p.now) AS "tally_due?",
               (SELECT coalesce(json_agg(pod), '[]') FROM (
                    SELECT doc, version, counted, counted_version,
                           ARRAY(SELECT id FROM leases WHERE namespace = d.namespace AND pod = d.name AND slot IS NOT NULL) AS holders,
                           doc ? 'recycling' AND EXISTS (SELECT FROM leases WHERE namespace = d.namespace AND pod = d.name
                                                         AND slot IS NOT NULL AND metadata IS NOT NULL) AS lease_has_metadata,
                           (SELECT json_build_object('id', id, 'at', unix_ms(ended_at)) FROM leases
                            WHERE p.spec->>'sharing' IS NOT NULL AND namespace = d.namespace AND pod = d.name
                              AND shared AND ended_at IS NOT NULL ORDER BY ended_at DESC LIMIT 1) AS last_lease
                    FROM pods d WHERE ctid = ANY(ARRAY(TABLE wanted))) AS pod) AS "pods!: Json<Vec<PodRow>>",
               -- A pod without a row may yet be reported, and its Service found to be in use.
               (SELECT coalesce(json_agg(spare), '[]') FROM (
                    SELECT s.name, s.headless, s.doomed, greatest(unix_ms(s.given_at), (d.doc->'end'->>'at')::bigint) AS since
                    FROM services s LEFT JOIN LATERAL (
                        SELECT state, doc FROM pods WHERE namespace = p.namespace AND name = s.pod OFFSET 0) AS d ON true
                    WHERE s.pool_uid = $1
                      AND (d.state IN ('Retired', 'Gone') OR d.state IS NULL AND s.given_at < now() - interval '1 minute')
                    ORDER BY since DESC) AS spare) AS "spare_services!: Json<Vec<SpareService>>",
               to_json(ARRAY(SELECT doc FROM pods WHERE pool_uid = $1 AND failed_at > now() - $2::bigint * interval '1 millisecond'
                             ORDER BY failed_at DESC LIMIT 64)) AS "failures!: Json<Vec<Pod>>",
               (SELECT unix_ms(max(proved_at)) FROM pods WHERE pool_uid = $1 AND revision = p.spec->>'revision') AS "proved_at?",
               (SELECT callers FROM queues WHERE pool_uid = $1) AS "queue!: Json<Queue>",
               ARRAY(SELECT trace FROM waiters WHERE pool_uid = $1 AND alive_until > now() ORDER BY ticket DESC LIMIT 32) AS "traces!",
               EXISTS (SELECT FROM views WHERE scope IN ('', p.namespace) AND seen_at > now() - interval '15 seconds') AS "view_is_fresh!",
               newest.proven AS "proven?", newest.refusal AS "refusal?: Json<Cause>", proven.spec AS "fallback?: Json<PoolSpec>",
               (SELECT unix_ms(max(proved_at)) FROM pods WHERE pool_uid = $1 AND revision = proven.revision) AS "fallback_proved_at?",
               (SELECT doc FROM pods WHERE proven.spec IS NOT NULL AND pool_uid = $1 AND failed_at IS NOT NULL
                    AND revision = newest.revision ORDER BY failed_at DESC LIMIT 1) AS "failed_trial?: Json<Pod>"
           FROM p
           LEFT JOIN revisions newest ON newest.pool_uid = $1 AND newest.revision = p.spec->>'revision'
           LEFT JOIN revisions proven ON proven.pool_uid = $1 AND proven.proven AND proven.revision <> p.spec->>'revision'"#,
        uid,
        millis(backoff::MEMORY),
        tally::SAMPLE as i64,
    );
    let Some(row) = query.fetch_optional(&mut *db).await? else { return Ok(None) };
    let (pool, now, proved_at) = (Pool::from(row.pool.0), Time(row.now), row.proved_at.map(Time));
    let confirmation = Confirmation {
        recount: (row.recounts_asked > row.recounts_done).then_some(row.recounts_asked),
        proven: proved_at.is_some() || row.proven == Some(true),
    };
    let fallback = row.fallback.filter(|_| !confirmation.proven).map(|spec| Fallback {
        spec: spec.0,
        proved_at: row.fallback_proved_at.map(Time),
        failed_trial: row.failed_trial.map(|pod| pod.0),
    });
    let mut counting = Counting::new(row.tally.map(|tally| tally.0), row.whole, row.basis);
    let read = |row: PodRow| {
        let (last_lease, used_at) = row.last_lease.map(|lease| (lease.id, lease.at)).unzip();
        let pod = Pod { last_lease, lease_has_metadata: row.lease_has_metadata, ..row.doc }
            .held_by(row.holders, used_at);
        let counted =
            Counted { entry: row.counted, entry_version: row.counted_version, version: row.version };
        counting.note(&pod, counted, &pool, now);
        pod
    };
    let pods = row.pods.0.into_iter().map(read).filter(|pod| pod.state != PodState::Gone).collect();
    let waiting = pool.spec.as_ref().map_or(0, |spec| row.queue.demand(spec));
    let mut state = PoolState {
        pool,
        pods,
        counted: std::mem::take(&mut counting.rest),
        failures: row.failures.0,
        spare_services: row.spare_services.0,
        proved_at,
        fallback,
        view_is_fresh: row.view_is_fresh,
        confirmed: row.confirmed && confirmation.recount.is_none(),
        refusal: row.refusal.map(|cause| cause.0).filter(|_| !confirmation.proven),
        past: Default::default(),
        waiting,
        target: None,
        now,
    };
    state.past = crate::past::load(db, &state).await?;
    Ok(Some(Loaded {
        state,
        counting,
        tally_due: row.tally_due.map(Time),
        traces: row.traces,
        status_version: row.status_version,
        status_published: row.status_published,
        confirmation,
        newly_proven: proved_at.is_some() && row.proven == Some(false),
    }))
}

impl Store {
    pub async fn pool_state(&self, uid: &str) -> Result<Option<PoolState>> {
        call!(self, |db| {
            let mut tx = db.begin().await?;
            let loaded = load(&mut tx, uid).await?;
            tx.commit().await.map(|()| loaded.map(|loaded| loaded.state))
        })
    }
}
