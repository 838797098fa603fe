//! Keeps the history within its age and its size. Any number of caches may do so at once.
//!
//! The size of the files says nothing here, because they do not shrink when rows go. So each row is measured once,
//! soon after it has ended, into the running totals of `history_slices`.

use std::time::Duration;

use sqlx::{PgConnection, query, query_scalar};
use warmpod_model::Time;
use warmpod_model::history::{Kind, Limits};

use crate::{Result, Store};

/// The rows that one statement measures or deletes.
const STEP: i64 = 2000;

impl Store {
    /// Deletes the history that is too old or does not fit, and other rows that nobody needs any more. It stops if
    /// the database is not trusted, because the history is then evidence.
    pub async fn purge(&self, limits: Limits) -> Result<()> {
        let now = query_scalar!(r#"SELECT unix_ms(now()) AS "now!" WHERE is_trusted()"#);
        let Some(now) = call!(self, |db| now.fetch_optional(db).await)?.map(Time) else { return Ok(()) };
        let oldest = limits.oldest(now);
        for kind in Kind::ALL {
            // By age first, so that nothing is measured only to be deleted.
            self.purge_before(kind, oldest.min(kind.kept_from(now)), oldest).await?;
            while call!(self, |db| measure(db, kind, now).await)? {}
            if let Some(cutoff) = call!(self, |db| cutoff(db, kind, kind.share(limits), now).await)? {
                self.purge_before(kind, cutoff, oldest).await?;
            }
        }
        self.purge_sizing().await?;
        self.purge_usage(now).await?;
        self.purge_leftovers(oldest, now).await
    }

    /// An event that has not been published goes only if it is from before `oldest`.
    async fn purge_before(&self, kind: Kind, cutoff: Time, oldest: Time) -> Result<()> {
        if kind == Kind::Leases && !self.forgive(cutoff).await? {
            return Ok(());
        }
        // A step may fall a little short, since events' times are only roughly in the order of their IDs.
        while call!(self, |db| delete(db, kind, cutoff, oldest).await)? > STEP / 2 {}
        // A slice from the future is left by a clock that was wrong, and would hide every row that ends until then.
        let slices = query!(
            "DELETE FROM history_slices WHERE kind = $1 AND (until < from_unix_ms($2) OR until > clock_timestamp())",
            kind.as_str(),
            cutoff.0
        );
        call!(self, |db| slices.execute(db).await.map(drop))
    }

    /// A lease that is purged must not be taken for one that was lost. Returns whether the database is still trusted.
    async fn forgive(&self, cutoff: Time) -> Result<bool> {
        let forgive = query!(
            "UPDATE continuity SET forgiven_before = greatest(forgiven_before, from_unix_ms($1))
             WHERE singleton AND run = server_run()",
            cutoff.0
        );
        Ok(call!(self, |db| forgive.execute(db).await)?.rows_affected() > 0)
    }

    /// Small tables, which the size leaves out.
    async fn purge_leftovers(&self, oldest: Time, now: Time) -> Result<()> {
        macro_rules! in_steps {
            ($statement:literal, $cutoff:expr) => {
                while call!(self, |db| query!($statement, $cutoff.0, STEP).execute(db).await)?.rows_affected()
                    == STEP as u64
                {}
            };
        }
        let messages_from = Kind::Pods.kept_from(now);
        in_steps!(
            "DELETE FROM pools WHERE uid = ANY(ARRAY(SELECT uid FROM pools p WHERE gone_at < from_unix_ms($1)
                 AND NOT EXISTS (SELECT FROM pods WHERE pool_uid = p.uid AND gone_at IS NULL) LIMIT $2))",
            oldest.min(messages_from)
        );
        in_steps!(
            "DELETE FROM waiters WHERE ticket = ANY(ARRAY(
                 SELECT ticket FROM waiters WHERE alive_until < from_unix_ms($1) LIMIT $2))",
            oldest.max(messages_from)
        );
        in_steps!(
            "DELETE FROM turns WHERE ctid = ANY(ARRAY(
                 SELECT ctid FROM turns WHERE served_at < from_unix_ms($1) - interval '1 hour' LIMIT $2))",
            now
        );
        in_steps!(
            "DELETE FROM excuses WHERE lease = ANY(ARRAY(SELECT lease FROM excuses WHERE at < from_unix_ms($1)
                 AND NOT EXISTS (SELECT FROM leases WHERE id = lease AND ended_at IS NULL) LIMIT $2))",
            oldest.max(messages_from)
        );
        in_steps!(
            "DELETE FROM probers WHERE id = ANY(ARRAY(SELECT id FROM probers WHERE alive_until < from_unix_ms($1) LIMIT $2))",
            oldest
        );
        // A scope that is no longer watched, while others are.
        in_steps!(
            "DELETE FROM views WHERE scope = ANY(ARRAY(SELECT scope FROM views WHERE seen_at < from_unix_ms($1) LIMIT $2))
                 AND seen_at < (SELECT max(seen_at) FROM views) - interval '15 minutes'",
            oldest
        );
        Ok(())
    }

    /// As far as it has been measured.
    pub async fn history_bytes(&self, kind: Kind) -> Result<u64> {
        let query = query_scalar!(
            "SELECT (SELECT bytes_before + bytes FROM history_slices WHERE kind = $1 ORDER BY bytes_before DESC LIMIT 1)
                  - (SELECT min(bytes_before) FROM history_slices WHERE kind = $1)",
            kind.as_str()
        );
        Ok(call!(self, |db| query.fetch_one(db).await)?.unwrap_or(0) as u64)
    }
}

