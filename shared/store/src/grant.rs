//! The two statements of a grant: one that reads candidates, and one that commits the lease.

use std::time::Duration;

use sqlx::Row;
use sqlx::types::Json;
use warmpod_model::{Cause, Fact, Lease, LeaseState, Place, Pod, Pool, Time, transition};

use crate::error::has_code;
use crate::events::{NewEvent, insert_events};
use crate::pools::{pool_columns, read_pool};
use crate::{Result, Store, millis};

const UNIQUE_VIOLATION: &str = "23505";

/// What a pool has to offer. It is a hint: [`Store::grant`] checks all of it again.
#[derive(Debug)]
pub struct Stock {
    pub pool: Option<Pool>,
    /// The best few of the free pods.
    pub candidates: Vec<Candidate>,
    pub free: usize,
    /// The waiters' tickets, in order.
    pub queue: Vec<i64>,
    /// Nodes on which the pool has a suspect.
    pub doubted_nodes: Vec<String>,
    /// The age of the view of this namespace, or, for an unknown pool, of the latest view of any.
    pub view_age: Option<Duration>,
    pub now: Time,
}

#[derive(Clone, Debug, serde::Deserialize)]
pub struct Candidate {
    pub version: i64,
    pub pod: Pod,
}

/// A caller's claim to a pod that has just answered.
pub struct Claim<'a> {
    pub id: String,
    pub pool: &'a Pool,
    pub candidate: &'a Candidate,
    pub holder: &'a str,
    pub key: Option<&'a str>,
    pub ttl: Duration,
    pub max_duration: Duration,
    /// Its place in the queue, if it has waited.
    pub ticket: Option<i64>,
    pub max_staleness: Duration,
    pub now: Time,
    pub trace: &'a str,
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
            "SELECT ",
            pool_columns!(),
            ", unix_ms(now()) AS now, doubted.nodes,
               (SELECT unix_ms(max(seen_at)) FROM views WHERE scope IN ('', $1) OR p.uid IS NULL) AS view_at,
               ARRAY(SELECT ticket FROM waiters WHERE pool_uid = p.uid AND alive_until > now() ORDER BY ticket) AS queue,
               (SELECT count(*) FROM pods WHERE pool_uid = p.uid AND gone_at IS NULL AND state = 'Ready' AND grantable) AS free,
               (SELECT coalesce(json_agg(best), '[]') FROM (
                    SELECT version, doc AS pod FROM pods
                    WHERE pool_uid = p.uid AND gone_at IS NULL AND state = 'Ready' AND grantable
                    ORDER BY node = ANY(doubted.nodes || $3), revision <> p.spec->>'revision', proved_at LIMIT $4
               ) AS best) AS candidates
             FROM (SELECT) AS always
             LEFT JOIN (SELECT * FROM pools WHERE namespace = $1 AND name = $2 AND gone_at IS NULL
                        ORDER BY resource_version DESC LIMIT 1) AS p ON true,
             LATERAL (SELECT ARRAY(SELECT DISTINCT node FROM pods WHERE pool_uid = p.uid AND gone_at IS NULL
                                   AND state = 'Suspect' AND node IS NOT NULL) AS nodes OFFSET 0) AS doubted"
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
                now,
            })
        })
    }

    /// Commits the lease, or returns `None` having changed nothing: the pod or the pool has changed, the
    /// view is stale, the key names a lease already, or the pod is due to a caller further up the queue.
    pub async fn grant(&self, claim: Claim<'_>) -> Result<Option<Lease>> {
        let before = &claim.candidate.pod;
        let fact = Fact::Granted { lease: claim.id.clone(), incarnation: before.incarnation() };
        let (pod, events) = transition(before, &fact, claim.now);
        let Some(place) = Place::of(&pod).filter(|_| !events.is_empty()) else { return Ok(None) };
        let events: Vec<_> =
            events.iter().map(|event| NewEvent::new(&pod, event, claim.now, claim.trace)).collect();
        let ttl = claim.ttl.min(claim.max_duration);
        let query = sqlx::query_scalar(concat!(
            "WITH won AS (
                 UPDATE pods SET version = version + 1, doc = doc || $5, grantable = $6
                 WHERE namespace = $2 AND name = $3 AND version = $4
                   AND EXISTS (SELECT FROM pools WHERE uid = $7 AND generation = $8 AND NOT deleting)
                   AND EXISTS (SELECT FROM views WHERE scope IN ('', $2) AND seen_at >= now() - $9 * interval '1 millisecond')
                   AND NOT EXISTS (SELECT FROM leases WHERE pool_uid = $7 AND holder = $11 AND key = $12 AND ended_at IS NULL)
                   AND (SELECT count(*) = 0 OR count(*) < (SELECT count(*) FROM pods WHERE pool_uid = $7 AND gone_at IS NULL
                                                           AND state = 'Ready' AND grantable)
                        FROM waiters WHERE pool_uid = $7 AND ticket < $16 AND alive_until > now())
                 RETURNING pool
             ), dequeued AS (
                 DELETE FROM waiters USING won WHERE ticket = $16
             ), recorded AS (",
            insert_events!(),
            ", won)
             INSERT INTO leases (id, namespace, pool_uid, pool, pod, holder, key, place, ttl_ms, created_at, expires_at, max_expires_at)
             SELECT $10, $2, $7, pool, $3, $11, $12, $13, $14, now(), now() + $14 * interval '1 millisecond',
                    now() + $15 * interval '1 millisecond' FROM won
             RETURNING unix_ms(created_at)"
        ))
        .bind(Json(events))
        .bind(&pod.namespace)
        .bind(&pod.name)
        .bind(claim.candidate.version)
        .bind(Json(&pod))
        .bind(pod.is_grantable())
        .bind(&claim.pool.uid)
        .bind(claim.pool.generation)
        .bind(millis(claim.max_staleness))
        .bind(&claim.id)
        .bind(claim.holder)
        .bind(claim.key)
        .bind(Json(&place))
        .bind(millis(ttl))
        .bind(millis(claim.max_duration))
        .bind(claim.ticket.unwrap_or(i64::MAX));
        let created_at: Option<i64> = call!(self, |db| match query.fetch_optional(db).await {
            Err(error) if has_code(&error, &[UNIQUE_VIOLATION]) => Ok(None),
            other => other,
        })?;
        Ok(created_at.map(Time).map(|created_at| Lease {
            id: claim.id,
            namespace: pod.namespace,
            pool: pod.pool,
            pod: pod.name,
            holder: claim.holder.into(),
            key: claim.key.map(String::from),
            place,
            state: LeaseState::Active,
            cause: Cause::default(),
            ttl,
            created_at,
            expires_at: created_at + ttl,
            max_expires_at: created_at + claim.max_duration,
            ended_at: None,
            notices: Default::default(),
        }))
    }
}
