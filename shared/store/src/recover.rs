//! Makes a database safe that went back in time: it may have lost a lease on any pod.

use sqlx::types::Json;
use sqlx::{Connection, PgConnection, query, query_as, query_scalar};
use warmpod_model::{Fact, Pod, PodKey, Time};

use crate::fold::apply_locked;
use crate::{PodFact, Result, Store};

const PODS_AT_ONCE: i64 = 500;

type Statement = sqlx::query::Query<'static, sqlx::Postgres, sqlx::postgres::PgArguments>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// With how many pods stay for a holder that they may have.
    Done { kept: usize },
    /// A recovery or a purge has forgiven more since the loss was found, so the evidence must be weighed again.
    Outdated,
}

impl Store {
    /// Takes every pod on record out of use, and returns how many stay for a holder that they may have.
    pub async fn recover(&self) -> Result<usize> {
        self.begin_recovery(None).await?;
        self.finish_recovery().await
    }

    /// Recovers from a loss that was found while `forgiven_before` had this value.
    pub async fn recover_once(&self, forgiven_before: Time) -> Result<Recovery> {
        if !self.begin_recovery(Some(forgiven_before)).await? {
            return Ok(Recovery::Outdated);
        }
        Ok(Recovery::Done { kept: self.finish_recovery().await? })
    }

    async fn begin_recovery(&self, forgiven_before: Option<Time>) -> Result<bool> {
        let begin = query!(
            "UPDATE continuity SET run = NULL, recovering = true, forgiven_before = greatest(forgiven_before, now())
             WHERE singleton AND unix_ms(forgiven_before) = coalesce($1, unix_ms(forgiven_before))",
            forgiven_before.map(|time| time.0)
        );
        Ok(call!(self, |db| begin.execute(db).await)?.rows_affected() > 0)
    }

    /// Any number of processes may do this at once, and one finishes what another began.
    async fn finish_recovery(&self) -> Result<usize> {
        self.while_recovering([
            // A reservation may have become a lease since, and must not expire under its holder.
            query!("DELETE FROM leases WHERE slot IS NOT NULL AND state = 'RESERVED'"),
            // Grants stop until a watcher has reported anew.
            query!("DELETE FROM views"),
            query!("DELETE FROM waiters"),
            // The provisioner finds out whose each Service is, and which pods exist.
            query!("DELETE FROM services"),
            query!("UPDATE pools SET status_published = -1, recounts_asked = recounts_asked + 1 WHERE gone_at IS NULL"),
        ])
        .await?;
        let mut kept = 0;
        for uid in self.pools_to_plan().await? {
            let Some(spec) = self.pool(&uid).await?.and_then(|pool| pool.spec) else { continue };
            let mut after = String::new();
            loop {
                let query = query_as!(
                    PodKey,
                    "SELECT namespace, name FROM pods WHERE pool_uid = $1 AND gone_at IS NULL AND name > $2 ORDER BY name LIMIT $3",
                    uid,
                    after,
                    PODS_AT_ONCE
                );
                let keys = call!(self, |db| query.fetch_all(db).await)?;
                let Some(last) = keys.last() else { break };
                after.clone_from(&last.name);
                let fact = Fact::Restored { max_duration: spec.max_duration };
                let tell = |pod| PodFact { pod, fact: fact.clone(), trace: String::new() };
                kept += self.set_aside(&Vec::from_iter(keys.into_iter().map(tell))).await?;
            }
        }
        self.while_recovering([
            // The time moves on, so that a cache that saw this recovery under way does not begin another.
            query!(
                "UPDATE continuity SET run = server_run(), lineage = server_lineage(), recovering = false,
                     forgiven_before = forgiven_before + interval '1 millisecond'"
            ),
            query!("DELETE FROM caches WHERE run <> server_run()"),
            // What the pods did since the backup is lost, and the meter must not count them as they were then.
            query!(
                "UPDATE meter SET until = moved.until, since = least(since, moved.until),
                     last_event = (SELECT coalesce(max(id), 0) FROM events)
                 FROM (SELECT from_unix_ms(unix_ms(clock_timestamp()))) AS moved (until) WHERE singleton"
            ),
            // As when the database is trusted, every lease gets a whole ttl.
            query!("UPDATE heartbeat SET resumed_at = clock_timestamp()"),
        ])
        .await?;
        Ok(kept)
    }

    async fn while_recovering<const N: usize>(&self, statements: [Statement; N]) -> Result<()> {
        call!(self, |db| {
            let mut tx = db.begin().await?;
            if is_recovering(&mut tx).await? {
                for statement in statements {
                    statement.execute(&mut *tx).await?;
                }
            }
            tx.commit().await
        })
    }

    async fn set_aside(&self, facts: &[PodFact]) -> Result<usize> {
        call!(self, |db| {
            let mut tx = db.begin().await?;
            let mut kept = 0;
            if is_recovering(&mut tx).await? {
                kept = apply_locked(&mut tx, &Vec::from_iter(facts)).await?.len();
            }
            tx.commit().await.map(|()| kept)
        })
    }

    /// The single-use pods that were set aside with the labels of these leases, which are not on record.
    pub async fn pods_of_lost_leases(&self, namespace: &str, leases: &[&str]) -> Result<Vec<Pod>> {
        let query = query_scalar!(
            r#"SELECT doc AS "doc: Json<Pod>" FROM pods WHERE gone_at IS NULL AND NOT grantable AND namespace = $1
             AND pool_uid IN (SELECT uid FROM pools WHERE namespace = $1) AND state IN ('Starting', 'Ready', 'Suspect')
             AND doc->'seen'->>'lease_label' = ANY($2) AND doc->>'maybe_held_until' IS NOT NULL AND doc->>'slots' IS NULL"#,
            namespace,
            leases as _
        );
        Ok(call!(self, |db| query.fetch_all(db).await)?.into_iter().map(|pod| pod.0).collect())
    }
}

/// It stays so until the transaction ends.
async fn is_recovering(db: &mut PgConnection) -> sqlx::Result<bool> {
    query_scalar!("SELECT recovering FROM continuity WHERE singleton FOR UPDATE").fetch_one(db).await
}
