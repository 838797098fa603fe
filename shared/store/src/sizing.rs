//! What pools with `autoWarm` size themselves by: the latest arrivals, and what they have learned from earlier ones.

use std::time::Duration;

use sqlx::{PgConnection, query, query_scalar};
use warmpod_model::arrival::Arrival;
use warmpod_model::auto_warm::Learned;
use warmpod_model::sizing::Arrivals;
use warmpod_model::{PoolState, Time, WarmTarget};

use crate::{Result, Store, millis};

/// Arrivals that no plan has taken in this time are too old to size a pool by.
const KEPT_FOR: Duration = Duration::from_secs(120);

/// The calls that came to one pool at about one time.
#[derive(Clone, Debug)]
pub struct Arrived {
    pub pool_uid: String,
    /// An age needs no agreement between the cache's clock and that of Postgres.
    pub ago: Duration,
    pub pods: Arrival,
}

impl Store {
    /// It waits neither for a plan nor for the disk: a crash that loses a few arrivals does no harm.
    pub async fn record_arrivals(&self, arrived: &[Arrived]) -> Result<()> {
        let pools = Vec::from_iter(arrived.iter().map(|it| it.pool_uid.as_str()));
        let ages = Vec::from_iter(arrived.iter().map(|it| millis(it.ago)));
        let (hits, misses): (Vec<_>, Vec<_>) =
            arrived.iter().map(|it| (it.pods.hits as i32, it.pods.misses as i32)).unzip();
        let query = query!(
            "INSERT INTO arrivals SELECT pool_uid, now() - ago * interval '1 millisecond', hits, misses
             FROM unnest($1::text[], $2::bigint[], $3::int[], $4::int[]) AS a (pool_uid, ago, hits, misses),
                  set_config('synchronous_commit', 'off', true)",
            pools as _,
            &ages,
            &hits,
            &misses,
        );
        call!(self, |db| query.execute(db).await.map(drop))
    }

    /// Deletes the arrivals that no plan has taken, and what was learned by pools that no longer size themselves.
    pub(crate) async fn purge_sizing(&self) -> Result<()> {
        // A plan may have the rows, and must not wait for this while this waits for it.
        let query = query!(
            "WITH stale AS (
                 DELETE FROM arrivals WHERE ctid = ANY(ARRAY(
                     SELECT ctid FROM arrivals WHERE at < now() - $1::bigint * interval '1 millisecond' FOR UPDATE SKIP LOCKED))
             )
             DELETE FROM sizings WHERE pool_uid = ANY(ARRAY(
                 SELECT pool_uid FROM sizings s JOIN pools ON uid = pool_uid WHERE spec->>'auto_warm' IS NULL
                 FOR UPDATE OF s SKIP LOCKED))",
            millis(KEPT_FOR)
        );
        call!(self, |db| query.execute(db).await.map(drop))
    }
}

/// Within a plan's transaction, so the arrivals go only if what was learned from them stays.
pub(crate) async fn advance(db: &mut PgConnection, state: &PoolState) -> sqlx::Result<Option<WarmTarget>> {
    if !state.sizes_itself() {
        return Ok(None);
    }
    let uid = &state.pool.uid;
    let taken = query!(
        r#"DELETE FROM arrivals WHERE pool_uid = $1 RETURNING unix_ms(at) AS "at!", hits, misses"#,
        uid
    );
    let arrivals = Vec::from_iter(taken.fetch_all(&mut *db).await?.into_iter().map(|row| Arrivals {
        at: Time(row.at).min(state.now),
        hits: row.hits as u32,
        misses: row.misses as u32,
    }));
    let stored = query_scalar!("SELECT learned FROM sizings WHERE pool_uid = $1", uid)
        .fetch_optional(&mut *db)
        .await?;
    // What another release learned in another form is soon learned again, and must not stop the plan.
    let mut learned: Learned =
        stored.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let before = learned.clone();
    let target = learned.advance(state, &arrivals);
    if learned != before {
        let json = serde_json::to_string(&learned).map_err(|error| sqlx::Error::Encode(error.into()))?;
        let write = query!(
            "INSERT INTO sizings VALUES ($1, $2) ON CONFLICT (pool_uid) DO UPDATE SET learned = $2",
            uid,
            json
        );
        write.execute(db).await?;
    }
    Ok(target)
}
