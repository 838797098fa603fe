//! Leases, once granted.

use std::time::Duration;

use sqlx::PgConnection;
use sqlx::types::Json;
use warmpod_model::{Event, Fact, Lease, LeaseState, Metadata, PodKey};

use crate::fold::apply_locked;
use crate::lease_rows::{LeaseRow, select_leases};
use crate::{Applied, PodFact, Result, Store, begin_trusted, millis, pods};

/// Overdue, and either beyond renewing, or its holder has had a whole ttl since renewals last failed.
/// The beat takes a renewal's way, so one that came after the lease was due shows that none was held up.
macro_rules! due_leases {
    () => {
        "FROM leases l, heartbeat h
         WHERE l.ended_at IS NULL AND l.expires_at <= now()
           AND (l.expires_at >= l.max_expires_at OR h.beat_at > now() - interval '3 seconds' AND h.beat_at >= l.expires_at
                AND greatest(h.resumed_at, (SELECT at FROM excuses WHERE lease = l.id))
                    + l.ttl_ms * interval '1 millisecond' <= now())"
    };
}

/// Ends the leases of those events that are of a kind that does. Their pods must be locked.
pub(crate) async fn end<'a>(
    db: &mut PgConnection,
    events: impl Iterator<Item = &'a Event>,
) -> sqlx::Result<()> {
    let ends = Vec::from_iter(events.filter_map(|event| Some((event, event.ending()?))));
    if ends.is_empty() {
        return Ok(());
    }
    let query = sqlx::query(
        "UPDATE leases l SET state = e.state, reason = e.reason, message = e.message, ended_at = now(), slot = NULL
         FROM unnest($1::text[], $2::text[], $3::text[], $4::text[]) AS e (id, state, reason, message)
         WHERE l.id = e.id AND l.state IN ('ACTIVE', 'RESERVED')",
    )
    .bind(Vec::from_iter(ends.iter().map(|(event, _)| event.lease.as_deref())))
    .bind(Vec::from_iter(ends.iter().map(|(_, state)| state.as_str())))
    .bind(Vec::from_iter(ends.iter().map(|(event, _)| event.cause.reason.as_str())))
    .bind(Vec::from_iter(ends.iter().map(|(event, _)| event.cause.message.as_str())));
    query.execute(db).await.map(drop)
}

impl Store {
    pub async fn lease(&self, namespace: &str, id: &str) -> Result<Option<Lease>> {
        let query = select_leases!(
            "FROM leases l WHERE id = $2 AND namespace = $1 AND state <> 'RESERVED'",
            namespace,
            id
        );
        Ok(call!(self, |db| query.fetch_optional(db).await)?.map(LeaseRow::into_lease))
    }

    /// What an active lease puts on its pod.
    pub async fn lease_metadata(&self, id: &str) -> Result<Option<Metadata>> {
        let query = sqlx::query_scalar(
            "SELECT coalesce(metadata, '{}') FROM leases WHERE id = $1 AND state = 'ACTIVE'",
        );
        let found: Option<Json<Metadata>> = call!(self, |db| query.bind(id).fetch_optional(db).await)?;
        Ok(found.map(|metadata| metadata.0))
    }

    /// It may be a reserved one.
    pub async fn lease_by_key(&self, pool_uid: &str, holder: &str, key: &str) -> Result<Option<Lease>> {
        let query = select_leases!(
            "FROM leases l WHERE pool_uid = $1 AND holder = $2 AND key = $3 AND ended_at IS NULL",
            pool_uid,
            holder,
            key
        );
        Ok(call!(self, |db| query.fetch_optional(db).await)?.map(LeaseRow::into_lease))
    }

    /// `None` if the lease has ended. Until it has, even an overdue one is renewed.
    pub async fn renew(&self, id: &str, ttl: Duration) -> Result<Option<Lease>> {
        let query = sqlx::query_scalar!("UPDATE leases l SET ttl_ms = $2::bigint, expires_at = least(clock_timestamp() + $2 * interval '1 millisecond', max_expires_at)
             WHERE id = $1 AND state = 'ACTIVE' RETURNING namespace", id, millis(ttl));
        let Some(namespace) = call!(self, |db| query.fetch_optional(db).await)? else { return Ok(None) };
        self.lease(&namespace, id).await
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
            let mut tx = begin_trusted(db).await?;
            pods::lock(&mut tx, &Vec::from_iter(&keys)).await?;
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
                    facts.push(PodFact {
                        pod,
                        fact: Fact::LeaseEnded {
                            lease: id.clone(),
                            state: LeaseState::Expired,
                            discard: false,
                        },
                        trace,
                    });
                }
            }
            let applied = apply_locked(&mut tx, &Vec::from_iter(&facts)).await?;
            tx.commit().await.map(|()| applied)
        })
    }
}
