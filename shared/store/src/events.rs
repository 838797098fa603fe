//! The pods' history, which is also the outbox.

use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{PgConnection, Row};
use warmpod_model::{Cause, Change, Event, Pod, PodKey, Time};

use crate::{Listing, Result, Store};

#[derive(serde::Serialize)]
pub(crate) struct NewEvent<'a> {
    at: Time,
    namespace: &'a str,
    pod: &'a str,
    pool_uid: &'a str,
    pool: &'a str,
    kind: &'static str,
    reason: &'a str,
    message: &'a str,
    lease: Option<&'a str>,
    trace: &'a str,
}

impl<'a> NewEvent<'a> {
    pub(crate) fn new(pod: &'a Pod, event: &'a Event, at: Time, trace: &'a str) -> NewEvent<'a> {
        NewEvent {
            at,
            namespace: &pod.namespace,
            pod: &pod.name,
            pool_uid: &pod.pool_uid,
            pool: &pod.pool,
            kind: event.kind.as_str(),
            reason: &event.cause.reason,
            message: &event.cause.message,
            lease: event.lease.as_deref(),
            trace,
        }
    }
}

/// Inserts the [`NewEvent`]s of `$1`.
const INSERT: &str = "INSERT INTO events (at, namespace, pod, pool_uid, pool, kind, reason, message, lease, trace)
         SELECT from_unix_ms(e.at), e.namespace, e.pod, e.pool_uid, e.pool, e.kind, e.reason, e.message, e.lease, e.trace
         FROM jsonb_to_recordset($1) AS e (at bigint, namespace text, pod text, pool_uid text, pool text, kind text,
                                           reason text, message text, lease text, trace text)";

macro_rules! select_events {
    () => {
        "SELECT id, unix_ms(at) AS at, namespace, pod, pool_uid, pool, kind, reason, message, lease, trace FROM events "
    };
}

pub(crate) async fn insert(db: &mut PgConnection, events: &[NewEvent<'_>]) -> sqlx::Result<()> {
    if !events.is_empty() {
        sqlx::query(INSERT).bind(Json(events)).execute(db).await?;
    }
    Ok(())
}

fn read(row: PgRow) -> sqlx::Result<Change> {
    Ok(Change {
        id: row.try_get("id")?,
        at: Time(row.try_get("at")?),
        pod: PodKey { namespace: row.try_get("namespace")?, name: row.try_get("pod")? },
        pool: row.try_get("pool")?,
        pool_uid: row.try_get("pool_uid")?,
        kind: row.try_get("kind")?,
        cause: Cause { reason: row.try_get("reason")?, message: row.try_get("message")? },
        lease: row.try_get("lease")?,
        trace: row.try_get("trace")?,
    })
}

impl Store {
    /// No lock is held while they are published, so two replicas may publish the same one.
    pub async fn unpublished(&self, limit: usize) -> Result<Vec<Change>> {
        let query = sqlx::query(concat!(select_events!(), "WHERE NOT published ORDER BY id LIMIT $1"));
        call!(self, |db| query.bind(limit as i64).try_map(read).fetch_all(db).await)
    }

    /// Whether the pool's pods are being taken at hundreds a second, and yet no caller and no drain has to wait.
    pub async fn is_in_burst(&self, pool_uid: &str) -> Result<bool> {
        let query = sqlx::query_scalar(
            "SELECT count(*) FILTER (WHERE kind = 'Leased') >= 32 AND count(*) FILTER (WHERE kind = 'Draining') = 0
                    AND NOT EXISTS (SELECT FROM waiters WHERE pool_uid = $1 AND alive_until > now())
             FROM (SELECT pool_uid, kind, at FROM events ORDER BY id DESC LIMIT 64) AS latest
             WHERE pool_uid = $1 AND at > now() - interval '150 milliseconds'",
        );
        call!(self, |db| query.bind(pool_uid).fetch_one(db).await)
    }

    pub async fn mark_published(&self, ids: &[i64]) -> Result<()> {
        // The mark need not be durable: losing it only repeats a message.
        let query = sqlx::query(
            "WITH due AS MATERIALIZED (SELECT id FROM events WHERE id = ANY($1) AND NOT published FOR NO KEY UPDATE SKIP LOCKED)
             UPDATE events SET published = true FROM due, set_config('synchronous_commit', 'off', true) WHERE events.id = due.id",
        );
        call!(self, |db| query.bind(ids).execute(db).await.map(drop))
    }

    pub async fn list_events(
        &self,
        listing: &Listing<'_>,
        pod: Option<&str>,
        after: i64,
    ) -> Result<Vec<Change>> {
        let query = sqlx::query(concat!(
            select_events!(),
            "WHERE namespace = $1 AND ($2::text IS NULL OR pool = $2) AND ($3::text IS NULL OR pod = $3) AND id > $4
             ORDER BY id LIMIT $5"
        ));
        let query =
            query.bind(listing.namespace).bind(listing.pool).bind(pod).bind(after).bind(listing.limit as i64);
        fetch_filtered!(self, query.try_map(read))
    }
}
