//! Makes a database safe that went back in time: it may have lost a lease on any pod.

use sqlx::Connection;
use warmpod_model::{Fact, Pod, PodKey, Time};

use crate::fold::apply_locked;
use crate::{PodFact, Result, Store};

const PODS_AT_ONCE: i64 = 500;

impl Store {
    /// Takes every pod on record out of use, and returns how many stay for a holder that they may have.
    pub async fn recover(&self) -> Result<usize> {
        self.recover_once(None).await
    }

    /// Any number of processes may recover at once, and one finishes what another began. With `forgiven_before`
    /// as it was when the loss was found, this does nothing if that loss has been dealt with since.
    pub async fn recover_once(&self, forgiven_before: Option<Time>) -> Result<usize> {
        let begin = sqlx::query(
            "UPDATE continuity SET run = NULL, recovering = true, forgiven_before = greatest(forgiven_before, now())
             WHERE singleton AND unix_ms(forgiven_before) = coalesce($1, unix_ms(forgiven_before))",
        );
        call!(self, |db| begin.bind(forgiven_before.map(|time| time.0)).execute(db).await)?;
        // A reservation may have become a lease since, and must not expire under its holder. Grants stop until a
        // watcher has reported anew. The provisioner finds out which pods exist, and whose each Service is.
        let forget = "DELETE FROM leases WHERE ended_at IS NULL AND state = 'RESERVED';
                      DELETE FROM views; DELETE FROM waiters; DELETE FROM services;
                      UPDATE pools SET status_published = -1, recounts_asked = recounts_asked + 1 WHERE gone_at IS NULL";
        self.while_recovering(forget).await?;
        let mut kept = 0;
        for uid in self.pools_to_plan().await? {
            let Some(spec) = self.pool(&uid).await?.and_then(|pool| pool.spec) else { continue };
            let mut after = String::new();
            loop {
                let query = sqlx::query_as(
                    "SELECT namespace, name FROM pods WHERE pool_uid = $1 AND gone_at IS NULL AND name > $2 ORDER BY name LIMIT $3",
                );
                let keys: Vec<(String, String)> =
                    call!(self, |db| query.bind(&uid).bind(&after).bind(PODS_AT_ONCE).fetch_all(db).await)?;
                let Some((_, last)) = keys.last() else { break };
                after.clone_from(last);
                let fact = Fact::Restored { max_duration: spec.max_duration };
                let tell = |(namespace, name)| PodFact {
                    pod: PodKey { namespace, name },
                    fact: fact.clone(),
                    trace: String::new(),
                };
                kept += self.set_aside(&Vec::from_iter(keys.into_iter().map(tell))).await?;
            }
        }
        self.while_recovering(
            "UPDATE continuity SET run = server_run(), lineage = server_lineage(), recovering = false;
             DELETE FROM caches WHERE run <> server_run()",
        )
        .await?;
        Ok(kept)
    }

    async fn while_recovering(&self, statements: &'static str) -> Result<()> {
        call!(self, |db| {
            let mut tx = db.begin().await?;
            if is_recovering(&mut tx).await? {
                sqlx::Executor::execute(&mut *tx, statements).await?;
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

    /// The single-use pod that was set aside with the label of a lease that is not on record.
    pub async fn pod_of_lost_lease(&self, namespace: &str, lease: &str) -> Result<Option<Pod>> {
        let query = sqlx::query_scalar(
            "SELECT doc FROM pods WHERE gone_at IS NULL AND NOT grantable AND namespace = $1
             AND pool_uid IN (SELECT uid FROM pools WHERE namespace = $1) AND state IN ('Starting', 'Ready', 'Suspect')
             AND doc->'seen'->>'lease_label' = $2 AND doc->>'maybe_held_until' IS NOT NULL AND doc->>'slots' IS NULL",
        );
        let found: Option<sqlx::types::Json<Pod>> =
            call!(self, |db| query.bind(namespace).bind(lease).fetch_optional(db).await)?;
        Ok(found.map(|pod| pod.0))
    }
}

/// It stays so until the transaction ends.
async fn is_recovering(db: &mut sqlx::PgConnection) -> sqlx::Result<bool> {
    sqlx::query_scalar("SELECT recovering FROM continuity WHERE singleton FOR UPDATE").fetch_one(db).await
}
