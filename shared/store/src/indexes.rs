//! The indexes on tables that hold history. A migration would stop every grant while it built them, so they are built
//! in the background. No query needs them to be right, only to be fast.

use sqlx::{AssertSqlSafe, Connection, Executor};

use crate::{Result, Store};

/// Each with its name. An index whose definition changes takes a new one.
const INDEXES: &[(&str, &str)] = &[
    ("pods_on_offer", "pods (pool_uid, revision, proved_at) WHERE grantable"),
    ("leases_live", r#"leases (namespace, pool COLLATE "C", id) WHERE ended_at IS NULL"#),
    ("leases_by_holder", r#"leases (namespace, holder, pool COLLATE "C", id) WHERE ended_at IS NULL"#),
    (
        "leases_by_batch",
        "leases (pool_uid, holder, batch_key) WHERE ended_at IS NULL AND batch_key IS NOT NULL",
    ),
];

impl Store {
    /// Builds those that are missing, unless another process is doing so. Grants go on meanwhile.
    pub async fn build_indexes(&self) -> Result<()> {
        if call!(self, |db| missing(db).await)?.is_empty() {
            return Ok(());
        }
        let mut db = self.connect().await?;
        // Whoever waited for this lock would hold a snapshot, for which the build would wait in turn.
        let lock =
            sqlx::query_scalar!(r#"SELECT pg_try_advisory_lock(hashtextextended('indexes', 0)) AS "won!""#);
        if lock.fetch_one(&mut db).await? {
            for (name, definition) in missing(&mut db).await? {
                tracing::info!(name, "building an index");
                // A build that was cut short leaves an invalid one.
                db.execute(AssertSqlSafe(format!("DROP INDEX CONCURRENTLY IF EXISTS {name}"))).await?;
                db.execute(AssertSqlSafe(format!("CREATE INDEX CONCURRENTLY {name} ON {definition}")))
                    .await?;
            }
        }
        Ok(db.close().await?)
    }
}

async fn missing(db: &mut sqlx::PgConnection) -> sqlx::Result<Vec<(&'static str, &'static str)>> {
    let names = Vec::from_iter(INDEXES.iter().map(|(name, _)| *name));
    let query = sqlx::query_scalar!(
        r#"SELECT name AS "name!" FROM unnest($1::text[]) AS name
           WHERE EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(name) AND indisvalid)"#,
        &names as _
    );
    let built = query.fetch_all(db).await?;
    Ok(INDEXES.iter().copied().filter(|(name, _)| built.iter().all(|it| it != name)).collect())
}
