//! The rows of waiting callers. One lapses unless the replica that holds its call keeps it alive. None needs to be
//! durable: the calls that a crash of Postgres finds waiting fail anyway.

use std::time::Duration;

use sqlx::PgConnection;
use warmpod_model::grant::{Progress, Proposal};
use warmpod_model::queue::Ticket;
use warmpod_model::request::Request;

use crate::{Result, Store, millis};

const LAPSE: Duration = Duration::from_secs(4);

/// A call that asks for a place.
pub struct Joining<'a> {
    pub request: &'a Request,
    pub pool_uid: &'a str,
    pub progress: Progress,
    /// The place that it had before, which it gets again.
    pub ticket: Option<Ticket>,
    /// When this many wait, a new call joins only if its identity has no place yet, so that none can shut others out.
    pub most_waiters: usize,
    pub trace: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub struct QueueFull;

/// Until the transaction ends, no other serves this queue. The seed sets it apart from the lock on the pool's plan.
pub(crate) async fn lock(db: &mut PgConnection, pool_uid: &str) -> sqlx::Result<()> {
    let query = sqlx::query!("SELECT FROM pg_advisory_xact_lock(hashtextextended($1, 1))", pool_uid);
    query.execute(db).await.map(drop)
}

/// Takes the served calls out of the queue, with any others that have their keys, and ends their identities' turns.
pub(crate) async fn note_served(
    db: &mut PgConnection,
    pool_uid: &str,
    served: &[&Proposal],
    passed_over: &[(Ticket, usize)],
) -> sqlx::Result<()> {
    let requests = || served.iter().map(|proposal| &proposal.request);
    let query = sqlx::query!(
        "WITH left_the_queue AS (
             DELETE FROM waiters WHERE pool_uid = $1
             AND (ticket = ANY($2) OR (holder, key, batch) IN (SELECT * FROM unnest($3::text[], $4::text[], $5::boolean[])))
         ), owed AS (
             UPDATE waiters SET passed = least(passed + ($7::int[])[array_position($6, ticket)], min) WHERE ticket = ANY($6)
         )
         INSERT INTO turns SELECT DISTINCT $1, holder, statement_timestamp() FROM unnest($3) AS holder
         ON CONFLICT (pool_uid, holder) DO UPDATE SET served_at = excluded.served_at",
        pool_uid,
        Vec::from_iter(served.iter().filter_map(|proposal| Some(proposal.ticket?.0))) as _,
        Vec::from_iter(requests().map(|request| request.holder.as_str())) as _,
        Vec::from_iter(requests().map(|request| request.key.as_deref())) as _,
        Vec::from_iter(requests().map(|request| request.batch)) as _,
        Vec::from_iter(passed_over.iter().map(|(ticket, _)| ticket.0)) as _,
        Vec::from_iter(passed_over.iter().map(|(_, slots)| *slots as i32)) as _,
    );
    query.execute(db).await.map(drop)
}

impl Store {
    pub async fn join_queue(&self, call: &Joining<'_>) -> Result<std::result::Result<Ticket, QueueFull>> {
        let (request, size) = (call.request, call.request.size.less(call.progress.prepared));
        let query = sqlx::query_scalar!(
            "INSERT INTO waiters (ticket, pool_uid, alive_until, trace, holder, key, priority, batch, count, min, resumed)
             OVERRIDING SYSTEM VALUE
             SELECT coalesce($1::bigint, nextval('waiters_ticket_seq')), $2, now() + $3::bigint * interval '1 millisecond',
                    $4, $5, $6, $7, $8, $9, $10, $11
             FROM set_config('synchronous_commit', 'off', true)
             WHERE $1 IS NOT NULL OR (SELECT count(*) < $12 OR $12 > 0 AND NOT bool_or(holder = $5 AND priority = $7)
                                      FROM waiters WHERE pool_uid = $2 AND alive_until > now())
             ON CONFLICT (ticket) DO UPDATE SET alive_until = excluded.alive_until
                 WHERE (waiters.pool_uid, waiters.holder) = (excluded.pool_uid, excluded.holder)
             RETURNING ticket",
            call.ticket.map(|ticket| ticket.0),
            call.pool_uid,
            millis(LAPSE),
            call.trace,
            request.holder,
            request.key,
            request.priority.as_str(),
            request.batch,
            size.count as i32,
            size.min as i32,
            call.progress.resumed,
            call.most_waiters as i64,
        );
        Ok(call!(self, |db| query.fetch_optional(db).await)?.map(Ticket).ok_or(QueueFull))
    }

    /// To be called every second.
    pub async fn keep_waiting(&self, tickets: &[Ticket]) -> Result<()> {
        let query = sqlx::query!(
            "WITH mine AS MATERIALIZED (SELECT ticket FROM waiters WHERE ticket = ANY($1) FOR NO KEY UPDATE SKIP LOCKED)
             UPDATE waiters w SET alive_until = now() + $2::bigint * interval '1 millisecond'
             FROM mine, set_config('synchronous_commit', 'off', true) WHERE w.ticket = mine.ticket",
            Vec::from_iter(tickets.iter().map(|ticket| ticket.0)) as _,
            millis(LAPSE),
        );
        call!(self, |db| query.execute(db).await.map(drop))
    }

    pub async fn leave_queue(&self, ticket: Ticket) -> Result<()> {
        let query = sqlx::query!(
            "DELETE FROM waiters USING set_config('synchronous_commit', 'off', true) WHERE ticket = $1",
            ticket.0
        );
        call!(self, |db| query.execute(db).await.map(drop))
    }
}
