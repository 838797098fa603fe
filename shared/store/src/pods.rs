//! Reading and writing pods' rows.

use std::time::Duration;

use sqlx::PgConnection;
use sqlx::types::Json;
use warmpod_model::{Pod, PodKey, PodState, Time};

use crate::{Result, Store, millis};

/// A pod and the columns that are derived from it, as `$1` carries them to `jsonb_to_recordset`.
#[derive(serde::Serialize)]
struct Record<'a> {
    doc: &'a Pod,
    state: &'static str,
    slots: usize,
    node: Option<&'a str>,
    grantable: bool,
    disputed: bool,
    proved_at: Option<Time>,
    failed_at: Option<Time>,
}

fn records<'a>(pods: impl IntoIterator<Item = &'a Pod>) -> Json<Vec<Record<'a>>> {
    let record = |pod: &'a Pod| Record {
        doc: pod,
        state: pod.state.as_str(),
        slots: pod.slot_count(),
        node: pod.node(),
        grantable: pod.is_in_service(),
        disputed: pod.is_silent_to_us_only(),
        proved_at: pod.proved_at(),
        failed_at: pod.failed_at(),
    };
    Json(pods.into_iter().map(record).collect())
}

/// Returns the names that were new.
pub(crate) async fn insert(db: &mut PgConnection, pods: &[Pod]) -> sqlx::Result<Vec<String>> {
    let query = sqlx::query_scalar!(
        "INSERT INTO pods (namespace, name, pool_uid, pool, revision, doc, state, slots, grantable, disputed)
         SELECT doc->>'namespace', doc->>'name', doc->>'pool_uid', doc->>'pool', doc->>'revision', doc, state, slots, grantable, disputed
         FROM jsonb_to_recordset($1) AS r (doc jsonb, state text, slots int, grantable bool, disputed bool)
         ON CONFLICT DO NOTHING RETURNING name",
        records(pods) as _,
    );
    query.fetch_all(db).await
}

/// The rows must be locked. Fields of `doc` that a later release added are kept.
pub(crate) async fn update<'a>(
    db: &mut PgConnection,
    pods: impl IntoIterator<Item = &'a Pod>,
) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "UPDATE pods p SET version = version + 1, doc = p.doc || r.doc, state = r.state, node = r.node,
             grantable = r.grantable, disputed = r.disputed, proved_at = from_unix_ms(r.proved_at),
             failed_at = from_unix_ms(r.failed_at), gone_at = CASE WHEN r.state = 'Gone' THEN now() END
         FROM jsonb_to_recordset($1) AS r (doc jsonb, state text, node text, grantable bool, disputed bool, proved_at bigint, failed_at bigint)
         WHERE p.namespace = r.doc->>'namespace' AND p.name = r.doc->>'name'",
        records(pods) as _,
    );
    query.execute(db).await.map(drop)
}

fn columns<'a>(keys: &[&'a PodKey]) -> (Vec<&'a str>, Vec<&'a str>) {
    keys.iter().map(|key| (&*key.namespace, &*key.name)).unzip()
}

/// Only a later statement sees the leases that were granted while this one waited.
///
/// Those who share a row's lock overtake whoever waits for it, and a shared pod's grants never stop coming. So such
/// a pod has a gate, an advisory lock, which a grant fails to pass as soon as somebody waits for it.
pub(crate) async fn lock(db: &mut PgConnection, keys: &[&PodKey]) -> sqlx::Result<()> {
    let (namespaces, names) = columns(keys);
    // A grant takes a gate by the same two keys. A pool has few gates, since Postgres has room for only so many locks.
    let query = sqlx::query!(
        "WITH wanted AS (SELECT * FROM unnest($1::text[], $2::text[]))
         SELECT FROM pods WHERE (namespace, name) IN (TABLE wanted)
           AND (SELECT count(pg_advisory_xact_lock(pool, part)) FROM (
                    SELECT DISTINCT hashtext(pool_uid), hashtext(name) & 15 FROM pods
                    WHERE (namespace, name) IN (TABLE wanted) AND doc->>'slots' IS NOT NULL ORDER BY 1, 2
                ) AS gates (pool, part)) >= 0
         ORDER BY namespace, name FOR NO KEY UPDATE",
        namespaces as _,
        names as _,
    );
    query.execute(db).await.map(drop)
}

