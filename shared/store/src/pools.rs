//! Pools' rows, as the watchers report them.

use sqlx::PgConnection;
use sqlx::types::Json;
use warmpod_model::{Pool, PoolReport, PoolSpec, PoolStatus, Time};

use crate::{Result, Store};

/// For `query_as!`, or from a JSON object of these columns.
#[derive(Debug, serde::Deserialize)]
pub(crate) struct PoolRow {
    pub uid: String,
    pub namespace: String,
    pub name: String,
    pub generation: i64,
    pub spec: Option<Json<PoolSpec>>,
    pub invalid: Option<String>,
    pub deleting: bool,
    pub gone: bool,
    pub status: Json<PoolStatus>,
}

impl From<PoolRow> for Pool {
    fn from(row: PoolRow) -> Pool {
        let PoolRow { uid, namespace, name, generation, spec, invalid, deleting, gone, status } = row;
        let (spec, status) = (spec.map(|spec| spec.0), status.0);
        Pool { uid, namespace, name, generation, spec, invalid, deleting, gone, status }
    }
}

/// A query for [`PoolRow`]s, from its `WHERE` on.
macro_rules! select_pools {
    ($tail:literal $(, $argument:expr)*) => {
        sqlx::query_as!(
            PoolRow,
            r#"SELECT uid, namespace, name, generation, spec AS "spec: _", invalid, deleting,
                      gone_at IS NOT NULL AS "gone!", status AS "status: _" FROM pools "# + $tail
            $(, $argument)*
        )
    };
}

/// Those that are not gone.
pub(crate) async fn present(db: &mut PgConnection) -> sqlx::Result<Vec<Pool>> {
    Ok(select_pools!("WHERE gone_at IS NULL").fetch_all(db).await?.into_iter().map(Pool::from).collect())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reported {
    News,
    /// The row already says as much, or something later.
    Known,
}

/// Advisory, because locking the row itself would make every idle plan a write.
pub(crate) async fn lock_pool(db: &mut PgConnection, uid: &str) -> sqlx::Result<()> {
    sqlx::query!("SELECT FROM pg_advisory_xact_lock(hashtextextended($1, 0))", uid)
        .execute(db)
        .await
        .map(drop)
}

impl Store {
    /// A generation only grows, and a deletion is never undone. A valid reading of a generation replaces an invalid
    /// one, which may be that of an older release that does not know one of its fields.
    pub async fn put_pool(&self, report: &PoolReport) -> Result<Reported> {
        let valid = report.spec.as_ref().ok();
        let query = sqlx::query!(
            "INSERT INTO pools AS p (uid, namespace, name, resource_version, generation, spec, template, invalid, deleting, gone_at)
             SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, CASE WHEN $10 THEN now() END
             WHERE NOT EXISTS (SELECT FROM pools WHERE uid = $1 AND deleting >= $9 AND (gone_at IS NOT NULL) >= $10
                                                   AND (generation, invalid IS NULL) >= ($5, $8::text IS NULL))
             ON CONFLICT (uid) DO UPDATE SET
                 generation = greatest(p.generation, $5),
                 spec       = CASE WHEN ($5, $8 IS NULL) > (p.generation, p.invalid IS NULL)
                                   THEN coalesce($6, p.spec) ELSE p.spec END,
                 template   = CASE WHEN ($5, $8 IS NULL) > (p.generation, p.invalid IS NULL)
                                   THEN coalesce($7, p.template) ELSE p.template END,
                 invalid    = CASE WHEN ($5, $8 IS NULL) > (p.generation, p.invalid IS NULL) THEN $8 ELSE p.invalid END,
                 confirmed_generation = CASE WHEN $5 = p.generation AND $8 IS NULL AND p.invalid IS NOT NULL
                                             THEN 0 ELSE p.confirmed_generation END,
                 deleting   = p.deleting OR $9,
                 gone_at    = coalesce(p.gone_at, excluded.gone_at)",
            report.uid, report.namespace, report.name, report.version as i64, report.generation,
            valid.map(|(spec, _)| Json(spec)) as _, valid.map(|(_, template)| template), report.spec.as_ref().err(),
            report.deleting, report.gone,
        );
        let written = call!(self, |db| query.execute(db).await)?.rows_affected();
        self.put_pool_metadata(report).await?;
        Ok(if written > 0 { Reported::News } else { Reported::Known })
    }

    /// A report that comes late changes nothing. But versions go back when etcd is restored, so after a minute any
    /// report is believed, and the watcher's next full report repairs what that gets wrong.
    async fn put_pool_metadata(&self, report: &PoolReport) -> Result<()> {
        let Some(metadata) = &report.metadata else { return Ok(()) };
        let query = sqlx::query!(
            "INSERT INTO pool_metadata AS m SELECT uid, $2, from_unix_ms($3), $4, now() FROM pools
             WHERE uid = $1 AND NOT EXISTS (SELECT FROM pool_metadata WHERE pool_uid = $1 AND labels = $2)
             ON CONFLICT (pool_uid) DO UPDATE SET labels = $2, resource_version = $4, written_at = now()
             WHERE m.resource_version <= $4 OR m.written_at < now() - interval '1 minute'",
            report.uid,
            Json(&metadata.labels) as _,
            metadata.created_at.0,
            report.version as i64,
        );
        call!(self, |db| query.execute(db).await.map(drop))
    }

    /// Marks as gone the pools of a scope that existed by `version` and are not among `present`.
    pub async fn keep_pools(&self, scope: &str, version: u64, present: &[String]) -> Result<Vec<String>> {
        let query = sqlx::query_scalar!(
            "UPDATE pools SET deleting = true, gone_at = now()
             WHERE $1 IN ('', namespace) AND gone_at IS NULL AND resource_version <= $2 AND uid <> ALL($3)
             RETURNING uid",
            scope,
            version as i64,
            present,
        );
        call!(self, |db| query.fetch_all(db).await)
    }

    pub async fn record_view(&self, scope: &str, at: Time) -> Result<()> {
        let query = sqlx::query!(
            "INSERT INTO views AS v VALUES ($1, least(from_unix_ms($2), now()))
             ON CONFLICT (scope) DO UPDATE SET seen_at = excluded.seen_at WHERE v.seen_at < excluded.seen_at",
            scope,
            at.0,
        );
        call!(self, |db| query.execute(db).await.map(drop))
    }

    pub async fn pool(&self, uid: &str) -> Result<Option<Pool>> {
        let query = select_pools!("WHERE uid = $1", uid);
        Ok(call!(self, |db| query.fetch_optional(db).await)?.map(Pool::from))
    }

    /// The UIDs of the pools that exist, may exist again, or still have pods.
    pub async fn pools_to_plan(&self) -> Result<Vec<String>> {
        let query = sqlx::query_scalar!(
            "SELECT uid FROM pools p
             WHERE gone_at IS NULL OR (recounts_asked > greatest(recounts_done, 1)) OR EXISTS (SELECT FROM pods WHERE pool_uid = p.uid AND gone_at IS NULL)",
        );
        call!(self, |db| query.fetch_all(db).await)
    }
}