/// A row bears the time at which its transaction began, and shows only once that has committed.
const TIME_TO_COMMIT: Duration = Duration::from_secs(10);

/// Adds the next slice, and returns whether more rows may wait. It adds none if another cache was first.
///
/// A row's size is that of its columns as they are stored, which takes no reading of the long ones. A name counts
/// again for each index that has it. The constant is for the rest of the row and of its indexes, as measured.
async fn measure(db: &mut PgConnection, kind: Kind, now: Time) -> sqlx::Result<bool> {
    macro_rules! add_slice {
        ($rows:literal $(, $argument:expr)*) => {
            query_scalar!(
                "WITH last AS (SELECT * FROM history_slices WHERE kind = $1 ORDER BY bytes_before DESC LIMIT 1),
                 next (at, event, bytes) AS (" + $rows + ")
                 INSERT INTO history_slices
                 SELECT $1, coalesce((SELECT bytes_before + bytes FROM last), 0), sum(bytes), max(at), max(event)
                 FROM next HAVING count(*) > 0
                 ON CONFLICT DO NOTHING RETURNING (SELECT count(*) FROM next)",
                kind.as_str(), STEP $(, $argument)*
            ).fetch_optional(db).await?.flatten()
        };
    }
    let committed = now.0 - crate::millis(TIME_TO_COMMIT);
    let measured = match kind {
        Kind::Leases => add_slice!(
            "SELECT ended_at, NULL::bigint,
                    480 + 5 * octet_length(namespace) + 4 * octet_length(pool) + 3 * octet_length(pod) + 3 * pg_column_size(holder)
                    + pg_column_size(place) + pg_column_size(reason) + pg_column_size(message)
                    + coalesce(pg_column_size(key), pg_column_size(batch_key), 0) + coalesce(pg_column_size(metadata), 0) * 11 / 10
             FROM leases WHERE ended_at > coalesce((SELECT until FROM last), 'epoch') AND ended_at < from_unix_ms($3)
             ORDER BY ended_at FETCH FIRST ($2::bigint) ROWS WITH TIES",
            committed
        ),
        Kind::Events => add_slice!(
            "SELECT least(at, now()), id,
                    260 + 5 * octet_length(namespace) + 3 * octet_length(pool) + 3 * octet_length(pod) + pg_column_size(reason)
                    + pg_column_size(message) + pg_column_size(trace) + coalesce(pg_column_size(lease), 0)
             FROM events WHERE id > coalesce((SELECT last_event FROM last), 0) ORDER BY id LIMIT $2"
        ),
        // The pages of this table are left three tenths empty.
        Kind::Pods => add_slice!(
            "SELECT gone_at, NULL::bigint,
                    600 + 4 * octet_length(namespace) + 3 * octet_length(pool) + 4 * octet_length(name) + pg_column_size(doc) * 10 / 7
             FROM pods WHERE gone_at > coalesce((SELECT until FROM last), 'epoch') AND gone_at < from_unix_ms($3)
             ORDER BY gone_at FETCH FIRST ($2::bigint) ROWS WITH TIES",
            committed
        ),
    };
    Ok(measured >= Some(STEP))
}

