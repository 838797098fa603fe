//! The indexes on tables that hold history. A migration would stop every grant while it built them, so they are built
//! in the background. No query needs them to be right, only to be fast.

use sqlx::{AssertSqlSafe, Connection, Executor};

use crate::{Result, Store};

/// Each with its name. An index whose definition changes takes a new one.
///
/// The collation "POSIX" sorts as "C" does, and keeps an index to the queries that name it. On a namespace, it keeps the
/// planner from reading a whole list to find one row, as it might with the statistics of an empty table. On an ID, it
/// keeps the planner from looking for one holder's leases among everybody's.
///
/// By the statistics of an idle time, an index of all live rows is empty, and reading it whole to find one row costs
/// nothing. So those here have a further condition, which keeps each to its own queries. Only a query that compares a
/// column implies that it `IS NOT NULL`.
const INDEXES: &[(&str, &str)] = &[
    ("pods_on_offer", "pods (pool_uid, revision, proved_at) WHERE grantable AND gone_at IS NULL"),
    (
        "pods_uncounted",
        "pods (pool_uid) WHERE counted_version IS DISTINCT FROM version AND (gone_at IS NULL OR counted IS NOT NULL)",
    ),
    (
        "pods_counted_free",
        "pods (pool_uid, (counted->'group'), ((counted->>'turn')::bigint)) WHERE counted->>'group' IS NOT NULL",
    ),
    (
        "pods_counted_until",
        "pods (pool_uid, ((counted->>'until')::bigint)) WHERE counted->>'until' IS NOT NULL",
    ),
    // By `state`, so that no other index of live leases can stand in for it.
    (
        "leases_uncounted",
        "leases (pool_uid) WHERE state IN ('ACTIVE', 'RESERVED') AND NOT shared AND NOT counted",
    ),
    ("leases_by_expiry", "leases (expires_at) WHERE ended_at IS NULL AND expires_at IS NOT NULL"),
    (
        "leases_live",
        r#"leases (namespace, pool COLLATE "C", id) WHERE ended_at IS NULL AND state <> 'RESERVED'"#,
    ),
    (
        "leases_by_holder",
        r#"leases (namespace, holder, pool COLLATE "C", id COLLATE "POSIX")
           WHERE ended_at IS NULL AND namespace IS NOT NULL AND holder IS NOT NULL"#,
    ),
    (
        "leases_by_batch",
        "leases (pool_uid, holder, batch_key) WHERE ended_at IS NULL AND batch_key IS NOT NULL",
    ),
    ("leases_past", r#"leases (namespace COLLATE "POSIX", pool COLLATE "C", id) WHERE ended_at IS NOT NULL"#),
    (
        "leases_past_by_holder",
        r#"leases (namespace COLLATE "POSIX", holder, pool COLLATE "C", id COLLATE "POSIX") WHERE ended_at IS NOT NULL"#,
    ),
    (
        "pods_listed",
        r#"pods (namespace COLLATE "POSIX", pool COLLATE "C", name) WHERE gone_at IS NULL AND namespace IS NOT NULL"#,
    ),
    ("pods_past", r#"pods (namespace COLLATE "POSIX", pool COLLATE "C", name) WHERE gone_at IS NOT NULL"#),
    ("events_by_namespace", "events (namespace, id) WHERE published"),
    ("events_by_pool", r#"events (namespace, pool COLLATE "C", id) WHERE published"#),
];
/// A migration's index, which is dropped once `leases_by_expiry` can take its place.
const REPLACED: &str = "leases_due";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Indexes {
    Complete,
    /// Another process is building them.
    UnderWay,
}

impl Store {
    /// Builds those that are missing, unless another process is doing so. Grants go on meanwhile.
    pub async fn build_indexes(&self) -> Result<Indexes> {
        let is_dropped = sqlx::query_scalar!(r#"SELECT to_regclass($1) IS NULL AS "dropped!""#, REPLACED);
        if call!(self, |db| Ok(missing(db).await?.is_empty() && is_dropped.fetch_one(db).await?))? {
            return Ok(Indexes::Complete);
        }
        let mut db = self.connect().await?;
        // Whoever waited for this lock would hold a snapshot, for which the build would wait in turn.
        let lock =
            sqlx::query_scalar!(r#"SELECT pg_try_advisory_lock(hashtextextended('indexes', 0)) AS "won!""#);
        let won = lock.fetch_one(&mut db).await?;
        if won {
            // A limit that is set for the database or the role would cut every attempt short.
            db.execute("SET statement_timeout = 0; SET lock_timeout = 0").await?;
            for (name, definition) in missing(&mut db).await? {
                tracing::info!(name, "building an index");
                // A build that was cut short leaves an invalid one.
                db.execute(AssertSqlSafe(format!("DROP INDEX CONCURRENTLY IF EXISTS {name}"))).await?;
                db.execute(AssertSqlSafe(format!("CREATE INDEX CONCURRENTLY {name} ON {definition}")))
                    .await?;
            }
            db.execute(AssertSqlSafe(format!("DROP INDEX CONCURRENTLY IF EXISTS {REPLACED}"))).await?;
        }
        db.close().await?;
        Ok(if won { Indexes::Complete } else { Indexes::UnderWay })
    }
}

pub(crate) async fn missing(db: &mut sqlx::PgConnection) -> sqlx::Result<Vec<(&'static str, &'static str)>> {
    let names = Vec::from_iter(INDEXES.iter().map(|(name, _)| *name));
    let query = sqlx::query_scalar!(
        r#"SELECT name AS "name!" FROM unnest($1::text[]) AS name
           WHERE EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(name) AND indisvalid)"#,
        &names as _
    );
    let built = query.fetch_all(db).await?;
    Ok(INDEXES.iter().copied().filter(|(name, _)| built.iter().all(|it| it != name)).collect())
}
