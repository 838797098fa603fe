//! A migrated database, and pools and pods in it, as the services would have put them there.

use std::sync::Mutex;
use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use warmpod_model::*;
use warmpod_store::{PodFact, Store, StoreArgs};

pub const NAMESPACE: &str = "ns";

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn spec(warm: u32, max: u32) -> PoolSpec {
    PoolSpec {
        warm,
        max,
        reserve: 0,
        max_per_caller: None,
        revision: "first".into(),
        probe: Probe { check: Check::Tcp, port: Some(80), timeout: seconds(1), period: seconds(10) },
        ports: Ports { main: Some(80), ..Ports::default() },
        ttl: seconds(60),
        max_duration: seconds(3600),
        drain_timeout: seconds(1800),
        start_timeout: seconds(600),
        suspect_grace: seconds(30),
        idle_timeout: seconds(300),
        max_age: None,
        strict: false,
        sharing: None,
        service: None,
        hook: None,
        agent: None,
        recycle: None,
        auto_warm: None,
        metadata: MetadataPolicy::default(),
    }
}

pub fn about(pod: &str, fact: Fact) -> PodFact {
    PodFact { pod: PodKey { namespace: NAMESPACE.into(), name: pod.into() }, fact, trace: String::new() }
}

/// What Kubernetes says of a pod that runs.
pub fn running(pool: &Pool, pod: &str, node: &str) -> Observation {
    Observation {
        uid: format!("uid-{pod}"),
        version: 1,
        owner: Some(pool.uid.clone()),
        phase: Phase::Running,
        ready: true,
        ip: Some([10, 0, 0, 1].into()),
        node: Some(node.into()),
        ..Observation::default()
    }
}

pub fn observed(seen: Observation) -> Fact {
    Fact::Observed {
        seen: Box::new(seen),
        node: Some(NodeHealth { version: 1, ready: true, cordoned: false }),
    }
}

pub struct Bed {
    store: Mutex<Store>,
    pub url: String,
}

impl Bed {
    /// Without a schema.
    pub async fn empty() -> Bed {
        let server = std::env::var("CLUSTER_POSTGRES").expect("run this with `make test-store`");
        let name = format!("store_{}", uuid::Uuid::new_v4().simple());
        let mut db = PgConnection::connect(&format!("{server}/postgres")).await.unwrap();
        db.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
        let url = format!("{server}/{name}");
        Bed { store: Mutex::new(open(&url)), url }
    }

    /// Migrated, indexed and trusted, with a fresh view.
    pub async fn new() -> Bed {
        let bed = Bed::empty().await;
        bed.store().migrate().await.unwrap();
        bed.store().build_indexes().await.unwrap();
        // The builder's connection is closed, but its backend may not have let go of the lock yet.
        bed.sql("SELECT pg_advisory_xact_lock(hashtextextended('indexes', 0))").await;
        // Only a test decides which statistics there are.
        for table in ["pools", "pods", "leases", "events"] {
            bed.sql(&format!("ALTER TABLE {table} SET (autovacuum_enabled = off)")).await;
        }
        // The view stays fresh however slow the machine is.
        bed.sql("UPDATE continuity SET run = server_run(); INSERT INTO views VALUES ('', now() + interval '1 hour')").await;
        bed
    }

    pub fn store(&self) -> Store {
        self.store.lock().unwrap().clone()
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url).await.unwrap()
    }

    pub async fn sql(&self, statements: &str) {
        self.connect().await.execute(AssertSqlSafe(statements.to_owned())).await.unwrap();
    }

    pub async fn number(&self, query: &str) -> i64 {
        sqlx::query_scalar(AssertSqlSafe(query.to_owned()))
            .fetch_one(&mut self.connect().await)
            .await
            .unwrap()
    }

    /// Makes the pool, or edits it, and confirms it.
    pub async fn apply(&self, name: &str, spec: PoolSpec) -> Pool {
        let uid = format!("uid-{name}");
        let report = PoolReport {
            generation: self.store().pool(&uid).await.unwrap().map_or(1, |pool| pool.generation + 1),
            uid: uid.clone(),
            namespace: NAMESPACE.into(),
            name: name.into(),
            version: 1,
            spec: Ok((spec, "{}".into())),
            deleting: false,
            gone: false,
            unprotected: false,
            metadata: None,
        };
        self.store().put_pool(&report).await.unwrap();
        let pool = self.store().pool(&uid).await.unwrap().unwrap();
        assert_eq!(
            self.store().correct_pool(&pool, &report, None).await.unwrap(),
            warmpod_store::Correction::Made
        );
        self.store().mark_recounted(&uid, 1).await.unwrap();
        pool
    }

    /// Plans the pool until it asks for no more pods, and makes those ready, on the nodes in turn. Returns their names.
    pub async fn fill(&self, pool: &Pool, nodes: &[&str]) -> Vec<String> {
        let new_pod = |pool: &Pool, spec: &PoolSpec, now| {
            Pod::requested(pool, spec, pod_name(&pool.name, rand::random()), now)
        };
        let mut names = Vec::new();
        loop {
            let requested =
                self.store().plan(&pool.uid, new_pod, String::new).await.unwrap().unwrap().requested;
            if requested.is_empty() {
                return names;
            }
            let mut facts = Vec::new();
            for name in requested {
                let seen = running(pool, &name, nodes[names.len() % nodes.len()]);
                let answered = Fact::Answered { incarnation: seen.incarnation(), named: true };
                facts.extend([about(&name, observed(seen)), about(&name, answered)]);
                names.push(name);
            }
            self.store().apply(&facts).await.unwrap();
        }
    }

    /// How many rows and index entries of a table `work` reads, by Postgres's own count. Unlike a time, that is the
    /// same on every machine. A connection reports for certain only as it ends, so this ends them all.
    pub async fn rows_read<T>(&self, table: &str, work: impl AsyncFnOnce(&Store) -> T) -> (T, i64) {
        let count = format!(
            "SELECT (seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relid = t.relid))::bigint
             FROM pg_stat_user_tables t WHERE relname = '{table}'"
        );
        self.end_connections().await;
        let before = self.number(&count).await;
        let outcome = work(&self.store()).await;
        self.end_connections().await;
        (outcome, self.number(&count).await - before)
    }

    /// Until they end, no scan can mark an index entry as dead. That goes for those of other tests' databases too.
    pub async fn outlast_open_transactions(&self) {
        let now = self.number("SELECT txid_current()").await;
        while self.number("SELECT txid_snapshot_xmin(txid_current_snapshot())").await <= now {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    async fn end_connections(&self) {
        *self.store.lock().unwrap() = open(&self.url);
        let others = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
                      WHERE datname = current_database() AND pid <> pg_backend_pid()";
        let mut db = self.connect().await;
        while sqlx::query_scalar::<_, i64>(others).fetch_one(&mut db).await.unwrap() > 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

fn open(url: &str) -> Store {
    Store::open(&StoreArgs { database_url: url.into() }, 8).unwrap()
}
