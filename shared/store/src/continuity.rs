//! The record of which run of Postgres is trusted to have every lease, and the caches' evidence for the next.

use sqlx::{query, query_as, query_scalar};
use warmpod_model::continuity::Attestations;
use warmpod_model::{PodKey, Time, time_of_lease};

use crate::error::has_code;
use crate::{Result, Store};

/// An undefined table or function.
const NO_SCHEMA: [&str; 2] = ["42P01", "42883"];

/// A lease that the database once had.
#[derive(Clone, Debug)]
pub struct Witness {
    pub lease: String,
    pub granted_at: Time,
    /// Its caller has been given it, so a mere reservation will not do.
    pub active: bool,
}

#[derive(Debug)]
pub struct Attestation {
    pub run: String,
    pub trusted: bool,
    /// A witness is missing, or a recovery is under way.
    pub must_recover: bool,
    /// Witnesses from before this say nothing any more.
    pub forgiven_before: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    Given,
    /// Postgres has restarted or was replaced once more, so the evidence is of another run.
    RunChanged,
    /// Another cache has found a loss.
    Recovering,
}

impl Store {
    /// Whether this run of Postgres is known to have every lease.
    pub async fn is_trusted(&self) -> Result<bool> {
        call!(self, |db| query_scalar!(r#"SELECT is_trusted() AS "trusted!""#).fetch_one(db).await)
    }

    /// Looks for a cache's witnesses, and records that it has found them. `None`: the schema is missing or old.
    pub async fn attest(&self, cache: &str, witnesses: &[Witness]) -> Result<Option<Attestation>> {
        let query = query!(
            r#"WITH state AS MATERIALIZED (
                 SELECT server_run() AS run, is_trusted() AS trusted, unix_ms(forgiven_before) AS forgiven_before,
                        recovering OR EXISTS (
                            SELECT FROM unnest($2::text[], $3::bigint[], $4::boolean[]) AS w (lease, at, active)
                            WHERE from_unix_ms(at) >= forgiven_before
                              AND NOT EXISTS (SELECT FROM leases WHERE id = lease AND NOT (active AND state = 'RESERVED'))
                        ) AS must_recover
                 -- A restore makes the indexes once all rows are in.
                 FROM continuity WHERE singleton AND to_regclass('leases_by_key') IS NOT NULL
             ), mine AS (
                 INSERT INTO caches AS c SELECT $1, run, run, now() FROM state WHERE NOT must_recover
                     AND NOT EXISTS (SELECT FROM caches WHERE id = $1 AND run = state.run AND seen_at > now() - interval '2 seconds')
                 ON CONFLICT (id) DO UPDATE SET run = excluded.run, seen_at = now()
             ), stopped AS (
                 DELETE FROM caches WHERE id = ANY(ARRAY(SELECT id FROM caches WHERE id <> $1 AND (SELECT trusted FROM state)
                     AND seen_at < now() - interval '10 seconds' FOR UPDATE SKIP LOCKED))
             )
             SELECT run AS "run!", trusted AS "trusted!", must_recover AS "must_recover!", forgiven_before AS "forgiven_before!"
             FROM state"#,
            cache,
            Vec::from_iter(witnesses.iter().map(|witness| witness.lease.as_str())) as _,
            Vec::from_iter(witnesses.iter().map(|witness| witness.granted_at.0)) as _,
            Vec::from_iter(witnesses.iter().map(|witness| witness.active)) as _,
        );
        let row = call!(self, |db| match query.fetch_optional(db).await {
            Err(error) if has_code(&error, &NO_SCHEMA) => Ok(None),
            other => other,
        })?;
        Ok(row.map(|row| Attestation {
            run: row.run,
            trusted: row.trusted,
            must_recover: row.must_recover,
            forgiven_before: Time(row.forgiven_before),
        }))
    }

    pub async fn attestations(&self) -> Result<Attestations> {
        let query = query_as!(
            Attestations,
            r#"SELECT EXISTS (SELECT FROM caches WHERE run = server_run() AND first_run <> run) AS "cache_heard!",
                      EXISTS (SELECT FROM caches WHERE run <> server_run()) AS "cache_missing!",
                      EXISTS (SELECT FROM continuity WHERE singleton AND lineage <> server_lineage()) AS "new_lineage!""#
        );
        call!(self, |db| query.fetch_one(db).await)
    }

    /// The namespaces that have pools, but for those that the watchers have long ceased to report.
    pub async fn namespaces(&self) -> Result<Vec<String>> {
        let query = query_scalar!(
            "SELECT DISTINCT namespace FROM pools WHERE gone_at IS NULL
             AND coalesce((SELECT max(seen_at) FROM views WHERE scope IN ('', namespace)), 'epoch')
                 >= coalesce((SELECT max(seen_at) - interval '15 minutes' FROM views), 'epoch')",
        );
        call!(self, |db| query.fetch_all(db).await)
    }

    /// Whether a pod of one of our pools, by that pool's UID, is labelled with a lease that should be on record
    /// and is not.
    pub async fn lacks_lease(&self, labelled: &[(PodKey, String, String)]) -> Result<bool> {
        let query = query_scalar!(
            r#"SELECT EXISTS (
                 SELECT FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::bigint[]) AS w (space, pod, pool, lease, at)
                 WHERE from_unix_ms(at) >= (SELECT forgiven_before FROM continuity WHERE singleton)
                   AND EXISTS (SELECT FROM pools WHERE uid = w.pool)
                   AND NOT EXISTS (SELECT FROM leases WHERE id = w.lease AND state <> 'RESERVED')
                   AND NOT EXISTS (SELECT FROM pods WHERE namespace = w.space AND name = w.pod
                                   AND (state IN ('Retired', 'Gone') OR doc->>'maybe_held_until' IS NOT NULL))) AS "lacks!""#,
            Vec::from_iter(labelled.iter().map(|(pod, ..)| pod.namespace.as_str())) as _,
            Vec::from_iter(labelled.iter().map(|(pod, ..)| pod.name.as_str())) as _,
            Vec::from_iter(labelled.iter().map(|(_, pool, _)| pool.as_str())) as _,
            Vec::from_iter(labelled.iter().map(|(.., lease)| lease.as_str())) as _,
            Vec::from_iter(labelled.iter().map(|(.., lease)| time_of_lease(lease).map(|at| at.0))) as _,
        );
        call!(self, |db| query.fetch_one(db).await)
    }

    /// Lets grants go on in this run. Every lease gets a whole ttl, because a lost renewal leaves no evidence, and a quick
    /// failover leaves no gap in the heartbeat.
    pub async fn trust(&self, run: &str) -> Result<Trust> {
        let query = query!(
            r#"WITH trusted AS (
                   UPDATE continuity SET run = $1, lineage = server_lineage()
                   WHERE singleton AND NOT recovering AND server_run() = $1 RETURNING run
               ), stopped AS (
                   DELETE FROM caches WHERE run <> (SELECT run FROM trusted)
               ), resumed AS (
                   UPDATE heartbeat SET resumed_at = clock_timestamp() WHERE EXISTS (SELECT FROM trusted)
               )
               SELECT EXISTS (SELECT FROM trusted) AS "given!", server_run() = $1 AS "same_run!""#,
            run
        );
        let row = call!(self, |db| query.fetch_one(db).await)?;
        Ok(match (row.given, row.same_run) {
            (true, _) => Trust::Given,
            (false, true) => Trust::Recovering,
            (false, false) => Trust::RunChanged,
        })
    }
}
