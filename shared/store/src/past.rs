//! Reads what a pool's explanations need of its history. Each query reads a few rows from the end of an index.

use sqlx::PgConnection;
use sqlx::types::Json;
use warmpod_model::{Past, Pod, PoolState};

pub(crate) async fn load(db: &mut PgConnection, state: &PoolState) -> sqlx::Result<Past> {
    let (pool, mut past) = (&state.pool, Past::default());
    for revision in state.revisions_to_compare() {
        let query = sqlx::query_scalar!(
            r#"SELECT doc AS "doc: Json<Pod>" FROM pods WHERE pool_uid = $1 AND revision = $2 AND proved_at IS NOT NULL
               ORDER BY proved_at DESC LIMIT $3"#,
            pool.uid,
            revision,
            Past::STARTS as i64,
        );
        past.started.extend(query.fetch_all(&mut *db).await?.into_iter().map(|pod| pod.0));
    }
    if state.serving().is_some_and(|spec| spec.hook.is_some()) {
        let query = sqlx::query_scalar!(
            r#"SELECT (SELECT doc FROM pods WHERE l.reason = 'HookFailed' AND l.pool_uid = $3
                           AND namespace = $1 AND name = l.pod) AS "doc?: Json<Pod>"
               FROM ((SELECT id, pool_uid, pod, reason FROM leases WHERE ended_at IS NULL AND state <> 'RESERVED'
                          AND namespace = $1 AND pool COLLATE "C" = $2 ORDER BY id DESC LIMIT $4)
                     UNION ALL
                     (SELECT id, pool_uid, pod, reason FROM leases WHERE ended_at IS NOT NULL
                          AND namespace COLLATE "POSIX" = $1 AND pool COLLATE "C" = $2 ORDER BY id DESC LIMIT $4)) AS l
               ORDER BY id DESC LIMIT $4"#,
            pool.namespace,
            pool.name,
            pool.uid,
            Past::HOOK_FAILURES as i64,
        );
        past.hook_failures = query.fetch_all(db).await?.into_iter().map_while(|pod| Some(pod?.0)).collect();
    }
    Ok(past)
}
