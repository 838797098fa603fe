//! Heartbeats, retention, and the figures behind the gauges.

use std::time::Duration;

use warmpod_model::{Pool, Time};

use crate::pools::{pool_columns, read_pool};
use crate::{Result, Store, millis};

const PURGE_BATCH: i64 = 2000;

/// Each deletes up to `$2` rows that ended before `$1`.
const PURGES: [&str; 8] = [
    "DELETE FROM events WHERE id = ANY(ARRAY(SELECT id FROM events ORDER BY id LIMIT $2)) AND at < from_unix_ms($1)",
    "DELETE FROM leases WHERE id = ANY(ARRAY(SELECT id FROM leases WHERE ended_at < from_unix_ms($1) LIMIT $2))",
    // A pod's and a pool's row must outlast any message about it that is still in a stream.
    "DELETE FROM pods WHERE ctid = ANY(ARRAY(SELECT ctid FROM pods
         WHERE gone_at < least(from_unix_ms($1), now() - interval '15 minutes') LIMIT $2))",
    "DELETE FROM pools WHERE uid = ANY(ARRAY(SELECT uid FROM pools p
         WHERE gone_at < least(from_unix_ms($1), now() - interval '15 minutes')
           AND NOT EXISTS (SELECT FROM pods WHERE pool_uid = p.uid AND gone_at IS NULL) LIMIT $2))",
    "DELETE FROM waiters WHERE ticket = ANY(ARRAY(SELECT ticket FROM waiters
         WHERE alive_until < greatest(from_unix_ms($1), now() - interval '15 minutes') LIMIT $2))",
    "DELETE FROM excuses WHERE lease = ANY(ARRAY(SELECT lease FROM excuses WHERE at < from_unix_ms($1)
         AND NOT EXISTS (SELECT FROM leases WHERE id = lease AND ended_at IS NULL) LIMIT $2))",
    "DELETE FROM probers WHERE id = ANY(ARRAY(SELECT id FROM probers WHERE alive_until < from_unix_ms($1) LIMIT $2))",
    // A scope that is no longer watched, while others are.
    "DELETE FROM views WHERE scope = ANY(ARRAY(SELECT scope FROM views WHERE seen_at < from_unix_ms($1) LIMIT $2))
         AND seen_at < (SELECT max(seen_at) FROM views) - interval '15 minutes'",
];

pub struct Vitals {
    pub pools: Vec<Pool>,
    pub outbox_pending: i64,
    pub outbox_lag: Duration,
    /// Of the namespace with pools whose view is oldest.
    pub view_age: Option<Duration>,
}

impl Store {
    /// Says that a cache can renew leases, and which ones it just could not. To be called every second.
    pub async fn beat(&self, excused: &[String]) -> Result<()> {
        // The first part changes nothing, but waits for any lock on the table, as a renewal would.
        let query = sqlx::query(
            "WITH renewal AS (UPDATE leases SET ttl_ms = ttl_ms WHERE id = ''), excused AS (
                 INSERT INTO excuses SELECT id, clock_timestamp() FROM leases WHERE id = ANY($1) AND ended_at IS NULL ORDER BY id
                 ON CONFLICT (lease) DO UPDATE SET at = excluded.at
             )
             UPDATE heartbeat SET beat_at = now(),
                 resumed_at = CASE WHEN beat_at <= clock_timestamp() - interval '3 seconds' THEN clock_timestamp() ELSE resumed_at END
             WHERE beat_at < now() - interval '500 milliseconds'",
        );
        call!(self, |db| query.bind(excused).execute(db).await.map(drop))
    }

    /// Keeps a prober registered for `lapse` more, and returns all that are.
    pub async fn register_prober(&self, id: &str, lapse: Duration) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "WITH me AS (INSERT INTO probers VALUES ($1, now() + $2 * interval '1 millisecond')
                         ON CONFLICT (id) DO UPDATE SET alive_until = excluded.alive_until)
             SELECT id FROM probers WHERE alive_until > now() UNION SELECT $1 ORDER BY 1",
        );
        call!(self, |db| query.bind(id).bind(millis(lapse)).fetch_all(db).await)
    }

    /// Deletes what ended more than `retention` ago.
    pub async fn purge(&self, retention: Duration) -> Result<()> {
        let now: i64 = call!(self, |db| sqlx::query_scalar("SELECT unix_ms(now())").fetch_one(db).await)?;
        let cutoff = now.saturating_sub(millis(retention)).max(0);
        // A lease that is purged must not be taken for one that was lost.
        let forgive = sqlx::query(
            "UPDATE continuity SET forgiven_before = greatest(forgiven_before, from_unix_ms($1))
             WHERE singleton AND run = server_run()",
        );
        if call!(self, |db| forgive.bind(cutoff).execute(db).await)?.rows_affected() == 0 {
            return Ok(());
        }
        for statement in PURGES {
            let purge = || sqlx::query(statement).bind(cutoff).bind(PURGE_BATCH);
            while call!(self, |db| purge().execute(db).await)?.rows_affected() == PURGE_BATCH as u64 {}
        }
        Ok(())
    }

    pub async fn vitals(&self) -> Result<Vitals> {
        call!(self, |db| {
            let query =
                sqlx::query(concat!("SELECT ", pool_columns!(), " FROM pools p WHERE gone_at IS NULL"));
            let pools = query.try_map(|row| read_pool(&row)).fetch_all(&mut *db).await?;
            let query = sqlx::query_as(
                "SELECT unix_ms(now()), count(*), unix_ms(coalesce(min(at), now())), unix_ms(coalesce(
                     (SELECT min((SELECT max(seen_at) FROM views WHERE scope IN ('', namespace))) FROM pools WHERE gone_at IS NULL),
                     (SELECT max(seen_at) FROM views)))
                 FROM events WHERE NOT published",
            );
            let (now, outbox_pending, oldest, view_at): (i64, i64, i64, Option<i64>) =
                query.fetch_one(db).await?;
            let age = |at| Time(now).since(Time(at));
            Ok(Vitals { pools, outbox_pending, outbox_lag: age(oldest), view_age: view_at.map(age) })
        })
    }
}
