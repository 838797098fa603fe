//! What the provisioner has confirmed of a pool with the API server. Nothing that the bus says can start a pod.

use sqlx::types::Json;
use sqlx::{Connection, PgConnection};
use warmpod_model::{Cause, Pool, PoolReport};

use crate::{Result, Store, planning};

/// What a plan found to be unconfirmed.
#[derive(Clone, Copy, Debug)]
pub struct Confirmation {
    /// The latest request to list the pool's pods, if it is not yet met.
    pub recount: Option<i64>,
    /// The current revision has proved to work.
    pub proven: bool,
}

pub(crate) async fn prove(db: &mut PgConnection, pool_uid: &str, revision: &str) -> sqlx::Result<()> {
    let query = sqlx::query(
        "UPDATE revisions SET proven = revision = $2, refusal = NULL WHERE pool_uid = $1 AND (proven OR revision = $2)",
    );
    query.bind(pool_uid).bind(revision).execute(db).await.map(drop)
}

impl Store {
    /// Makes the row say what the API server did after the row was `read`, even if that is an earlier generation.
    /// Returns false if the row has changed meanwhile.
    pub async fn correct_pool(
        &self,
        read: &Pool,
        live: &PoolReport,
        refusal: Option<&Cause>,
    ) -> Result<bool> {
        call!(self, |db| {
            let mut tx = db.begin().await?;
            planning::lock_pool(&mut tx, &read.uid).await?;
            let unchanged = sqlx::query(
                "SELECT FROM pools WHERE uid = $1 AND generation = $2 AND deleting = $3 AND (gone_at IS NOT NULL) = $4
                 FOR NO KEY UPDATE",
            );
            let unchanged =
                unchanged.bind(&read.uid).bind(read.generation).bind(read.deleting).bind(read.gone);
            if unchanged.fetch_optional(&mut *tx).await?.is_none() {
                return tx.commit().await.map(|()| false);
            }
            if let Ok((spec, template)) = &live.spec {
                let query = sqlx::query(
                    "WITH unused AS (
                         DELETE FROM revisions r WHERE pool_uid = $1 AND revision <> $2 AND NOT proven
                         AND NOT EXISTS (SELECT FROM pods WHERE pool_uid = $1 AND gone_at IS NULL AND revision = r.revision)
                     )
                     INSERT INTO revisions (pool_uid, revision, spec, template, confirmed_at, refusal)
                     VALUES ($1, $2, $3, $4, clock_timestamp(), $5)
                     ON CONFLICT (pool_uid, revision) DO UPDATE SET spec = $3, confirmed_at = clock_timestamp(), refusal = $5",
                );
                let query = query.bind(&live.uid).bind(&spec.revision).bind(Json(spec)).bind(template);
                query.bind(refusal.map(Json)).execute(&mut *tx).await?;
            }
            let query = sqlx::query(
                "UPDATE pools SET generation = $2, confirmed_generation = $2, invalid = $3, deleting = $4, gone_at = NULL,
                     (spec, template) = (SELECT spec, template FROM revisions WHERE pool_uid = $1 ORDER BY confirmed_at DESC LIMIT 1)
                 WHERE uid = $1",
            );
            let query = query.bind(&live.uid).bind(live.generation).bind(live.spec.as_ref().err());
            query.bind(live.deleting).execute(&mut *tx).await?;
            tx.commit().await.map(|()| true)
        })
    }

    /// The API server does not have the pool.
    pub async fn forget_pool(&self, uid: &str) -> Result<()> {
        let query = sqlx::query(
            "UPDATE pools SET deleting = true, gone_at = coalesce(gone_at, now()), confirmed_generation = generation
             WHERE uid = $1",
        );
        call!(self, |db| query.bind(uid).execute(db).await.map(drop))
    }

    /// Has the provisioner look at these pools and list their pods, and at all others of the scope that are not
    /// gone. Returns them all.
    pub async fn ask_recount(&self, uids: &[String], scope: Option<&str>) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "UPDATE pools SET recounts_asked = recounts_asked + 1, status_published = -1
             WHERE uid = ANY(ARRAY(SELECT uid FROM pools WHERE uid = ANY($1) OR ($2 IN ('', namespace) AND gone_at IS NULL)
                                   ORDER BY uid FOR NO KEY UPDATE))
             RETURNING uid",
        );
        call!(self, |db| query.bind(uids).bind(scope).fetch_all(db).await)
    }

    pub async fn mark_recounted(&self, uid: &str, recount: i64) -> Result<()> {
        let query =
            sqlx::query("UPDATE pools SET recounts_done = greatest(recounts_done, $2) WHERE uid = $1");
        call!(self, |db| query.bind(uid).bind(recount).execute(db).await.map(drop))
    }

    /// The template of a revision that is current, proven, or still has pods.
    pub async fn template(&self, uid: &str, revision: &str) -> Result<Option<String>> {
        let query =
            sqlx::query_scalar("SELECT template FROM revisions WHERE pool_uid = $1 AND revision = $2");
        call!(self, |db| query.bind(uid).bind(revision).fetch_optional(db).await)
    }
}
