//! The queue of waiting callers. An entry lapses unless the replica that holds its call keeps it alive.

use crate::{Result, Store};

macro_rules! lapse {
    () => {
        "now() + interval '4 seconds'"
    };
}

impl Store {
    /// Returns a ticket, or `None` when `limit` callers wait already. It need not be durable: the calls
    /// that a crash of Postgres finds waiting fail anyway.
    pub async fn enqueue(&self, pool_uid: &str, limit: usize, trace: &str) -> Result<Option<i64>> {
        let query = sqlx::query_scalar(concat!(
            "INSERT INTO waiters (pool_uid, alive_until, trace) SELECT $1, ",
            lapse!(),
            ", $3 FROM set_config('synchronous_commit', 'off', true)
             WHERE (SELECT count(*) FROM waiters WHERE pool_uid = $1 AND alive_until > now()) < $2 RETURNING ticket"
        ));
        call!(self, |db| query.bind(pool_uid).bind(limit as i64).bind(trace).fetch_optional(db).await)
    }

    /// Puts a caller back in its old place, after a grant that came to nothing.
    pub async fn requeue(&self, ticket: i64, pool_uid: &str, trace: &str) -> Result<()> {
        let query = sqlx::query(concat!(
            "INSERT INTO waiters (ticket, pool_uid, alive_until, trace) OVERRIDING SYSTEM VALUE VALUES ($1, $2, ",
            lapse!(),
            ", $3) ON CONFLICT DO NOTHING"
        ));
        call!(self, |db| query.bind(ticket).bind(pool_uid).bind(trace).execute(db).await.map(drop))
    }

    /// To be called every second.
    pub async fn keep_waiting(&self, tickets: &[i64]) -> Result<()> {
        let query = sqlx::query(concat!(
            "WITH mine AS MATERIALIZED (SELECT ticket FROM waiters WHERE ticket = ANY($1) FOR NO KEY UPDATE SKIP LOCKED)
             UPDATE waiters w SET alive_until = ",
            lapse!(),
            " FROM mine WHERE w.ticket = mine.ticket"
        ));
        call!(self, |db| query.bind(tickets).execute(db).await.map(drop))
    }

    pub async fn dequeue(&self, ticket: i64) -> Result<()> {
        call!(self, |db| sqlx::query("DELETE FROM waiters WHERE ticket = $1")
            .bind(ticket)
            .execute(db)
            .await
            .map(drop))
    }
}
