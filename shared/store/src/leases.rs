//! Leases, once granted.

use std::time::Duration;

use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{Connection, PgConnection, Row};
use warmpod_model::{Cause, Event, EventKind, Fact, Lease, LeaseState, Pod, PodKey, PoolStatus, Time};

use crate::fold::apply_locked;
use crate::{Applied, Listing, Result, Store, Told, millis, pods};

/// Of the table `l`, with what its notices are drawn from.
macro_rules! lease_columns {
    () => {
        "l.id, l.namespace, l.pool, l.pod, l.holder, l.key, l.place, l.state, l.reason, l.message, l.ttl_ms,
         unix_ms(l.created_at) AS created_at, unix_ms(l.expires_at) AS expires_at,
         unix_ms(l.max_expires_at) AS max_expires_at, unix_ms(l.ended_at) AS ended_at,
         (SELECT doc FROM pods WHERE l.ended_at IS NULL AND namespace = l.namespace AND name = l.pod) AS doc,
         (SELECT status FROM pools WHERE l.ended_at IS NULL AND uid = l.pool_uid) AS status"
    };
}

/// Overdue, and either beyond renewing, or its holder has had a whole ttl since renewals last failed.
macro_rules! due_leases {
    () => {
        "FROM leases l, heartbeat h
         WHERE l.ended_at IS NULL AND l.expires_at <= now()
           AND (l.expires_at >= l.max_expires_at OR h.beat_at > now() - interval '3 seconds'
                AND h.resumed_at + l.ttl_ms * interval '1 millisecond' <= now())"
    };
}

fn read(row: PgRow) -> sqlx::Result<Lease> {
    let mut lease = Lease {
        id: row.try_get("id")?,
        namespace: row.try_get("namespace")?,
        pool: row.try_get("pool")?,
        pod: row.try_get("pod")?,
        holder: row.try_get("holder")?,
        key: row.try_get("key")?,
        place: row.try_get::<Json<_>, _>("place")?.0,
        state: LeaseState::parse(row.try_get("state")?),
        cause: Cause { reason: row.try_get("reason")?, message: row.try_get("message")? },
        ttl: Duration::from_millis(row.try_get::<i64, _>("ttl_ms")? as u64),
        created_at: Time(row.try_get("created_at")?),
        expires_at: Time(row.try_get("expires_at")?),
        max_expires_at: Time(row.try_get("max_expires_at")?),
        ended_at: row.try_get::<Option<i64>, _>("ended_at")?.map(Time),
        notices: Default::default(),
    };
    if let Some(pod) = row.try_get::<Option<Json<Pod>>, _>("doc")? {
        let status: Option<Json<PoolStatus>> = row.try_get("status")?;
        lease.inform(&pod, status.is_some_and(|status| status.is_wanted()));
    }
    Ok(lease)
}

/// Ends the event's lease, if the event is of a kind that does.
pub(crate) async fn end(db: &mut PgConnection, event: &Event) -> sqlx::Result<()> {
    let state = match event.kind {
        EventKind::Released => LeaseState::Released,
        EventKind::Expired => LeaseState::Expired,
        EventKind::Lost => LeaseState::Lost,
        _ => return Ok(()),
    };
    let query = sqlx::query(
        "UPDATE leases SET state = $2, reason = $3, message = $4, ended_at = now() WHERE id = $1 AND ended_at IS NULL",
    );
    query
        .bind(&event.lease)
        .bind(state.as_str())
        .bind(&event.cause.reason)
        .bind(&event.cause.message)
        .execute(db)
        .await
        .map(drop)
}

impl Store {
    pub async fn lease(&self, namespace: &str, id: &str) -> Result<Option<Lease>> {
        let query = sqlx::query(concat!(
            "SELECT ",
            lease_columns!(),
            " FROM leases l WHERE id = $2 AND namespace = $1"
        ));
        call!(self, |db| query.bind(namespace).bind(id).try_map(read).fetch_optional(db).await)
    }

    pub async fn lease_by_key(&self, pool_uid: &str, holder: &str, key: &str) -> Result<Option<Lease>> {
        let query = sqlx::query(concat!(
            "SELECT ",
            lease_columns!(),
            " FROM leases l WHERE pool_uid = $1 AND holder = $2 AND key = $3 AND ended_at IS NULL"
        ));
        call!(self, |db| query.bind(pool_uid).bind(holder).bind(key).try_map(read).fetch_optional(db).await)
    }

    /// `None` if the lease has ended. Until it has, even an overdue one is renewed.
    pub async fn renew(&self, id: &str, ttl: Duration) -> Result<Option<Lease>> {
        let query = sqlx::query(concat!(
            "UPDATE leases l SET ttl_ms = $2, expires_at = least(now() + $2 * interval '1 millisecond', max_expires_at)
             WHERE id = $1 AND ended_at IS NULL RETURNING ",
            lease_columns!()
        ));
        call!(self, |db| query.bind(id).bind(millis(ttl)).try_map(read).fetch_optional(db).await)
    }

    /// Ends up to `limit` overdue leases. `trace` is asked for a traceparent for each.
    pub async fn expire(&self, limit: usize, trace: impl Fn(&PodKey) -> String) -> Result<Vec<Applied>> {
        let query = sqlx::query_as(concat!("SELECT l.id, l.namespace, l.pod ", due_leases!(), " LIMIT $1"));
        let due: Vec<(String, String, String)> =
            call!(self, |db| query.bind(limit as i64).fetch_all(db).await)?;
        if due.is_empty() {
            return Ok(Vec::new());
        }
        let (ids, keys): (Vec<String>, Vec<PodKey>) =
            due.into_iter().map(|(id, namespace, name)| (id, PodKey { namespace, name })).unzip();
        let traces: Vec<String> = keys.iter().map(trace).collect();
        call!(self, |db| {
            let mut tx = db.begin().await?;
            pods::read(&mut tx, &Vec::from_iter(&keys), true).await?;
            // A renewal either committed before this lock, and shows here, or finds the lease ended.
            let query = sqlx::query_scalar(concat!(
                "SELECT l.id ",
                due_leases!(),
                " AND l.id = ANY($1) FOR NO KEY UPDATE OF l"
            ));
            let still_due: Vec<String> = query.bind(&ids).fetch_all(&mut *tx).await?;
            let mut facts = Vec::new();
            for ((id, pod), trace) in ids.iter().zip(keys).zip(traces) {
                if still_due.contains(id) {
                    facts.push(Told {
                        pod,
                        fact: Fact::LeaseEnded { lease: id.clone(), state: LeaseState::Expired },
                        trace,
                    });
                }
            }
            let applied = apply_locked(&mut tx, &Vec::from_iter(&facts)).await?;
            tx.commit().await.map(|()| applied)
        })
    }

    pub async fn list_leases(
        &self,
        listing: &Listing<'_>,
        holder: Option<&str>,
        after: &str,
    ) -> Result<Vec<Lease>> {
        let query = sqlx::query(concat!(
            "SELECT ",
            lease_columns!(),
            " FROM leases l WHERE namespace = $1 AND ($2::text IS NULL OR pool = $2) AND ($3 OR ended_at IS NULL)
              AND ($4::text IS NULL OR holder = $4) AND id > $5 ORDER BY id LIMIT $6"
        ));
        let query =
            query.bind(listing.namespace).bind(listing.pool).bind(listing.all).bind(holder).bind(after);
        fetch_filtered!(self, query.bind(listing.limit as i64).try_map(read))
    }
}
