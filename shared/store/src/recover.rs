//! Makes a restored database safe: it may have lost any lease that was granted after its backup.

use warmpod_model::{Fact, PodKey};

use crate::{Result, Store, Told};

const PODS_AT_ONCE: i64 = 500;

impl Store {
    /// Takes every pod on record out of use, and returns how many stay for a holder that it may have.
    pub async fn recover(&self) -> Result<usize> {
        // Grants stop until a watcher has reported anew. The provisioner finds out whose each Service is.
        let forget = "DELETE FROM views; DELETE FROM waiters; DELETE FROM services; UPDATE pools SET status_published = -1";
        call!(self, |db| sqlx::Executor::execute(db, forget).await)?;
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
                let tell = |(namespace, name)| Told {
                    pod: PodKey { namespace, name },
                    fact: fact.clone(),
                    trace: String::new(),
                };
                let facts = Vec::from_iter(keys.into_iter().map(tell));
                kept += self.apply_news(&Vec::from_iter(&facts)).await?.len();
            }
        }
        Ok(kept)
    }
}
