//! The statement that commits a batch of one pool's grants.
//!
//! It leaves the pods' rows as they are. It shares their locks, which keeps a retirement out, and a unique
//! index keeps a slot to one lease.

use std::time::Duration;

use sqlx::types::Json;
use warmpod_model::{Event, Lease, LeaseState, Time};

use crate::error::has_code;
use crate::pods::gate;
use crate::{Result, Store, millis};

/// Two replicas' batches can each wait for a key or a slot that the other has inserted.
const DEADLOCK: &str = "40P01";

/// A caller's claim to a slot of a pod that has just answered.
pub struct Claim {
    /// As it will be, but for its times, which count from `Time(0)`.
    pub lease: Lease,
    /// Of the pod's row, and of the pool, as they were read.
    pub version: i64,
    pub generation: i64,
    /// Its place in the queue, if it has waited.
    pub ticket: Option<i64>,
    pub trace: String,
}

#[derive(Default)]
pub struct Granted {
    /// When each claim's lease began, or `None` for one that lost.
    pub times: Vec<Option<Time>>,
    /// The run of Postgres that committed them.
    pub run: String,
}

impl Store {
    /// A claim loses if the pod or the pool has changed, the slot is held, the view is stale, the key names a
    /// lease, the slot is due to a caller ahead, or the database may have gone back in time.
    pub async fn grant(&self, claims: &[&Claim], max_staleness: Duration) -> Result<Granted> {
        let Some(newest) = claims.last() else { return Ok(Granted::default()) };
        let pool = &newest.lease;
        let mut batch = claims.to_vec();
        batch.retain(|claim| claim.lease.pool_uid == pool.pool_uid && claim.generation == newest.generation);
        let ticket = |claim: &Claim| claim.ticket.unwrap_or(i64::MAX);
        batch.sort_by_key(|claim| ticket(claim));
        macro_rules! column {
            (|$claim:ident| $value:expr) => {
                Vec::from_iter(batch.iter().map(|$claim| $value))
            };
        }
        let event = Event::leased();
        let query = sqlx::query_as(concat!(
            "WITH won AS (
                 INSERT INTO leases (id, namespace, pool_uid, pool, pod, shared, slot, holder, key, place, metadata, state,
                                     ttl_ms, created_at, expires_at, max_expires_at)
                 SELECT id, $1, $2, $3, pod, $5, slot, holder, key, place, metadata, state, ttl_ms, now(),
                        now() + CASE state WHEN 'RESERVED' THEN life_ms ELSE least(ttl_ms, life_ms) END * interval '1 millisecond',
                        now() + life_ms * interval '1 millisecond'
                 FROM unnest($10::text[], $11::text[], $12::bigint[], $13::int[], $14::text[], $15::text[], $16::jsonb[],
                             $17::jsonb[], $18::text[], $19::bigint[], $20::bigint[], $21::bigint[]) WITH ORDINALITY
                      AS c (id, pod, version, slot, holder, key, place, metadata, state, ttl_ms, life_ms, ticket, turn)
                 WHERE EXISTS (SELECT FROM pools WHERE uid = $2 AND generation = $4 AND NOT deleting)
                   AND EXISTS (SELECT FROM continuity WHERE singleton AND run = server_run())
                   AND EXISTS (SELECT FROM views WHERE scope IN ('', $1) AND seen_at >= now() - $6 * interval '1 millisecond')
                   AND (SELECT count(*) = 0 OR count(*) + c.turn <= (SELECT free_slots($2)) FROM waiters w
                        WHERE w.pool_uid = $2 AND w.ticket < c.ticket AND w.ticket <> ALL($21) AND w.alive_until > now())
                   AND EXISTS (SELECT FROM pods p WHERE p.namespace = $1 AND p.name = c.pod AND p.version = c.version
                               AND (NOT $5 OR pg_try_advisory_xact_lock_shared(",
            gate!("$2", "c.pod"),
            "))
                               FOR SHARE SKIP LOCKED)
                 ORDER BY c.pod COLLATE \"C\", c.slot
                 ON CONFLICT DO NOTHING
                 RETURNING id, pod, array_position($10, id) AS turn
             ), dequeued AS (
                 DELETE FROM waiters WHERE ticket = ANY(ARRAY(SELECT ($21)[turn] FROM won))
             ), recorded AS (
                 INSERT INTO events (at, namespace, pod, pool_uid, pool, kind, reason, message, lease, trace)
                 SELECT now(), $1, pod, $2, $3, $7, $8, $9, id, ($22::text[])[turn] FROM won WHERE NOT $5
             )
             SELECT unix_ms(now()), ARRAY(SELECT turn FROM won), server_run()"
        ))
        .bind(&pool.namespace)
        .bind(&pool.pool_uid)
        .bind(&pool.pool)
        .bind(newest.generation)
        .bind(pool.shared)
        .bind(millis(max_staleness))
        .bind(event.kind.as_str())
        .bind(&event.cause.reason)
        .bind(&event.cause.message)
        .bind(column!(|claim| claim.lease.id.as_str()))
        .bind(column!(|claim| claim.lease.pod.as_str()))
        .bind(column!(|claim| claim.version))
        .bind(column!(|claim| claim.lease.slot.unwrap_or_default() as i32))
        .bind(column!(|claim| claim.lease.holder.as_str()))
        .bind(column!(|claim| claim.lease.key.as_deref()))
        .bind(column!(|claim| Json(&claim.lease.place)))
        .bind(column!(|claim| (!claim.lease.metadata.is_empty()).then_some(Json(&claim.lease.metadata))))
        .bind(column!(|claim| claim.lease.state.as_str()))
        .bind(column!(|claim| millis(claim.lease.ttl)))
        .bind(column!(|claim| claim.lease.max_expires_at.0))
        .bind(column!(|claim| ticket(claim)))
        .bind(column!(|claim| claim.trace.as_str()));
        let (now, turns, run): (i64, Vec<i32>, String) = call!(self, |db| match query.fetch_one(db).await {
            Err(error) if has_code(&error, &[DEADLOCK]) => Ok(Default::default()),
            other => other,
        })?;
        let has_won = |claim: &Claim| turns.iter().any(|turn| std::ptr::eq(batch[*turn as usize - 1], claim));
        Ok(Granted { times: claims.iter().map(|claim| has_won(claim).then_some(Time(now))).collect(), run })
    }

    /// Makes a reserved lease active, with its times counted from now. `None` if it has ended meanwhile.
    pub async fn activate(&self, reserved: &Lease, max_duration: Duration) -> Result<Option<Lease>> {
        let query = sqlx::query_scalar(
            "UPDATE leases SET state = 'ACTIVE', created_at = now(), expires_at = now() + least(ttl_ms, $2) * interval '1 millisecond',
                    max_expires_at = now() + $2 * interval '1 millisecond'
             WHERE id = $1 AND state = 'RESERVED' RETURNING unix_ms(now())",
        );
        let now: Option<i64> =
            call!(self, |db| query.bind(&reserved.id).bind(millis(max_duration)).fetch_optional(db).await)?;
        Ok(now.map(|now| {
            Lease { state: LeaseState::Active, ..reserved.clone() }.begun(Time(now), max_duration)
        }))
    }
}
