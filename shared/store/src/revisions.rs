//! What the provisioner has confirmed of a pool with the API server. Nothing that the bus says can start a pod.

use sqlx::types::Json;
use sqlx::{Connection, PgConnection};
use warmpod_model::{Cause, Pool, PoolReport};

use crate::{Result, Store, pools};

/// What a plan found to be unconfirmed.
#[derive(Clone, Copy, Debug)]
pub struct Confirmation {
    /// The latest request to list the pool's pods, if it is not yet met.
    pub recount: Option<i64>,
    /// The current revision has proved to work.
    pub proven: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Correction {
    Made,
    /// The row already said so.
    Needless,
    /// The row has changed since it was read, and may be newer than what the API server said.
    Overtaken,
}

pub(crate) async fn prove(db: &mut PgConnection, pool_uid: &str, revision: &str) -> sqlx::Result<()> {
    let query = sqlx::query!(
        "UPDATE revisions SET proven = revision = $2, refusal = NULL WHERE pool_uid = $1 AND (proven OR revision = $2)",
        pool_uid,
        revision,
    );
    query.execute(db).await.map(drop)
}

/// Whether a correction would change nothing. Each pool is confirmed twice a minute, which should cost no write.
async fn is_correct(db: &mut PgConnection, live: &PoolReport, refusal: Option<&Cause>) -> sqlx::Result<bool> {
    let spec = live.spec.as_ref().ok().map(|(spec, _)| spec);
    let query = sqlx::query_scalar!(
        r#"SELECT EXISTS (
               SELECT FROM pools p
               LEFT JOIN (SELECT * FROM revisions WHERE pool_uid = $1 ORDER BY confirmed_at DESC LIMIT 1) AS latest ON true
               WHERE uid = $1 AND generation = $2 AND confirmed_generation = $2 AND deleting = $3 AND gone_at IS NULL
                 AND (p.invalid, p.spec, p.template) IS NOT DISTINCT FROM ($4::text, latest.spec, latest.template)
                 AND ($5::jsonb IS NULL OR latest.spec = $5 AND latest.refusal IS NOT DISTINCT FROM $6 AND NOT EXISTS (
                      SELECT FROM revisions r WHERE pool_uid = $1 AND revision <> latest.revision AND NOT proven
                      AND NOT EXISTS (SELECT FROM pods WHERE pool_uid = $1 AND gone_at IS NULL AND revision = r.revision)))
           ) AS "correct!""#,
        live.uid,
        live.generation,
        live.deleting,
        live.spec.as_ref().err(),
        spec.map(Json) as _,
        refusal.map(Json) as _,
    );
    query.fetch_one(db).await
}

impl Store {
    /// Makes the row say what the API server did after the row was `read`, even if that is an earlier generation.
    pub async fn correct_pool(
        &self,
        read: &Pool,
        live: &PoolReport,
        refusal: Option<&Cause>,
    ) -> Result<Correction> {
        call!(self, |db| {
            if is_correct(db, live, refusal).await? {
                return Ok(Correction::Needless);
            }
            let mut tx = db.begin().await?;
            pools::lock_pool(&mut tx, &read.uid).await?;
            let unchanged = sqlx::query!(
                "SELECT uid FROM pools WHERE uid = $1 AND generation = $2 AND deleting = $3 AND (gone_at IS NOT NULL) = $4
                 FOR NO KEY UPDATE", read.uid, read.generation, read.deleting, read.gone,
            );
            if unchanged.fetch_optional(&mut *tx).await?.is_none() {
                return tx.commit().await.map(|()| Correction::Overtaken);
            }
            if let Ok((spec, template)) = &live.spec {
                let query = sqlx::query!(
                    "WITH unused AS (
                         DELETE FROM revisions r WHERE pool_uid = $1 AND revision <> $2 AND NOT proven
                         AND NOT EXISTS (SELECT FROM pods WHERE pool_uid = $1 AND gone_at IS NULL AND revision = r.revision)
                     )
                     INSERT INTO revisions (pool_uid, revision, spec, template, confirmed_at, refusal)
                     VALUES ($1, $2, $3, $4, clock_timestamp(), $5)
                     ON CONFLICT (pool_uid, revision) DO UPDATE SET spec = $3, confirmed_at = clock_timestamp(), refusal = $5", live.uid, spec.revision, Json(spec) as _, template, refusal.map(Json) as _,
);
                query.execute(&mut *tx).await?;
            }
            let query = sqlx::query!(
                "UPDATE pools SET generation = $2, confirmed_generation = $2, invalid = $3, deleting = $4, gone_at = NULL,
                     (spec, template) = (SELECT spec, template FROM revisions WHERE pool_uid = $1 ORDER BY confirmed_at DESC LIMIT 1)
                 WHERE uid = $1", live.uid, live.generation, live.spec.as_ref().err(), live.deleting,
);
            query.execute(&mut *tx).await?;
            tx.commit().await.map(|()| Correction::Made)
        })
    }

    /// The API server does not have the pool.
    pub async fn forget_pool(&self, uid: &str) -> Result<()> {
        let query = sqlx::query!(
            "UPDATE pools SET deleting = true, gone_at = coalesce(gone_at, now()), confirmed_generation = generation
             WHERE uid = $1", uid,
        );
        call!(self, |db| query.execute(db).await.map(drop))
    }

    /// Has the provisioner look at these pools and list their pods, and at all others of the scope that are not
    /// gone. Returns them all.
    pub async fn ask_recount(&self, uids: &[String], scope: Option<&str>) -> Result<Vec<String>> {
        let query = sqlx::query_scalar!(
            "UPDATE pools SET recounts_asked = recounts_asked + 1, status_published = -1
             WHERE uid = ANY(ARRAY(SELECT uid FROM pools WHERE uid = ANY($1) OR ($2 IN ('', namespace) AND gone_at IS NULL)
                                   ORDER BY uid FOR NO KEY UPDATE))
             RETURNING uid", uids, scope,
        );
        call!(self, |db| query.fetch_all(db).await)
    }

    pub async fn mark_recounted(&self, uid: &str, recount: i64) -> Result<()> {
        let query = sqlx::query!(
            "UPDATE pools SET recounts_done = greatest(recounts_done, $2) WHERE uid = $1",
            uid,
            recount
        );
        call!(self, |db| query.execute(db).await.map(drop))
    }

    /// The template of a revision that is current, proven, or still has pods.
    pub async fn template(&self, uid: &str, revision: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar!(
            "SELECT template FROM revisions WHERE pool_uid = $1 AND revision = $2",
            uid,
            revision
        );
        call!(self, |db| query.fetch_optional(db).await)
    }
}