/// The time just after the latest slice that may go, and that does not fit into `share` with those after it.
async fn cutoff(db: &mut PgConnection, kind: Kind, share: u64, now: Time) -> sqlx::Result<Option<Time>> {
    let query = query_scalar!(
        r#"SELECT unix_ms(until) + 1 AS "cutoff!" FROM history_slices
           WHERE kind = $1 AND unix_ms(until) < $3 AND bytes_before < (
               SELECT bytes_before + bytes - $2 FROM history_slices WHERE kind = $1 ORDER BY bytes_before DESC LIMIT 1)
           ORDER BY bytes_before DESC LIMIT 1"#,
        kind.as_str(),
        i64::try_from(share).unwrap_or(i64::MAX),
        kind.kept_from(now).0
    );
    Ok(query.fetch_optional(db).await?.map(Time))
}

/// Returns how many rows were due. Another cache may have been first to delete them, which says nothing of the rest.
async fn delete(db: &mut PgConnection, kind: Kind, cutoff: Time, oldest: Time) -> sqlx::Result<i64> {
    macro_rules! delete_from {
        ($table:literal, $due:literal $(, $argument:expr)*) => {
            query_scalar!(
                "WITH due AS MATERIALIZED (" + $due + "),
                 deleted AS (DELETE FROM " + $table + r#" WHERE ctid = ANY(ARRAY(SELECT ctid FROM due)))
                 SELECT count(*) AS "due!" FROM due"#,
                cutoff.0, STEP $(, $argument)*
            ).fetch_one(db).await
        };
    }
    match kind {
        // A shared pod's last lease says how long it has been idle, so another pool's traffic must not push that out.
        Kind::Leases => delete_from!(
            "leases",
            "SELECT ctid FROM leases l WHERE ended_at < from_unix_ms($1) AND (NOT shared OR ended_at < from_unix_ms($3)
                 OR (SELECT max(ended_at) FROM leases WHERE namespace = l.namespace AND pod = l.pod AND shared) > ended_at
                 OR (SELECT gone_at IS NULL FROM pods WHERE namespace = l.namespace AND name = l.pod) IS NOT TRUE)
             ORDER BY ended_at LIMIT $2",
            oldest.0
        ),
        Kind::Events => delete_from!(
            "events",
            "SELECT ctid FROM (SELECT ctid, at FROM events WHERE published OR at < from_unix_ms($3) ORDER BY id LIMIT $2) AS first
             WHERE at < from_unix_ms($1)",
            oldest.0
        ),
        // A row that is still in its pool's tally waits for the next plan, or the whole pool would be counted anew.
        Kind::Pods => delete_from!("pods", "SELECT ctid FROM pods WHERE gone_at < from_unix_ms($1)
               AND (counted IS NULL OR NOT EXISTS (SELECT FROM pools WHERE uid = pool_uid AND pools.gone_at IS NULL))
             ORDER BY gone_at LIMIT $2"),
    }
}
