//! Heartbeats, and the figures behind the gauges.

use std::time::Duration;

use sqlx::{query, query_scalar};
use warmpod_model::{Pool, Time};

use crate::{Result, Store, millis, pools};

pub struct Vitals {
    pub outbox_pending: i64,
    pub outbox_lag: Duration,
    /// Of the namespace with pools whose view is oldest.
    pub view_age: Option<Duration>,
}

impl Store {
    /// Says that a cache can renew leases, and which ones it just could not. To be called every second.
    pub async fn beat(&self, excused: &[String]) -> Result<()> {
        // The first part changes nothing, but waits for any lock on the table, as a renewal would.
        let query = query!(
            "WITH renewal AS (UPDATE leases SET ttl_ms = ttl_ms WHERE id = ''), excused AS (
                 INSERT INTO excuses SELECT id, clock_timestamp() FROM leases WHERE id = ANY($1) AND ended_at IS NULL ORDER BY id
                 ON CONFLICT (lease) DO UPDATE SET at = excluded.at
             )
             UPDATE heartbeat SET beat_at = now(),
                 resumed_at = CASE WHEN beat_at <= clock_timestamp() - interval '3 seconds' THEN clock_timestamp() ELSE resumed_at END
             WHERE beat_at < now() - interval '500 milliseconds'",
            excused
        );
        call!(self, |db| query.execute(db).await.map(drop))
    }

    /// Keeps a prober registered for `lapse` more, and returns all that are.
    pub async fn register_prober(&self, id: &str, lapse: Duration) -> Result<Vec<String>> {
        let query = query_scalar!(
            r#"WITH me AS (INSERT INTO probers VALUES ($1, now() + $2::bigint * interval '1 millisecond')
                           ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until)
               SELECT id AS "id!" FROM probers WHERE alive_until > now() UNION SELECT $1 ORDER BY 1"#,
            id,
            millis(lapse)
        );
        call!(self, |db| query.fetch_all(db).await)
    }

    /// Those that are not gone.
    pub async fn present_pools(&self) -> Result<Vec<Pool>> {
        call!(self, |db| pools::present(db).await)
    }

    pub async fn vitals(&self) -> Result<Vitals> {
        call!(self, |db| {
            let query = query!(
                r#"SELECT unix_ms(now()) AS "now!", count(*) AS "pending!", unix_ms(coalesce(min(at), now())) AS "oldest!",
                          unix_ms(coalesce(
                              (SELECT min((SELECT max(seen_at) FROM views WHERE scope IN ('', namespace))) FROM pools WHERE gone_at IS NULL),
                              (SELECT max(seen_at) FROM views))) AS view_at
                   FROM events WHERE NOT published"#
            );
            let row = query.fetch_one(db).await?;
            let age = |at| Time(row.now).since(Time(at));
            Ok(Vitals {
                outbox_pending: row.pending,
                outbox_lag: age(row.oldest),
                view_age: row.view_at.map(age),
            })
        })
    }
}
