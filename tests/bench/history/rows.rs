//! Writes ended leases straight into the table, since granting millions would take an hour.

use futures::future::join_all;
use sqlx::{AssertSqlSafe, Executor};
use warmpod_tests::Stack;

use crate::rest::number;

const WRITERS: usize = 2;
const ROWS_AT_ONCE: usize = 50_000;
const SPAN_MS: i64 = 12 * 3_600_000;

/// What differs from `model`, a lease that really ended. The row's number is `n`, and `ms` and `at` are its time.
/// Every tenth is a single-use lease of the model's pool. The others are of nine shared pools, with 32 pods each.
const COLUMNS: [(&str, &str); 11] = [
    (
        "id",
        "(lpad(to_hex(ms), 12, '0') || '7' || substr(noise, 1, 3) || '8' || substr(noise, 4, 15))::uuid::text",
    ),
    ("key", "noise::uuid::text"),
    ("shared", "n % 10 <> 0"),
    ("pool", "CASE n % 10 WHEN 0 THEN model.pool ELSE 'shared-' || n % 10 END"),
    (
        "pool_uid",
        "CASE n % 10 WHEN 0 THEN model.pool_uid ELSE '00000000-0000-4000-8000-00000000000' || n % 10 END",
    ),
    (
        "pod",
        "CASE n % 10 WHEN 0 THEN model.pool || '-' || substr(noise, 17) ELSE 'shared-' || n % 10 || '-' || n / 10 % 32 END",
    ),
    ("ttl_ms", "60000"),
    ("created_at", "at"),
    ("expires_at", "at + interval '1 minute'"),
    ("max_expires_at", "at + interval '1 day'"),
    ("ended_at", "at + interval '5 seconds'"),
];

/// They go in oldest first and with every index in place, so the indexes grow as they would in use.
pub async fn insert(stack: &Stack, count: usize) {
    let mut db = stack.database().await;
    let columns = sqlx::query_scalar(
        "SELECT attname::text FROM pg_attribute
         WHERE attrelid = 'leases'::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum",
    );
    let columns: Vec<String> = columns.fetch_all(&mut db).await.expect("the query is valid");
    let value = |column: &String| match COLUMNS.iter().find(|(name, _)| name == column) {
        Some((_, value)) => value.to_string(),
        None => format!("model.{column}"),
    };
    let oldest =
        number(&mut db, "SELECT unix_ms(min(created_at) - interval '1 minute') FROM leases").await - SPAN_MS;
    let statement = format!(
        "WITH model AS MATERIALIZED (SELECT * FROM leases WHERE id = $3)
         INSERT INTO leases ({}) SELECT {} FROM model, (
             SELECT n, ms, to_timestamp(ms / 1000::float8) AS at, md5(n::text) AS noise
             FROM (SELECT n, {oldest} + n * {SPAN_MS} / {count} AS ms FROM generate_series($1::bigint, $2) AS n) AS times
             OFFSET 0) AS made",
        columns.join(", "),
        Vec::from_iter(columns.iter().map(value)).join(", ")
    );
    let model = sqlx::query_scalar("SELECT id FROM leases WHERE ended_at IS NOT NULL LIMIT 1");
    let model: String = model.fetch_one(&mut db).await.expect("a lease has ended");

    let write = async |writer: usize| {
        let mut db = stack.database().await;
        db.execute("SET synchronous_commit = off; SET jit = off").await.expect("the settings exist");
        for first in (0..count).step_by(ROWS_AT_ONCE).skip(writer).step_by(WRITERS) {
            let last = (first + ROWS_AT_ONCE).min(count) - 1;
            let insert = sqlx::query(AssertSqlSafe(statement.as_str())).bind(first as i64).bind(last as i64);
            insert.bind(&model).execute(&mut db).await.expect("the rows fit the table");
        }
    };
    join_all((0..WRITERS).map(write)).await;
    // Otherwise Postgres would do both of its own accord while calls are timed.
    for chore in ["VACUUM ANALYZE leases", "CHECKPOINT"] {
        db.execute(chore).await.expect("the statement is valid");
    }
}
