use sqlx::Row;
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use warmpod_model::{Pool, PoolReport, Time};

use crate::{Result, Store};

/// Of the table `pools p`.
macro_rules! pool_columns {
    () => {
        "p.uid, p.namespace, p.name, p.generation, p.spec, p.invalid, p.deleting, p.gone_at IS NOT NULL AS gone, p.status"
    };
}
pub(crate) use pool_columns;

pub(crate) fn read_pool(row: &PgRow) -> sqlx::Result<Pool> {
    Ok(Pool {
        uid: row.try_get("uid")?,
        namespace: row.try_get("namespace")?,
        name: row.try_get("name")?,
        generation: row.try_get("generation")?,
        spec: row.try_get::<Option<Json<_>>, _>("spec")?.map(|spec| spec.0),
        invalid: row.try_get("invalid")?,
        deleting: row.try_get("deleting")?,
        gone: row.try_get("gone")?,
        status: row.try_get::<Json<_>, _>("status")?.0,
    })
}

impl Store {
    /// Returns whether the report was news. A generation only grows, and a deletion is never undone.
    pub async fn put_pool(&self, report: &PoolReport) -> Result<bool> {
        let valid = report.spec.as_ref().ok();
        let query = sqlx::query(
            "INSERT INTO pools AS p (uid, namespace, name, resource_version, generation, spec, template, invalid, deleting, gone_at)
             SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, CASE WHEN $10 THEN now() END
             WHERE NOT EXISTS (SELECT FROM pools WHERE uid = $1 AND generation >= $5 AND deleting >= $9
                                                   AND (gone_at IS NOT NULL) >= $10)
             ON CONFLICT (uid) DO UPDATE SET
                 generation = greatest(p.generation, $5),
                 spec       = CASE WHEN $5 > p.generation THEN coalesce($6, p.spec) ELSE p.spec END,
                 template   = CASE WHEN $5 > p.generation THEN coalesce($7, p.template) ELSE p.template END,
                 invalid    = CASE WHEN $5 > p.generation THEN $8 ELSE p.invalid END,
                 deleting   = p.deleting OR $9,
                 gone_at    = coalesce(p.gone_at, excluded.gone_at)",
        )
        .bind(&report.uid)
        .bind(&report.namespace)
        .bind(&report.name)
        .bind(report.version as i64)
        .bind(report.generation)
        .bind(valid.map(|(spec, _)| Json(spec)))
        .bind(valid.map(|(_, template)| template))
        .bind(report.spec.as_ref().err())
        .bind(report.deleting)
        .bind(report.gone);
        Ok(call!(self, |db| query.execute(db).await)?.rows_affected() > 0)
    }

    /// Marks as gone the pools of a scope that existed by `version` and are not among `present`.
    pub async fn keep_pools(&self, scope: &str, version: u64, present: &[String]) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "UPDATE pools SET deleting = true, gone_at = now()
             WHERE $1 IN ('', namespace) AND gone_at IS NULL AND resource_version <= $2 AND uid <> ALL($3)
             RETURNING uid",
        );
        call!(self, |db| query.bind(scope).bind(version as i64).bind(present).fetch_all(db).await)
    }

    pub async fn record_view(&self, scope: &str, at: Time) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO views AS v VALUES ($1, least(from_unix_ms($2), now()))
             ON CONFLICT (scope) DO UPDATE SET seen_at = excluded.seen_at WHERE v.seen_at < excluded.seen_at",
        );
        call!(self, |db| query.bind(scope).bind(at.0).execute(db).await.map(drop))
    }

    pub async fn pool(&self, uid: &str) -> Result<Option<Pool>> {
        let query =
            sqlx::query(concat!("SELECT ", pool_columns!(), " FROM pools p WHERE uid = $1")).bind(uid);
        call!(self, |db| query.try_map(|row| read_pool(&row)).fetch_optional(db).await)
    }

    /// Whether a pool of this name exists, or did within the retention.
    pub async fn knows_pool(&self, namespace: &str, name: &str) -> Result<bool> {
        let query =
            sqlx::query_scalar("SELECT EXISTS (SELECT FROM pools WHERE namespace = $1 AND name = $2)");
        call!(self, |db| query.bind(namespace).bind(name).fetch_one(db).await)
    }

    pub async fn list_pools(&self, namespace: &str, after: &str, limit: usize) -> Result<Vec<Pool>> {
        let query = sqlx::query(concat!(
            "SELECT ",
            pool_columns!(),
            " FROM pools p WHERE namespace = $1 AND name > $2 AND gone_at IS NULL ORDER BY name LIMIT $3"
        ));
        let query = query.bind(namespace).bind(after).bind(limit as i64);
        call!(self, |db| query.try_map(|row| read_pool(&row)).fetch_all(db).await)
    }

    /// The UIDs of the pools that exist, may exist again, or still have pods.
    pub async fn pools_to_plan(&self) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT uid FROM pools p
             WHERE gone_at IS NULL OR (recounts_asked > greatest(recounts_done, 1)) OR EXISTS (SELECT FROM pods WHERE pool_uid = p.uid AND gone_at IS NULL)",
        );
        call!(self, |db| query.fetch_all(db).await)
    }
}
