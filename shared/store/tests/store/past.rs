//! History, written by SQL in bulk, as rows look once the services are done with them.

use warmpod_model::{Place, Pod, PodState, Pool, Time};

use crate::bed::{Bed, spec};

/// Leases, with SQL for the columns that tests vary. `n` counts them from 1.
#[derive(Clone, Copy)]
pub struct Leases<'a> {
    pub count: usize,
    pub pool: &'a str,
    pub holder: &'a str,
    /// IDs start with it, and go on with `n`.
    pub id: &'a str,
    pub key: &'a str,
    pub metadata: &'a str,
    pub ended_at: &'a str,
}

pub const ENDED: Leases = Leases {
    count: 1,
    pool: "p",
    holder: "system:serviceaccount:ns:caller",
    id: "ended",
    key: "NULL",
    metadata: "NULL",
    ended_at: "now() - interval '1 hour' + n * interval '1 millisecond'",
};
pub const LIVE: Leases = Leases { id: "live", ended_at: "NULL", ..ENDED };

/// As long as a real one.
pub fn id(prefix: &str, n: usize) -> String {
    format!("{prefix}-{n:0width$}", width = 35 - prefix.len())
}

impl Bed {
    /// Its statistics say that no lease or pod is live, so that any index of live ones seems free to read whole. Beside a
    /// long history, no burst changes enough rows for Postgres to take new ones.
    pub async fn analysed_when_idle() -> Bed {
        let bed = Bed::new().await;
        let pool = bed.apply("idle", spec(300, 300)).await;
        bed.fill(&pool, &["a"]).await;
        bed.add_leases(Leases { count: 3000, pool: "idle", id: "idle", key: "'k' || n", ..LIVE }).await;
        bed.sql(
            "UPDATE leases SET state = 'RELEASED', ended_at = now();
             UPDATE pods SET state = 'Gone', grantable = false, counted = NULL, gone_at = now()",
        )
        .await;
        bed.outlast_open_transactions().await;
        bed.sql("VACUUM ANALYZE").await;
        bed
    }

    pub async fn add_leases(&self, leases: Leases<'_>) {
        let Leases { count, pool, holder, id, key, metadata, ended_at } = leases;
        let place = serde_json::json!(Place {
            uid: uuid::Uuid::nil().to_string(),
            ip: [10, 0, 0, 1].into(),
            node: "node-1".into(),
            ports: spec(0, 1).ports,
            service: None,
            service_ip: None,
            repeatable: false,
            recycled: false,
        });
        self.sql(&format!(
            "INSERT INTO leases (id, namespace, pool_uid, pool, pod, shared, holder, key, place, metadata, state, ttl_ms,
                                 created_at, expires_at, max_expires_at, ended_at)
             SELECT '{id}-' || lpad(n::text, 35 - length('{id}'), '0'), 'ns', 'uid-{pool}', '{pool}', '{pool}-bcdfghj' || n % 4, true,
                    '{holder}', {key}, '{place}', {metadata}, CASE WHEN ended IS NULL THEN 'ACTIVE' ELSE 'RELEASED' END, 60000,
                    now() - interval '3 days', now() + interval '1 hour', now() + interval '1 hour', ended
             FROM generate_series(1, {count}) AS n, LATERAL (SELECT ({ended_at})::timestamptz) AS e (ended)"
        ))
        .await;
    }

    /// Of a hundred pods in turn, a millisecond apart from `ago`.
    pub async fn add_events(&self, namespace: &str, pool: &str, count: usize, ago: &str, published: bool) {
        self.sql(&format!(
            "INSERT INTO events (at, namespace, pod, pool_uid, pool, kind, reason, message, trace, published)
             SELECT now() - interval '{ago}' + n * interval '1 millisecond', '{namespace}', '{pool}-' || n % 100, 'uid-{pool}', '{pool}',
                    'Ready', 'Answered', 'it answered its probe', '', {published}
             FROM generate_series(1, {count}) AS n"
        ))
        .await;
    }

    /// They went a millisecond apart from `ago`, and their names are `prefix` and a number.
    pub async fn add_gone_pods(&self, pool: &Pool, prefix: &str, count: usize, ago: &str) {
        let pod = Pod::requested(pool, pool.spec.as_ref().unwrap(), String::new(), Time(0));
        let doc = serde_json::json!(Pod { state: PodState::Gone, ..pod });
        let Pool { uid, name, .. } = pool;
        self.sql(&format!(
            "INSERT INTO pods (namespace, name, pool_uid, pool, revision, slots, doc, state, grantable, disputed, gone_at)
             SELECT 'ns', '{prefix}' || n, '{uid}', '{name}', 'first', 1, jsonb_set('{doc}', '{{name}}', to_jsonb('{prefix}' || n)),
                    'Gone', false, false, now() - interval '{ago}' + n * interval '1 millisecond'
             FROM generate_series(1, {count}) AS n"
        ))
        .await;
    }

    pub async fn count(&self, rows: &str) -> i64 {
        self.number(&format!("SELECT count(*) FROM {rows}")).await
    }
}
