//! Reads what a pool has to offer. It stops once it has enough, so a large pool costs no more than a small one.

use sqlx::types::Json;
use warmpod_model::queue::Queue;
use warmpod_model::stock::{Candidate, Stock};
use warmpod_model::{Pool, PoolSpec, PoolStatus, Time};

use crate::{Result, Store};

/// A shared pod's load changes with every call, so no index can have the least loaded first. The model chooses among
/// this many at least.
const SHARED_SHORTLIST: i64 = 256;

impl Store {
    /// Its candidates are the `limit` pods that the model's `Rank` has first, if `slow_nodes` are in doubt.
    pub async fn stock(
        &self,
        namespace: &str,
        pool: &str,
        slow_nodes: &[String],
        limit: usize,
    ) -> Result<Stock> {
        // A pod stays `grantable` from its grant until its label is reported, so the leases have the last word.
        // The classes are read one after another, each in the order of the index. A limit that the planner cannot see
        // keeps the filters away from it: if it took them to leave few pods, it would read them all and sort.
        let query = sqlx::query!(
            r#"WITH p AS MATERIALIZED (
                   SELECT uid, generation, spec, invalid, deleting, status, spec->>'revision' AS revision,
                          greatest($4::bigint, CASE WHEN spec->>'sharing' IS NOT NULL THEN $5::bigint END) AS listed,
                          ARRAY(SELECT DISTINCT node FROM pods WHERE pool_uid = uid AND gone_at IS NULL
                                AND state = 'Suspect' AND node IS NOT NULL) AS doubted
                   FROM pools WHERE namespace = $1 AND name = $2 AND gone_at IS NULL ORDER BY resource_version DESC LIMIT 1
               ), bounds AS MATERIALIZED (
                   SELECT uid, revision, listed, doubted || $3::text[] AS avoided,
                          listed + coalesce((spec->>'reserve')::bigint, 0)
                          + (SELECT coalesce(sum(count), 0) FROM waiters WHERE pool_uid = uid AND alive_until > now()) AS counted
                   FROM p
               ), shortlist AS (
                   SELECT o.*, listed, row_number() OVER () AS place FROM bounds b, LATERAL (
                       SELECT version, doc, taken, slots - cardinality(taken) AS room
                       FROM (VALUES (false, false), (false, true), (true, false), (true, true)) AS class (avoided, outdated),
                       LATERAL ((SELECT * FROM pods WHERE NOT class.outdated AND pool_uid = b.uid AND revision = b.revision
                                     AND grantable AND gone_at IS NULL ORDER BY proved_at LIMIT (SELECT NULL::bigint))
                                UNION ALL
                                (SELECT * FROM pods WHERE class.outdated AND pool_uid = b.uid AND grantable AND gone_at IS NULL
                                 ORDER BY revision, proved_at LIMIT (SELECT NULL::bigint))) AS d,
                       LATERAL (SELECT coalesce(array_agg(slot), '{}') AS taken FROM leases
                                WHERE namespace = $1 AND pod = d.name AND slot IS NOT NULL) AS held
                       WHERE (NOT class.avoided OR b.avoided <> '{}') AND (d.node = ANY(b.avoided)) = class.avoided
                         AND (d.revision <> b.revision) = class.outdated AND cardinality(taken) < slots
                       LIMIT b.counted
                   ) AS o
               )
               SELECT p.uid AS "uid?", p.generation AS "generation?", p.spec AS "spec?: Json<PoolSpec>",
                      p.invalid AS "invalid?", p.deleting AS "deleting?", p.status AS "status?: Json<PoolStatus>",
                      p.doubted, p.listed, unix_ms(now()) AS "now!", free AS "free!", candidates AS "candidates!: Json<Vec<Candidate>>",
                      (SELECT callers FROM queues WHERE pool_uid = p.uid) AS "queue: Json<Queue>",
                      is_trusted() AS "trusted!",
                      (SELECT unix_ms(max(seen_at)) FROM views WHERE scope IN ('', $1) OR p.uid IS NULL) AS view_at
               FROM (SELECT coalesce(sum(room), 0) AS free,
                            coalesce(json_agg(json_build_object('version', version, 'pod', doc, 'taken', taken))
                                     FILTER (WHERE place <= listed), '[]') AS candidates
                     FROM shortlist) AS found
               LEFT JOIN p ON true"#,
            namespace,
            pool,
            slow_nodes,
            limit as i64,
            SHARED_SHORTLIST,
        );
        let row = call!(self, |db| query.fetch_one(db).await)?;
        let now = Time(row.now);
        Ok(Stock {
            pool: row.uid.map(|uid| Pool {
                uid,
                namespace: namespace.into(),
                name: pool.into(),
                generation: row.generation.unwrap_or_default(),
                spec: row.spec.map(|spec| spec.0),
                invalid: row.invalid,
                deleting: row.deleting.unwrap_or_default(),
                gone: false,
                status: row.status.unwrap_or_default().0,
            }),
            is_partial: row.listed == Some(row.candidates.len() as i64),
            candidates: row.candidates.0,
            free: row.free as usize,
            queue: row.queue.unwrap_or_default().0,
            doubted_nodes: row.doubted.unwrap_or_default(),
            view_age: row.view_at.map(|at| now.since(Time(at))),
            trusted: row.trusted,
            now,
        })
    }
}
