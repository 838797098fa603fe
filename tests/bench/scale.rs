//! One installation at two sizes, on simulated nodes: its acquires, and what it costs at rest.

use std::time::{Duration, Instant};

use serde_json::json;
use sqlx::{AssertSqlSafe, PgConnection};
use tokio::time::sleep;
use warmpod_client::Acquire;
use warmpod_tests::pools::manifest;
use warmpod_tests::simulation::Simulation;
use warmpod_tests::{SERVICES, Stack, seconds};

use crate::callers::wait_for_pods;
use crate::machine::{Memory, settle};
use crate::profile::Phase;
use crate::samples::Samples;
use crate::{default_probe, figure, size, target};

const SPACING: Duration = Duration::from_millis(20);
/// Where a write for a probe would go. The other tables hold heartbeats and the pools' status.
const POD_TABLES: [&str; 2] = ["pods", "events"];

pub async fn measure(stack: &Stack) -> bool {
    let (few, many, per_pool, acquires) = size((10, 100, 100, 300), (2, 6, 10, 8));
    // The longer rest includes one of the watcher's full reports, which come once a minute.
    let rests = size([seconds(10), seconds(60)], [seconds(3); 2]);
    println!(
        "{few} and then {many} pools of {per_pool} pods at their max, on {many} simulated nodes; {acquires} acquires \
         {SPACING:?} apart go round all pools, after one on each that is not counted"
    );
    let simulation = Simulation::start(stack, many).await;
    let (mut leased, mut medians, mut met) = (0, Vec::new(), true);
    for (added, rest) in [0..few, few..many].into_iter().zip(rests) {
        let (pools, pods, began) = (added.end, added.end * per_pool, Instant::now());
        for index in added {
            let template = simulation.template(Some(index));
            let spec = json!({"warm": per_pool, "max": per_pool, "probe": default_probe(), "template": template, "lease": {"ttl": "1h"}});
            stack.kubernetes.create("warmpools", manifest(&pool(index), spec)).await;
        }
        wait_for_pods(stack, pods - leased, leased).await;
        println!(
            "{pods} pods in {pools} pools, ready after {} s; at rest for {rest:?}:",
            began.elapsed().as_secs()
        );
        settle(seconds(10)).await;
        met &= watch_at_rest(stack, rest).await;
        let samples = acquire_in_turn(stack, pools, acquires).await;
        samples.print("warm acquire");
        medians.push(samples.percentile(50));
        leased += pools + acquires;
    }
    let peak = SERVICES.map(|name| Memory::of(stack.service(name).id()).peak).into_iter().fold(0.0, f64::max);
    let ratio = medians[1].div_duration_f64(medians[0]);
    met &= target("median acquire, large over small", format!("{ratio:.2}"), "at most 1.5", ratio <= 1.5)
        & target(
            "highest peak of a service's memory",
            format!("{peak:.1} MiB"),
            "under 150 MiB",
            peak < 150.0,
        );
    simulation.end(stack).await;
    met
}

fn pool(index: usize) -> String {
    format!("pool-{index}")
}

async fn acquire_in_turn(stack: &Stack, pools: usize, count: usize) -> Samples {
    let acquire = async |pool: String| {
        stack.client.acquire(&pool, Acquire::default().wait(Duration::ZERO)).await.expect("the pool is warm")
    };
    for index in 0..pools {
        acquire(pool(index)).await;
    }
    settle(seconds(3)).await;
    let mut samples = Samples::default();
    for index in 0..count {
        samples.time(acquire(pool(index % pools))).await;
        sleep(SPACING).await;
    }
    samples
}

/// Prints what the services use and write, and returns whether probes went without writes.
async fn watch_at_rest(stack: &Stack, span: Duration) -> bool {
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

async fn number(db: &mut PgConnection, query: &str) -> i64 {
    sqlx::query_scalar(AssertSqlSafe(query)).fetch_one(db).await.expect("the query is valid")
}
