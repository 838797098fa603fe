//! What an installation with many pods uses and writes while nobody calls it.

use std::time::Duration;

use sqlx::{AssertSqlSafe, PgConnection};
use tokio::time::sleep;
use warmpod_tests::Stack;

use crate::profile::Phase;
use crate::{figure, target};

/// Where a write for a probe would go. The other tables hold heartbeats and the pools' status.
const POD_TABLES: [&str; 2] = ["pods", "events"];

/// Prints what the services use and write, and returns whether probes went without writes.
pub async fn watch_at_rest(stack: &Stack, span: Duration) -> bool {
    let (prober, mut db) = (stack.service("prober"), stack.database().await);
    let answered = async || prober.metric(r#"warmpod_probes_total{result="answered""#).await;
    let next_transaction = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint";
    let (first, probes_before) = (number(&mut db, next_transaction).await, answered().await);
    let phase = Phase::begin(stack);
    sleep(span).await;
    let profile = phase.end();
    let (last, probes) = (number(&mut db, next_transaction).await, answered().await - probes_before);

    profile.print_services(stack);
    let bytes = number(&mut db, "SELECT pg_database_size(current_database())").await;
    figure("database size", format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)));
    figure("successful probes", probes.to_string());
    figure("transactions that wrote or locked a row", (last - first).to_string());
    let tables =
        sqlx::query_scalar("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public' ORDER BY 1");
    let tables: Vec<String> = tables.fetch_all(&mut db).await.expect("the query is valid");
    let mut written = 0;
    for table in tables {
        // A row names the transaction that last wrote it. Postgres's own counters lag by up to 10 s.
        let query = format!(r#"SELECT count(*) FROM "{table}" WHERE xmin::text::bigint >= {first}"#);
        let (rows, is_about_pods) = (number(&mut db, &query).await, POD_TABLES.contains(&table.as_str()));
        if rows > 0 || is_about_pods {
            figure(&format!("rows written in {table}"), rows.to_string());
        }
        written += if is_about_pods { rows } else { 0 };
    }
    let share = 1000.0 * written as f64 / probes;
    target("rows of pods and events for 1,000 probes", format!("{share:.2}"), "under 1", share < 1.0)
}

pub async fn number(db: &mut PgConnection, query: &str) -> i64 {
    sqlx::query_scalar(AssertSqlSafe(query)).fetch_one(db).await.expect("the query is valid")
}
