//! Usage adds up to what the pods' own records say, whoever moves the meter and whenever.

use std::time::Duration;

use futures::future::join_all;
use warmpod_model::arrival::Arrival;
use warmpod_model::history::Limits;
use warmpod_model::usage::{LONGEST_WINDOW, Step, Usage};
use warmpod_model::*;
use warmpod_store::{PoolEntry, PoolUsage, Store};

use crate::bed::*;
use crate::calls::{filled, propose, request};
use crate::past::{ENDED, Leases};

const HOUR: Duration = seconds(3600);

/// Three replicas try at once. Returns what they say that they added.
async fn meter(bed: &Bed) -> Usage {
    let replica = async |_| bed.store().beside(1).meter(Duration::ZERO, Duration::ZERO).await.unwrap();
    let mut added = Usage::default();
    join_all((0..3).map(replica)).await.iter().flatten().for_each(|metered| added.add(&metered.usage));
    added
}

async fn entry(store: &Store) -> PoolEntry {
    store.pool_entry(NAMESPACE, "p").await.unwrap().unwrap()
}

async fn usage(bed: &Bed, window: Duration) -> PoolUsage {
    bed.store().pool_usage(&entry(&bed.store()).await, window).await.unwrap()
}

async fn record(store: &Store, uid: &str, hits: u32, misses: u32, wait: Duration) {
    let mut calls = Usage::default();
    calls.note_arrival(Arrival { hits, misses });
    calls.note_wait(wait);
    store.record_calls(&[(uid.into(), calls)].into()).await.unwrap();
}

async fn release(bed: &Bed, lease: &Lease) {
    let fact = Fact::LeaseEnded { lease: lease.id.clone(), state: LeaseState::Released, discard: false };
    bed.store().apply_news(&[&about(&lease.pod, fact)]).await.unwrap();
}

/// The milliseconds that the pool's pods were starting, free and leased.
fn times(usage: &Usage) -> [i64; 3] {
    [usage.starting_pod_seconds, usage.free_pod_seconds, usage.leased_pod_seconds]
        .map(|it| (it * 1000.0).round() as i64)
}

/// The sum of the times of all events of a kind.
async fn at(bed: &Bed, kind: &str) -> i64 {
    bed.number(&format!("SELECT coalesce(sum(unix_ms(at)), 0)::bigint FROM events WHERE kind = '{kind}'"))
        .await
}

async fn until(bed: &Bed) -> i64 {
    bed.number("SELECT unix_ms(until) FROM meter").await
}

#[tokio::test]
async fn a_lease_counts_to_the_millisecond_whether_or_not_the_meter_saw_it_live() {
    let (bed, _) = filled(spec(3, 3)).await;
    let mut added = meter(&bed).await;
    let short = bed.acquire(request("me"), None).await.unwrap().remove(0);
    release(&bed, &short).await;
    let long = bed.acquire(request("me"), None).await.unwrap().remove(0);
    for _ in 0..3 {
        added.add(&meter(&bed).await);
    }
    release(&bed, &long).await;
    bed.store()
        .apply_news(&[&about(&long.pod, Fact::Vanished { uid: long.place.uid.clone() })])
        .await
        .unwrap();
    added.add(&meter(&bed).await);

    let [requested, ready, leased] =
        [at(&bed, "Requested").await, at(&bed, "Ready").await, at(&bed, "Leased").await];
    let expected =
        [ready - requested, leased + until(&bed).await - ready, at(&bed, "Released").await - leased];
    assert_eq!(times(&added), expected);
    for window in [seconds(1200), HOUR, HOUR * 24, LONGEST_WINDOW] {
        let total = usage(&bed, window).await.total.usage;
        assert_eq!((times(&total), total.starts), (expected, 3), "{window:?}");
        assert_eq!((total.start_seconds * 1000.0).round() as i64, ready - requested);
    }
}

#[tokio::test]
async fn a_recycled_pod_is_not_free_while_it_is_reset_and_starts_once() {
    let (bed, _) = filled(PoolSpec { recycle: Some(Recycle { max_uses: 100 }), ..spec(1, 1) }).await;
    // The meter moves in each part of a lease's course, and in some rounds not at all.
    for round in 0..5 {
        let meter_in = async |part| drop(if round == part { meter(&bed).await } else { Usage::default() });
        let lease = bed.acquire(request("me"), None).await.unwrap().remove(0);
        meter_in(0).await;
        release(&bed, &lease).await;
        meter_in(1).await;
        meter_in(1).await;
        bed.store().apply_news(&[&about(&lease.pod, Fact::Reset { lease: lease.id.clone() })]).await.unwrap();
        meter_in(2).await;
    }
    meter(&bed).await;
    let (total, leased) = (usage(&bed, HOUR).await.total.usage, at(&bed, "Leased").await);
    let free = until(&bed).await - at(&bed, "Ready").await - (at(&bed, "Recycled").await - leased);
    assert_eq!((&times(&total)[1..], total.starts), (&[free, at(&bed, "Released").await - leased][..], 1));
}