/// Each pod comes with the time, as of when its row was read.
pub(crate) async fn read(db: &mut PgConnection, keys: &[&PodKey]) -> sqlx::Result<Vec<(Pod, Time)>> {
    let (namespaces, names) = columns(keys);
    let query = sqlx::query!(
        r#"SELECT doc AS "doc: Json<Pod>", unix_ms(clock_timestamp()) AS "now!",
                  ARRAY(SELECT id FROM leases WHERE namespace = d.namespace AND pod = d.name AND slot IS NOT NULL) AS "holders!",
                  doc ? 'recycling' AND EXISTS (SELECT FROM leases WHERE namespace = d.namespace AND pod = d.name
                                                AND slot IS NOT NULL AND metadata IS NOT NULL) AS "lease_has_metadata!"
           FROM pods d WHERE (namespace, name) IN (SELECT * FROM unnest($1::text[], $2::text[]))"#,
        namespaces as _,
        names as _,
    );
    let rows = query.fetch_all(db).await?;
    let pods = rows.into_iter().map(|row| {
        let pod = Pod { lease_has_metadata: row.lease_has_metadata, ..row.doc.0 };
        (pod.held_by(row.holders, None), Time(row.now))
    });
    Ok(pods.collect())
}

impl Store {
    /// The pod, and the time now.
    pub async fn pod(&self, key: &PodKey) -> Result<Option<(Pod, Time)>> {
        Ok(call!(self, |db| read(db, &[key]).await)?.pop())
    }

    /// Every pod in these states, with a number that changes whenever its row does.
    pub async fn pods_in(&self, states: &[PodState]) -> Result<Vec<(PodKey, i64)>> {
        let query = sqlx::query!(
            "SELECT namespace, name, version FROM pods WHERE gone_at IS NULL AND state = ANY($1)",
            Vec::from_iter(states.iter().map(|state| state.as_str())) as _,
        );
        let rows = call!(self, |db| query.fetch_all(db).await)?;
        Ok(rows
            .into_iter()
            .map(|row| (PodKey { namespace: row.namespace, name: row.name }, row.version))
            .collect())
    }

    /// The pods that have been waiting for their agent's reset for this long.
    pub async fn slow_resets(&self, age: Duration) -> Result<Vec<PodKey>> {
        let query = sqlx::query_as!(
            PodKey,
            "SELECT namespace, name FROM pods WHERE pool_uid = ANY(ARRAY(SELECT uid FROM pools WHERE gone_at IS NULL))
             AND gone_at IS NULL AND state = 'Resetting' AND (doc->'recycling'->>'awaits_agent')::boolean
             AND (doc->'recycling'->>'released_at')::bigint <= unix_ms(now()) - $1",
            millis(age),
        );
        call!(self, |db| query.fetch_all(db).await)
    }

    /// The pool's pods that are neither retired nor among `names`.
    pub async fn pods_except(&self, pool_uid: &str, names: &[String]) -> Result<Vec<PodKey>> {
        let query = sqlx::query_as!(
            PodKey,
            "SELECT namespace, name FROM pods WHERE pool_uid = $1 AND gone_at IS NULL AND state IN ('Starting', 'Ready', 'Resetting')
             AND name NOT IN (SELECT unnest($2::text[]))",
            pool_uid,
            names,
        );
        call!(self, |db| query.fetch_all(db).await)
    }

    /// The pool's pods that are not gone, and those among `names` that are.
    pub async fn pods_of(&self, pool_uid: &str, namespace: &str, names: &[String]) -> Result<Vec<Pod>> {
        let query = sqlx::query_scalar!(
            r#"SELECT doc AS "doc!: Json<Pod>" FROM pods WHERE pool_uid = $1 AND gone_at IS NULL UNION ALL
               SELECT doc FROM pods WHERE namespace = $2 AND name = ANY($3) AND pool_uid = $1 AND gone_at IS NOT NULL"#,
            pool_uid,
            namespace,
            names,
        );
        let rows = call!(self, |db| query.fetch_all(db).await)?;
        Ok(rows.into_iter().map(|pod| pod.0).collect())
    }
}
