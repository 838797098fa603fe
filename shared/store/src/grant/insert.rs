//! The one statement that makes leases.
//!
//! It leaves the pods' rows as they are. It shares their locks, which keeps a retirement out, and unique indexes keep
//! a slot and a key to one lease.

use std::collections::HashSet;

use sqlx::PgConnection;
use sqlx::types::Json;
use warmpod_model::grant::{Draft, Proposal};
use warmpod_model::{Event, Time};

use crate::millis;

#[derive(Default)]
pub(super) struct Inserted {
    pub ids: HashSet<String>,
    pub at: Time,
    /// The run of Postgres that took them.
    pub run: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum QueueIs {
    /// The caller has the queue's lock, and has found these calls' turn to have come.
    Consulted,
    /// Nothing is inserted if a call of normal priority waits.
    Skipped,
}

/// The drafts are those of one batch, or of single acquires, in one generation of one pool.
///
/// One is left out if its pod has changed or is locked, or its slot or key
/// is taken. All are if the pool has changed, the view is stale, or the database may have gone back in time.
pub(super) async fn insert(
    db: &mut PgConnection,
    drafts: &[(&Proposal, &Draft)],
    queue: QueueIs,
) -> sqlx::Result<Inserted> {
    let Some((first, Draft { lease: pool, .. })) = drafts.first() else { return Ok(Inserted::default()) };
    macro_rules! column {
        (|$lease:ident| $value:expr) => {
            Vec::from_iter(drafts.iter().map(|(_, Draft { lease: $lease, .. })| $value))
        };
    }
    let event = Event::leased();
    let mut traces = Vec::from_iter(drafts.iter().map(|(proposal, _)| proposal.trace.as_str()));
    if traces.iter().all(|trace| *trace == first.trace) {
        traces.truncate(1);
    }
    // The advisory lock is a shared pod's gate, as in `pods::lock`.
    let query = sqlx::query!(
        r#"WITH won AS (
               INSERT INTO leases (id, namespace, pool_uid, pool, pod, shared, slot, holder, key, batch_key, place, metadata,
                                   state, ttl_ms, created_at, expires_at, max_expires_at)
               SELECT id, $1, $2, $3, pod, $5, slot, holder, key, $8, place, metadata, state, ttl_ms, now(),
                      now() + term_ms * interval '1 millisecond', now() + life_ms * interval '1 millisecond'
               FROM unnest($12::text[], $13::text[], $14::bigint[], $15::int[], $16::text[], $17::text[], $18::jsonb[],
                           $19::jsonb[], $20::text[], $21::bigint[], $22::bigint[], $23::bigint[])
                    AS c (id, pod, version, slot, holder, key, place, metadata, state, ttl_ms, term_ms, life_ms)
               WHERE EXISTS (SELECT FROM pools WHERE uid = $2 AND generation = $4 AND NOT deleting)
                 AND is_trusted()
                 AND EXISTS (SELECT FROM views WHERE scope IN ('', $1) AND seen_at >= now() - $6::bigint * interval '1 millisecond')
                 AND ($7 OR NOT EXISTS (SELECT FROM waiters WHERE pool_uid = $2 AND priority = 'NORMAL' AND alive_until > now()))
                 AND EXISTS (SELECT FROM pods p WHERE p.namespace = $1 AND p.name = c.pod AND p.version = c.version
                             AND (NOT $5 OR pg_try_advisory_xact_lock_shared(hashtext($2), hashtext(c.pod) & 15))
                             FOR SHARE SKIP LOCKED)
               ON CONFLICT DO NOTHING
               RETURNING id, pod
           ), recorded AS (
               INSERT INTO events (at, namespace, pod, pool_uid, pool, kind, reason, message, lease, trace)
               SELECT now(), $1, pod, $2, $3, $9, $10, $11, id,
                      ($24::text[])[CASE WHEN cardinality($24) = 1 THEN 1 ELSE array_position($12, id) END]
               FROM won WHERE NOT $5
           )
           SELECT unix_ms(now()) AS "at!", ARRAY(SELECT id FROM won) AS "ids!", server_run() AS "run!""#,
        pool.namespace,
        pool.pool_uid,
        pool.pool,
        first.generation,
        pool.shared,
        millis(first.max_staleness),
        queue == QueueIs::Consulted,
        pool.key.as_deref().filter(|_| first.request.batch),
        event.kind.as_str(),
        event.cause.reason,
        event.cause.message,
        column!(|lease| lease.id.as_str()) as _,
        column!(|lease| lease.pod.as_str()) as _,
        Vec::from_iter(drafts.iter().map(|(_, draft)| draft.version)) as _,
        column!(|lease| lease.slot.unwrap_or_default() as i32) as _,
        column!(|lease| lease.holder.as_str()) as _,
        column!(|lease| lease.key.as_deref().filter(|_| !first.request.batch)) as _,
        column!(|lease| Json(&lease.place)) as _,
        column!(|lease| (!lease.metadata.is_empty()).then_some(Json(&lease.metadata))) as _,
        column!(|lease| lease.state.as_str()) as _,
        column!(|lease| millis(lease.ttl)) as _,
        column!(|lease| millis(lease.term())) as _,
        column!(|lease| millis(lease.life())) as _,
        traces as _,
    );
    let row = query.fetch_one(db).await?;
    Ok(Inserted { ids: row.ids.into_iter().collect(), at: Time(row.at), run: row.run })
}

/// In this order, two statements seldom wait for each other.
pub(super) fn by_slot<'a>(
    drafts: impl Iterator<Item = (&'a Proposal, &'a Draft)>,
) -> Vec<(&'a Proposal, &'a Draft)> {
    let mut drafts = Vec::from_iter(drafts);
    drafts.sort_by_key(|(_, draft)| (&draft.lease.pod, draft.lease.slot));
    drafts
}