#[tokio::test]
async fn a_shared_pod_is_leased_once_however_many_leases_hold_it() {
    let (bed, _) =
        filled(PoolSpec { sharing: Some(Sharing { slots: 4, repeatable: false }), ..spec(1, 1) }).await;
    let acquire =
        async || bed.commit(&propose(&bed.stock().await, request("me"), [0])).await.unwrap().remove(0);
    let end = async |lease: &Lease| {
        let ended = bed.store().release_shared(&[lease]).await.unwrap().leases.remove(0).unwrap();
        ended.ended_at.unwrap().0
    };
    let (first, second) = (acquire().await, acquire().await);
    meter(&bed).await;
    end(&first).await;
    let overlapping = end(&second).await - first.created_at.0;
    let unseen = acquire().await;
    let leased = overlapping + end(&unseen).await - unseen.created_at.0;
    meter(&bed).await;
    let up = until(&bed).await - at(&bed, "Ready").await;
    assert_eq!(times(&usage(&bed, HOUR).await.total.usage)[1..], [up - leased, leased]);
}

/// Two free pods of a quarter core and 1 KiB each, which the meter last saw eight days ago.
async fn after_an_outage() -> Bed {
    let (bed, _) = filled(spec(2, 2)).await;
    bed.sql(
        r#"UPDATE pods SET doc = jsonb_set(doc, '{seen,requests}', '{"cpu": 250, "memory": 1024000}') || '{"created_at": 1, "ready_at": 2}';
           UPDATE meter SET since = since - interval '8 days', until = until - interval '8 days'"#,
    )
    .await;
    bed
}

#[tokio::test]
async fn the_time_of_an_outage_is_spread_over_its_steps() {
    let bed = after_an_outage().await;
    meter(&bed).await;
    for (window, step) in [(seconds(600), 10), (HOUR, 60), (HOUR * 24, 900), (HOUR * 100, 7200)] {
        let PoolUsage { step: found, total, points } = usage(&bed, window).await;
        assert_eq!(
            (found.length(), points.len() as u64 - window.as_secs() / step <= 1),
            (seconds(step), true)
        );
        for point in points.iter().chain([&total]) {
            let (span, usage) = (point.span.end.since(point.span.start).as_secs_f64(), &point.usage);
            let means = [usage.free_pod_seconds, usage.free_cpu_seconds, usage.free_memory_byte_seconds]
                .map(|it| it / span);
            assert_eq!(means.map(|it| (it * 1e6).round() / 1e6), [2.0, 0.5, 2048.0], "{point:?}");
        }
    }
}

#[tokio::test]
async fn the_time_since_a_backup_is_not_counted_after_its_restore() {
    let bed = after_an_outage().await;
    let began = bed.number("SELECT unix_ms(now())").await;
    bed.store().recover().await.unwrap();
    let recovered = until(&bed).await;
    assert!(recovered >= began);
    assert_eq!(bed.count("events WHERE id > (SELECT last_event FROM meter)").await, 0);
    // A pod that is set aside may have a holder, and so counts as leased.
    assert_eq!(times(&meter(&bed).await), [0, 0, 2 * (until(&bed).await - recovered)]);
}

#[tokio::test]
async fn a_list_gets_the_same_total_from_a_few_rows() {
    let bed = after_an_outage().await;
    meter(&bed).await;
    record(&bed.store(), "uid-p", 3, 1, seconds(1)).await;
    let pools = [entry(&bed.store()).await];
    let (totals, read) =
        bed.rows_read("usage", async |store| store.usage_totals(&pools, HOUR).await.unwrap()).await;
    let (whole, read_for_points) =
        bed.rows_read("usage", async |store| store.pool_usage(&pools[0], HOUR).await.unwrap()).await;
    let figures =
        |point: &warmpod_model::usage::Point| (point.span.clone(), point.usage.hits, times(&point.usage));
    assert_eq!(figures(&totals[0]), figures(&whole.total));
    assert!(read <= 25 && read_for_points <= 70, "{read} and {read_for_points}");
}

#[tokio::test]
async fn the_calls_of_all_replicas_add_up_and_show_before_the_meter_moves() {
    let (bed, pool) = filled(spec(0, 1)).await;
    let replica = async |(hits, wait)| {
        let store = bed.store().beside(1);
        for _ in 0..10 {
            record(&store, &pool.uid, hits, 4 - hits, wait).await;
        }
    };
    join_all([(4, Duration::from_millis(2)), (2, seconds(3))].map(replica)).await;
    let total = usage(&bed, HOUR).await.total.usage;
    assert_eq!((total.hits, total.misses, total.wait_percentile(95)), (60, 20, Some(3.0)));
    assert_eq!((total.wait_percentile(50), total.wait_counts.iter().sum()), (Some(0.002), 20));
}

