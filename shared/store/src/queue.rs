//! The queue of waiting callers. An entry lapses unless the replica that holds its call keeps it alive.

use crate::{Result, Store};

macro_rules! lapse {
    () => {
        "now() + interval '4 seconds'"
    };
}

impl Store {
    /// Returns a ticket, or `None` when `limit` callers wait already.
    pub async fn enqueue(&self, pool_uid: &str, limit: usize, trace: &str) -> Result<Option<i64>> {
        let query = sqlx::query_scalar(concat!(
            "INSERT INTO waiters (pool_uid, alive_until, trace) SELECT $1, ",
            lapse!(),
            ", $3 WHERE (SELECT count(*) FROM waiters WHERE pool_uid = $1 AND alive_until > now()) < $2 RETURNING ticket"
        ));
        call!(self, |db| query.bind(pool_uid).bind(limit as i64).bind(trace).fetch_optional(db).await)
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
