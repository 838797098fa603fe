//! The console's page of one pool, at two sizes. The pods and leases are copies of real rows, written straight into
//! Postgres, since the console sees only what the cache reads from there.

use futures::future::join_all;
use serde_json::json;
use sqlx::{AssertSqlSafe, Executor, PgConnection};
use warmpod_tests::{Process, Stack, cluster, python, seconds};

use crate::machine::settle;
use crate::{figure, size};

const POOL: &str = "large";
/// The name of copy number `n`, and its node.
const POD: &str = "'copy-' || left(md5(n::text), 12)";
const NODE: &str = "'node-' || n % 100";

pub async fn measure(stack: &Stack) -> bool {
    stack.fill(POOL, json!({"warm": 1, "max": 1, "lease": {"ttl": "1h"}})).await;
    stack.acquire(POOL).await;
    // They would find that Kubernetes has no such pods.
    let others = || stack.services.iter().filter(|service| !service.name.starts_with("cache"));
    join_all(others().map(Process::stop)).await;

    let mut db = stack.database().await;
    for pods in size([100, 10_000], [20, 200]) {
        add_copies(&mut db, pods - 1).await;
        println!("One pool of {pods} pods on 100 nodes, half of them leased:");
        figure("cores busy before", format!("{:.1}", settle(seconds(10)).await));
        let mut browser = tokio::process::Command::new(python());
        browser.args(["-B", &format!("{}/tests/browser/measure_console.py", cluster::ROOT)]);
        browser.args([&stack.urls[0], stack.namespace(), POOL, &pods.to_string()]);
        let status = browser.env("WARMPOD_TOKEN", &stack.token).status().await.expect("Python starts");
        assert!(status.success(), "the browser's part ended with {status}");
        let remove = "DELETE FROM leases WHERE pod LIKE 'copy-%'; DELETE FROM pods WHERE name LIKE 'copy-%'";
        db.execute(remove).await.expect("the copies can be removed");
    }
    join_all(others().map(Process::start)).await;
    true
}

async fn add_copies(db: &mut PgConnection, count: usize) {
    let doc =
        format!("jsonb_set(doc || jsonb_build_object('name', {POD}), '{{seen,node}}', to_jsonb({NODE}))");
    let pod = format!("'name', {POD}, 'node', {NODE}, 'doc', {doc}, 'counted', NULL");
    copy_row(db, "pods", &pod, &format!("1, {count}")).await;
    let lease = format!("'id', gen_random_uuid(), 'key', 'session-' || n, 'pod', {POD}");
    copy_row(db, "leases", &lease, &format!("2, {count}, 2")).await;
    db.execute("VACUUM ANALYZE pods, leases").await.expect("the statement is valid");
}

/// Copies a table's one row for each `n` of a series, with these pairs of a column's name and its value.
async fn copy_row(db: &mut PgConnection, table: &str, changes: &str, series: &str) {
    let statement = format!(
        "INSERT INTO {table} SELECT copy.* FROM {table} AS model, generate_series({series}) AS n,
             jsonb_populate_record(model, jsonb_build_object({changes})) AS copy"
    );
    db.execute(AssertSqlSafe(statement)).await.expect("the rows fit the table");
}
