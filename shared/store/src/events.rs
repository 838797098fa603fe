//! The pods' history, which is also the outbox.

use sqlx::types::Json;
use sqlx::{PgConnection, query, query_scalar};
use warmpod_model::{Cause, Change, Event, Pod, PodKey, Time};

use crate::{Result, Store};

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

pub(crate) struct EventRow {
    pub id: i64,
    pub at: i64,
    pub namespace: String,
    pub pod: String,
    pub pool_uid: String,
    pub pool: String,
    pub kind: String,
    pub reason: String,
    pub message: String,
    pub lease: Option<String>,
    pub trace: String,
}

/// Yields [`EventRow`]s from whatever has the columns of `events`.
macro_rules! select_events {
    ($from:literal $(+ $more:literal)*, $($argument:expr),*) => {
        sqlx::query_as!(
            crate::events::EventRow,
            r#"SELECT id AS "id!", unix_ms(at) AS "at!", namespace AS "namespace!", pod AS "pod!", pool_uid AS "pool_uid!",
                      pool AS "pool!", kind AS "kind!", reason AS "reason!", message AS "message!", lease, trace AS "trace!" "#
                + $from $(+ $more)*,
            $($argument),*
        )
        .map(warmpod_model::Change::from)
    };
}
pub(crate) use select_events;

impl From<EventRow> for Change {
    fn from(row: EventRow) -> Change {
        Change {
            id: row.id,
            at: Time(row.at),
            pod: PodKey { namespace: row.namespace, name: row.pod },
            pool: row.pool,
            pool_uid: row.pool_uid,
            kind: row.kind,
            cause: Cause { reason: row.reason, message: row.message },
            lease: row.lease,
            trace: row.trace,
        }
    }
}

pub(crate) async fn insert(db: &mut PgConnection, events: &[NewEvent<'_>]) -> sqlx::Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let query = query!(
        "INSERT INTO events (at, namespace, pod, pool_uid, pool, kind, reason, message, lease, trace)
         SELECT from_unix_ms(e.at), e.namespace, e.pod, e.pool_uid, e.pool, e.kind, e.reason, e.message, e.lease, e.trace
         FROM jsonb_to_recordset($1) AS e (at bigint, namespace text, pod text, pool_uid text, pool text, kind text,
                                           reason text, message text, lease text, trace text)",
        Json(events) as _
    );
    query.execute(db).await.map(drop)
}

impl Store {
    /// No lock is held while they are published, so two replicas may publish the same one.
    pub async fn unpublished(&self, limit: usize) -> Result<Vec<Change>> {
        let query = select_events!("FROM events WHERE NOT published ORDER BY id LIMIT $1", limit as i64);
        call!(self, |db| query.fetch_all(db).await)
    }

    /// Whether the pool's pods are being taken at hundreds a second, and yet no caller and no drain has to wait.
    pub async fn is_in_burst(&self, pool_uid: &str) -> Result<bool> {
        let query = query_scalar!(
            r#"SELECT count(*) FILTER (WHERE kind = 'Leased') >= 32 AND count(*) FILTER (WHERE kind = 'Draining') = 0
                      AND NOT EXISTS (SELECT FROM waiters WHERE pool_uid = $1 AND alive_until > now()) AS "burst!"
               FROM (SELECT pool_uid, kind, at FROM events ORDER BY id DESC LIMIT 64) AS latest
               WHERE pool_uid = $1 AND at > now() - interval '150 milliseconds'"#,
            pool_uid
        );
        call!(self, |db| query.fetch_one(db).await)
    }

    pub async fn mark_published(&self, ids: &[i64]) -> Result<()> {
        // The mark need not be durable: losing it only repeats a message.
        let query = query!(
            "WITH due AS MATERIALIZED (SELECT id FROM events WHERE id = ANY($1) AND NOT published FOR NO KEY UPDATE SKIP LOCKED)
             UPDATE events SET published = true FROM due, set_config('synchronous_commit', 'off', true) WHERE events.id = due.id",
            ids
        );
        call!(self, |db| query.execute(db).await.map(drop))
    }
}