#[tokio::test]
async fn a_column_of_a_later_schema_gets_its_default() {
    let bed = after_an_outage().await;
    bed.sql("ALTER TABLE usage ADD later int NOT NULL DEFAULT 7").await;
    meter(&bed).await;
    record(&bed.store(), "uid-p", 1, 0, seconds(1)).await;
    let total = usage(&bed, HOUR).await.total.usage;
    assert!(total.hits == 1 && total.free_pod_seconds > 0.0, "{total:?}");
    assert_eq!(bed.count("usage WHERE later <> 7").await, 0);
}

#[tokio::test]
async fn a_pool_that_is_made_again_starts_anew_and_the_purge_bounds_the_rows() {
    let bed = after_an_outage().await;
    meter(&bed).await;
    let purge = async || bed.store().purge(Limits { age: HOUR, bytes: 1 << 30 }).await.unwrap();
    // As if the meter had been running for a long time before.
    bed.sql("INSERT INTO usage SELECT (jsonb_populate_record(u, jsonb_build_object('start', start - n * 200 * step))).*
             FROM usage u, generate_series(1, 10) AS n").await;
    purge().await;
    assert!((400..=460).contains(&bed.count("usage").await), "{}", bed.count("usage").await);
    assert_eq!(bed.count("(SELECT DISTINCT step FROM usage) AS steps").await, Step::ALL.len() as i64);

    bed.store().keep_pools("", 10, &[]).await.unwrap();
    let created_at = Time(until(&bed).await);
    let again = PoolReport {
        uid: "again".into(),
        metadata: Some(PoolMetadata { labels: Default::default(), created_at }),
        ..crate::pools::report(1, "a")
    };
    bed.store().put_pool(&again).await.unwrap();
    // The old pool's pods are still there.
    assert!(meter(&bed).await.is_empty());
    let total = usage(&bed, HOUR).await.total;
    assert_eq!((total.span.start, total.usage), (created_at, Usage::default()));
    purge().await;
    assert_eq!(bed.count("usage").await, 0);
}

#[tokio::test]
async fn the_meter_reads_none_of_the_history() {
    for bed in [Bed::new().await, Bed::analysed_when_idle().await] {
        let pool = bed.apply("p", spec(5, 5)).await;
        bed.add_leases(Leases { count: 5000, ..ENDED }).await;
        bed.add_events(NAMESPACE, "p", 5000, "1 hour", true).await;
        bed.add_gone_pods(&pool, "gone", 5000, "1 hour").await;
        bed.fill(&pool, &["a"]).await;
        bed.outlast_open_transactions().await;
        meter(&bed).await;
        for table in ["leases", "events", "pods"] {
            let (added, read) =
                bed.rows_read(table, async |store| store.meter(Duration::ZERO, Duration::ZERO).await).await;
            assert!(added.unwrap()[0].usage.free_pod_seconds > 0.0 && read <= 30, "{table}: {read}");
        }
    }
}

#[tokio::test]
async fn the_meter_stands_still_in_a_doubted_database_and_follows_a_clock_that_went_back() {
    let (bed, pool) = filled(spec(1, 1)).await;
    bed.sql("UPDATE continuity SET run = NULL").await;
    record(&bed.store(), &pool.uid, 1, 0, seconds(1)).await;
    assert!(meter(&bed).await.is_empty());
    assert_eq!(bed.count("usage").await, 0);

    bed.sql("UPDATE continuity SET run = server_run(); UPDATE meter SET until = now() + interval '1 day'")
        .await;
    meter(&bed).await;
    assert_eq!(bed.count("meter WHERE until <= now()").await, 1);
    assert!(meter(&bed).await.free_pod_seconds > 0.0);
}

#[tokio::test]
async fn a_reading_that_takes_too_long_is_tried_again_unless_the_meter_is_far_behind() {
    let (bed, _) = filled(spec(1, 1)).await;
    let mut other = bed.connect().await;
    sqlx::Executor::execute(&mut other, "BEGIN; LOCK pods").await.unwrap();
    let move_meter = async || bed.store().meter(Duration::ZERO, Duration::ZERO).await;
    bed.sql("UPDATE meter SET until = now() - interval '1 second'").await;
    let before = until(&bed).await;
    assert!(move_meter().await.is_err() && until(&bed).await == before);

    bed.sql("UPDATE meter SET until = until - interval '1 day'").await;
    assert!(move_meter().await.unwrap().is_empty() && until(&bed).await > before);
}
