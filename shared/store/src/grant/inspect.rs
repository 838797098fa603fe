//! Reads all that the model needs to decide on some proposals.

use sqlx::PgConnection;
use sqlx::types::Json;
use warmpod_model::PoolSpec;
use warmpod_model::grant::{Findings, Loss, Proposal};
use warmpod_model::queue::{Queue, Usage};

use crate::millis;

pub(super) struct Inspection {
    pub spec: PoolSpec,
    /// Slots, counted as far as the proposals, the queue and the reserve could need them.
    pub free: usize,
    pub queue: Queue,
    /// For each proposal.
    pub findings: Vec<Findings>,
}

#[derive(Debug, serde::Deserialize)]
struct CallRow {
    key_taken: bool,
    #[serde(flatten)]
    usage: Usage,
}

/// The proposals are of one generation of one pool. A loss is that of them all.
pub(super) async fn inspect(
    db: &mut PgConnection,
    proposals: &[&Proposal],
) -> sqlx::Result<Result<Inspection, Loss>> {
    let first = proposals[0];
    let drafts = || proposals.iter().flat_map(|proposal| &proposal.drafts);
    let requests = || proposals.iter().map(|proposal| &proposal.request);
    // The free slots are counted as in `Store::stock`, which says why there is a limit of NULL.
    let query = sqlx::query!(
        r#"WITH p AS MATERIALIZED (SELECT spec FROM pools WHERE uid = $2 AND generation = $4 AND NOT deleting),
           usage AS MATERIALIZED (
               SELECT holder, (SELECT unix_ms(served_at) FROM turns WHERE pool_uid = $2 AND holder = c.holder) AS served_at,
                      (SELECT count(*) FROM leases WHERE (SELECT spec->>'max_per_caller' FROM p) IS NOT NULL AND namespace = $1
                           AND pool COLLATE "C" = $3 AND holder = c.holder AND pool_uid = $2 AND ended_at IS NULL) AS held
               FROM (SELECT DISTINCT unnest($9::text[])) AS c (holder)
           )
           SELECT (SELECT spec FROM p) AS "spec: Json<PoolSpec>",
                  is_trusted() AS "trusted!",
                  EXISTS (SELECT FROM views WHERE scope IN ('', $1) AND seen_at >= now() - $5::bigint * interval '1 millisecond') AS "view_is_fresh!",
                  (SELECT callers FROM queues WHERE pool_uid = $2) AS "queue: Json<Queue>",
                  (SELECT coalesce(sum(room), 0)::bigint FROM (
                       SELECT slots - taken AS room
                       FROM (SELECT name, slots FROM pods WHERE pool_uid = $2 AND grantable AND gone_at IS NULL
                             ORDER BY revision, proved_at LIMIT (SELECT NULL::bigint)) AS d,
                       LATERAL (SELECT count(*) AS taken FROM leases
                                WHERE namespace = $1 AND pod = d.name AND slot IS NOT NULL) AS held
                       WHERE taken < slots
                       LIMIT cardinality($6::text[]) + coalesce((SELECT (spec->>'reserve')::bigint FROM p), 0)
                             + (SELECT coalesce(sum(count), 0) FROM waiters WHERE pool_uid = $2 AND alive_until > now())
                   ) AS on_offer) AS "free!",
                  ARRAY(SELECT coalesce((SELECT version = c.version FROM pods WHERE namespace = $1 AND name = c.pod), false)
                               AND (SELECT id FROM leases WHERE namespace = $1 AND pod = c.pod AND slot = c.slot) IS NULL
                        FROM unnest($6, $7::bigint[], $8::int[]) WITH ORDINALITY AS c (pod, version, slot, nth)
                        ORDER BY nth) AS "usable!",
                  (SELECT json_agg(json_build_object(
                       'key_taken', CASE WHEN c.batch
                           THEN (SELECT id FROM leases WHERE pool_uid = $2 AND holder = c.holder AND batch_key = c.key
                                 AND ended_at IS NULL LIMIT 1)
                           ELSE (SELECT id FROM leases WHERE pool_uid = $2 AND holder = c.holder AND key = c.key
                                 AND ended_at IS NULL) END IS NOT NULL,
                       'served_at', served_at, 'held', held
                   ) ORDER BY nth)
                   FROM unnest($9::text[], $10::text[], $11::boolean[]) WITH ORDINALITY AS c (holder, key, batch, nth)
                   JOIN usage USING (holder)
                  ) AS "calls!: Json<Vec<CallRow>>""#,
        first.request.namespace,
        first.pool_uid,
        first.request.pool,
        first.generation,
        millis(first.max_staleness),
        Vec::from_iter(drafts().map(|draft| draft.lease.pod.as_str())) as _,
        Vec::from_iter(drafts().map(|draft| draft.version)) as _,
        Vec::from_iter(drafts().map(|draft| draft.lease.slot.unwrap_or_default() as i32)) as _,
        Vec::from_iter(requests().map(|request| request.holder.as_str())) as _,
        Vec::from_iter(requests().map(|request| request.key.as_deref())) as _,
        Vec::from_iter(requests().map(|request| request.batch)) as _,
    );
    let row = query.fetch_one(db).await?;
    let mut usable = row.usable.into_iter();
    let findings = proposals.iter().zip(row.calls.0).map(|(proposal, CallRow { key_taken, usage })| {
        Findings { key_taken, usage, usable: usable.by_ref().take(proposal.drafts.len()).collect() }
    });
    Ok(match row.spec {
        _ if !row.trusted => Err(Loss::Untrusted),
        _ if !row.view_is_fresh => Err(Loss::ViewStale),
        None => Err(Loss::PoolChanged),
        Some(spec) => Ok(Inspection {
            spec: spec.0,
            free: row.free as usize,
            queue: row.queue.unwrap_or_default().0,
            findings: findings.collect(),
        }),
    })
}
