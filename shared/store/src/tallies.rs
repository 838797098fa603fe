//! Keeps a large pool's [`Tally`] equal to the sum of its pods' entries. Only a plan writes here, under the pool's lock.

use std::collections::BTreeSet;

use serde::Serialize;
use sqlx::PgConnection;
use sqlx::types::Json;
use warmpod_model::tally::{Entry, MOST_UNCOUNTED, Tally};
use warmpod_model::{Pod, Pool, Time};

use crate::indexes;

/// A grant passes over a pod whose entry is being written, so one plan writes no more than this.
const MOST_REWRITES: usize = 256;

/// The tally as a plan found it, and the entries that are to be written.
pub(crate) struct Counting {
    /// The sum of the entries on record, of the pods that were read and of the others.
    total: Tally,
    /// Of the pods that were not read.
    pub rest: Tally,
    stored: Option<Tally>,
    /// Every pod was read, so the stored tally is not relied on.
    whole: bool,
    /// The pool's spec, as far as entries may depend on it.
    basis: Option<serde_json::Value>,
    corrections: Vec<Rewrite>,
    newcomers: Vec<Rewrite>,
}

/// A pod's row, as far as the tally goes.
pub(crate) struct Counted {
    pub entry: Option<Entry>,
    pub entry_version: Option<i64>,
    pub version: i64,
}

#[derive(Serialize)]
struct Rewrite {
    name: String,
    version: i64,
    entry: Option<Entry>,
    lease: Option<String>,
    #[serde(skip)]
    previous: Option<Entry>,
}

impl Counting {
    pub fn new(stored: Option<Tally>, whole: bool, basis: Option<serde_json::Value>) -> Counting {
        let total = stored.clone().filter(|_| !whole).unwrap_or_default();
        let (corrections, newcomers) = (Vec::new(), Vec::new());
        Counting { rest: total.clone(), total, stored, whole, basis, corrections, newcomers }
    }

    /// Takes note of a pod that was read.
    pub fn note(&mut self, pod: &Pod, row: Counted, pool: &Pool, now: Time) {
        match &row.entry {
            Some(entry) if self.whole => self.total.add(entry),
            Some(entry) => self.rest.remove(entry),
            None => {}
        }
        let entry = Entry::of(pod, pool, now);
        let lease = entry.as_ref().and(pod.sole_holder()).map(String::from);
        // A held pod that has not changed is read only because its lease was locked when it was counted.
        let is_right = entry == row.entry
            && (entry.is_none() || row.entry_version == Some(row.version))
            && (lease.is_none() || self.whole);
        if !is_right {
            let list = if row.entry.is_some() { &mut self.corrections } else { &mut self.newcomers };
            list.push(Rewrite {
                name: pod.name.clone(),
                version: row.version,
                entry,
                lease,
                previous: row.entry,
            });
        }
    }

    /// A row that is locked is left for the next plan, which is right either way: it reads the row again.
    pub async fn write(self, db: &mut PgConnection, pool: &Pool) -> sqlx::Result<()> {
        let Counting { mut total, stored, whole, basis, corrections: mut rewrites, newcomers, .. } = self;
        // Without its indexes, a plan that looks for what has changed would read the whole history.
        if newcomers.len() > MOST_UNCOUNTED && (stored.is_some() || indexes::missing(db).await?.is_empty()) {
            rewrites.extend(newcomers);
        }
        if rewrites.is_empty() && !(whole && (stored.is_some() || total.pods() > 0)) {
            return Ok(());
        }
        let written =
            write_entries(db, &pool.namespace, &rewrites[..rewrites.len().min(MOST_REWRITES)]).await?;
        for rewrite in rewrites.iter().filter(|rewrite| written.contains(&rewrite.name)) {
            rewrite.previous.iter().for_each(|entry| total.remove(entry));
            rewrite.entry.iter().for_each(|entry| total.add(entry));
        }
        if total.pods() == 0 {
            return sqlx::query!("DELETE FROM tallies WHERE pool_uid = $1", pool.uid)
                .execute(db)
                .await
                .map(drop);
        }
        // An entry that an edit of the pool made wrong is found only by reading every pod.
        let recounted = whole
            && rewrites.iter().all(|rewrite| rewrite.previous.is_none() || written.contains(&rewrite.name));
        let query = sqlx::query!(
            "INSERT INTO tallies AS t (pool_uid, tally, basis, recounted_at) VALUES ($1, $2, $3, now())
             ON CONFLICT (pool_uid) DO UPDATE SET tally = $2, basis = CASE WHEN $4 THEN $3 ELSE t.basis END,
                 recounted_at = CASE WHEN $4 THEN now() ELSE t.recounted_at END",
            pool.uid,
            Json(&total) as _,
            basis.unwrap_or_default(),
            recounted,
        );
        query.execute(db).await.map(drop)
    }
}

/// Returns the names of the pods whose rows were not locked. It leaves `version` alone, so that no reading is outdated by it.
async fn write_entries(
    db: &mut PgConnection,
    namespace: &str,
    rewrites: &[Rewrite],
) -> sqlx::Result<BTreeSet<String>> {
    let query = sqlx::query_scalar!(
        r#"WITH locked AS MATERIALIZED (
               SELECT r.*, tid FROM jsonb_to_recordset($2) AS r (name text, version bigint, entry jsonb, lease text),
               LATERAL (SELECT ctid AS tid FROM pods WHERE namespace = $1 AND name = r.name FOR NO KEY UPDATE SKIP LOCKED) AS pod
           ), noted AS (
               UPDATE leases SET counted = true WHERE id = ANY(ARRAY(
                   SELECT id FROM leases WHERE id = ANY(ARRAY(SELECT lease FROM locked WHERE lease IS NOT NULL))
                   AND NOT counted FOR NO KEY UPDATE SKIP LOCKED))
           )
           UPDATE pods p SET counted = r.entry, counted_version = CASE WHEN r.entry IS NOT NULL THEN r.version END,
               -- No label follows the grant of a recycled pod that has one, and readings would go on stepping over it.
               grantable = p.grantable AND NOT (r.lease IS NOT NULL AND p.version = r.version)
           FROM locked r WHERE p.ctid = r.tid RETURNING p.name AS "name!""#,
        namespace,
        Json(rewrites) as _,
    );
    Ok(query.fetch_all(db).await?.into_iter().collect())
}
