//! The arrivals of a pool that sizes itself, and what it learns from them.

use std::time::Duration;

use futures::future::join_all;
use warmpod_model::arrival::Arrival;
use warmpod_model::history::Limits;
use warmpod_model::*;
use warmpod_store::{Arrived, Store};

use crate::bed::*;
use crate::plans::plan;

fn auto(warm: u32, max: u32) -> PoolSpec {
    PoolSpec { auto_warm: Some(AutoWarm { hit_rate: 0.99 }), ..spec(warm, max) }
}

async fn arrive(store: &Store, pool: &Pool, hits: u32, misses: u32, ago: Duration) {
    let arrived = Arrived { pool_uid: pool.uid.clone(), ago, pods: Arrival { hits, misses } };
    store.record_arrivals(&[arrived]).await.unwrap();
}

/// The policy looks at new calls only when it is due.
async fn plan_until(store: &Store, pool: &Pool, test: impl Fn(&PoolStatus) -> bool) -> PoolStatus {
    for _ in 0..1000 {
        arrive(store, pool, 0, 10, Duration::ZERO).await;
        let status = plan(store, pool).await.state.pool.status;
        if test(&status) {
            return status;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("the pool does not follow its calls");
}

fn cause(status: &PoolStatus) -> &Cause {
    &status.condition(ConditionKind::AutoWarm).unwrap().cause
}

#[tokio::test]
async fn a_pool_grows_with_its_calls_as_far_as_its_max_and_says_so() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", auto(1, 30)).await;
    assert_eq!(cause(&plan(&bed.store(), &pool).await.state.pool.status).reason, "Following");
    let status = plan_until(&bed.store(), &pool, |status| cause(status).reason == "LimitedByMax").await;
    assert_eq!((status.warm_target, status.starting, bed.count("pods").await), (30, 30, 30));
}

#[tokio::test]
async fn each_arrival_counts_once_among_replicas_and_outlasts_them() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", auto(0, 1000)).await;
    // Each write is of one hit and one miss, or of two hits, so one that is lost or repeated shows in the rate.
    let replica = async |hits| {
        let store = bed.store().beside(2);
        for _ in 0..5 {
            tokio::join!(arrive(&store, &pool, hits, 2 - hits, Duration::ZERO), plan(&store, &pool));
        }
    };
    join_all([replica(1), replica(2)]).await;
    // An edit renews the message at once.
    let pool = bed.apply("p", auto(0, 999)).await;
    let status = plan(&bed.store().beside(1), &pool).await.state.pool.status;
    let reached: f64 = cause(&status).message.rsplit(' ').next().unwrap().parse().unwrap();
    assert!((reached - 0.75).abs() < 0.01, "{}", cause(&status));
    assert_eq!(bed.count("arrivals").await, 0);
}

#[tokio::test]
async fn a_plan_that_fails_leaves_the_arrivals_to_the_next() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", auto(1, 5)).await;
    arrive(&bed.store(), &pool, 0, 1, Duration::ZERO).await;
    bed.sql("ALTER TABLE pods ADD CHECK (false)").await;
    let new_pod = |pool: &Pool, spec: &PoolSpec, now| Pod::requested(pool, spec, "p-1".into(), now);
    assert!(bed.store().plan(&pool.uid, new_pod, String::new).await.is_err());
    assert_eq!((bed.count("arrivals").await, bed.count("sizings").await), (1, 0));
}

#[tokio::test]
async fn what_cannot_be_read_is_learned_again() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", auto(1, 30)).await;
    plan(&bed.store(), &pool).await;
    bed.sql(r#"UPDATE sizings SET learned = '{"sizer": 7}'"#).await;
    plan_until(&bed.store(), &pool, |status| status.warm_target == 30).await;
}

#[tokio::test]
async fn the_purge_takes_stale_arrivals_and_what_a_pool_no_longer_needs() {
    let bed = Bed::new().await;
    let (kept, changed) = (bed.apply("kept", auto(0, 5)).await, bed.apply("changed", auto(0, 5)).await);
    for pool in [&kept, &changed] {
        plan(&bed.store(), pool).await;
    }
    arrive(&bed.store(), &kept, 1, 0, Duration::ZERO).await;
    arrive(&bed.store(), &kept, 0, 1, seconds(3600)).await;
    bed.apply("changed", spec(0, 5)).await;
    bed.store().purge(Limits { age: seconds(86_400), bytes: 1 << 30 }).await.unwrap();
    assert_eq!(bed.number("SELECT sum(hits + 10 * misses) FROM arrivals").await, 1);
    assert_eq!((bed.count("sizings").await, bed.count("sizings WHERE pool_uid = 'uid-kept'").await), (1, 1));
}

#[tokio::test]
async fn the_plan_of_a_pool_without_auto_warm_touches_neither_table() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(2, 5)).await;
    bed.sql("DROP TABLE arrivals, sizings").await;
    assert_eq!(plan(&bed.store(), &pool).await.state.pool.status.warm_target, 2);
}

#[tokio::test]
async fn a_large_pool_sheds_its_counted_pods_when_its_target_falls() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", auto(100, 100)).await;
    bed.fill(&pool, &["a", "b"]).await;
    assert_eq!(bed.count("tallies").await, 1);
    let pool = bed.apply("p", auto(30, 100)).await;
    // Or the policy would keep them for a few seconds yet.
    bed.sql("DELETE FROM sizings").await;
    for _ in 0..4 {
        plan(&bed.store(), &pool).await;
    }
    assert_eq!(bed.count("pods WHERE state = 'Ready'").await, 30);
}
