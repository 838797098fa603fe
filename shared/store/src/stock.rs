//! What a pool has to offer.

use std::time::Duration;

use sqlx::Row;
use sqlx::types::Json;
use warmpod_model::{Pod, Pool, Time};

use crate::pools::{pool_columns, read_pool};
use crate::{Result, Store};

/// It is a hint: [`Store::grant`] checks all of it again.
#[derive(Debug)]
pub struct Stock {
    pub pool: Option<Pool>,
    /// The best few of the pods that take leases. Shared ones may be full.
    pub candidates: Vec<Candidate>,
    /// Slots, on all pods.
    pub free: usize,
    /// The waiters' tickets, in order.
    pub queue: Vec<i64>,
    /// Nodes on which the pool has a suspect.
    pub doubted_nodes: Vec<String>,
    /// The age of the view of this namespace, or, for an unknown pool, of the latest view of any.
    pub view_age: Option<Duration>,
    /// The database is known to have lost no lease.
    pub trusted: bool,
    pub now: Time,
}

#[derive(Debug, serde::Deserialize)]
pub struct Candidate {
    pub version: i64,
    /// Without its holders.
    pub pod: Pod,
    /// The slots that are held.
    pub taken: Vec<usize>,
}

impl Store {
    /// Candidates on `slow_nodes`, and on nodes with a suspect, come last.
    pub async fn stock(
        &self,
        namespace: &str,
        pool: &str,
        slow_nodes: &[String],
        limit: usize,
    ) -> Result<Stock> {
        let query = sqlx::query(concat!(
            "WITH p AS MATERIALIZED (
                 SELECT *, spec->>'revision' AS revision, spec->>'sharing' IS NOT NULL AS shared FROM pools
                 WHERE namespace = $1 AND name = $2 AND gone_at IS NULL ORDER BY resource_version DESC LIMIT 1
             ), doubted AS MATERIALIZED (
                 SELECT ARRAY(SELECT DISTINCT node FROM pods WHERE pool_uid = (SELECT uid FROM p) AND gone_at IS NULL
                              AND state = 'Suspect' AND node IS NOT NULL) AS nodes
             ), serving AS MATERIALIZED (
                 SELECT ctid AS tid, node, revision, proved_at, slots,
                        ARRAY(SELECT slot FROM leases WHERE namespace = $1 AND pod = c.name AND slot IS NOT NULL) AS taken
                 FROM pods c WHERE pool_uid = (SELECT uid FROM p) AND gone_at IS NULL AND state = 'Ready' AND grantable
             )
             SELECT ",
            pool_columns!(),
            ", unix_ms(now()) AS now, doubted.nodes,
               EXISTS (SELECT FROM continuity WHERE singleton AND run = server_run()) AS trusted,
               (SELECT unix_ms(max(seen_at)) FROM views WHERE scope IN ('', $1) OR p.uid IS NULL) AS view_at,
               ARRAY(SELECT ticket FROM waiters WHERE pool_uid = p.uid AND alive_until > now() ORDER BY ticket) AS queue,
               (SELECT coalesce(sum(slots - cardinality(taken)), 0) FROM serving) AS free,
               (SELECT coalesce(json_agg(chosen), '[]') FROM (
                    SELECT tid, taken FROM serving WHERE p.shared OR taken = '{}'
                    ORDER BY cardinality(taken) >= slots, node = ANY(doubted.nodes || $3), revision <> p.revision,
                             cardinality(taken), proved_at LIMIT $4
                ) AS best, LATERAL (SELECT version, doc AS pod, taken FROM pods WHERE ctid = tid OFFSET 0) AS chosen) AS candidates
             FROM doubted LEFT JOIN p ON true"
        ));
        let query = query.bind(namespace).bind(pool).bind(slow_nodes).bind(limit as i64);
        call!(self, |db| {
            let row = query.fetch_one(db).await?;
            let now = Time(row.try_get("now")?);
            Ok(Stock {
                pool: row.try_get::<Option<&str>, _>("uid")?.map(|_| read_pool(&row)).transpose()?,
                candidates: row.try_get::<Json<_>, _>("candidates")?.0,
                free: row.try_get::<i64, _>("free")? as usize,
                queue: row.try_get("queue")?,
                doubted_nodes: row.try_get("nodes")?,
                view_age: row.try_get::<Option<i64>, _>("view_at")?.map(|at| now.since(Time(at))),
                trusted: row.try_get("trusted")?,
                now,
            })
        })
    }
}
