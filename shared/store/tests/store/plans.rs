//! Plans, and the tally that keeps a large pool's plan cheap.

use sqlx::{Connection, Executor};
use warmpod_model::*;
use warmpod_store::{Planned, Store};

use crate::bed::*;

const NODES: &[&str] = &["a", "b", "c"];

pub async fn plan(store: &Store, pool: &Pool) -> Planned {
    let new_pod = |pool: &Pool, spec: &PoolSpec, now| {
        Pod::requested(pool, spec, pod_name(&pool.name, rand::random()), now)
    };
    store.plan(&pool.uid, new_pod, String::new).await.unwrap().unwrap()
}

/// As a grant does, it leaves the pods' rows alone. Each lease is named after its pod.
async fn grant(bed: &Bed, pods: &[String]) {
    bed.sql(&format!(
        "INSERT INTO leases (id, namespace, pool_uid, pool, pod, shared, slot, holder, place, ttl_ms, created_at, expires_at, max_expires_at)
         SELECT name, namespace, pool_uid, pool, name, false, 0, 'me', '{{}}', 1000, now(), now() + interval '1h', now() + interval '1h'
         FROM pods WHERE name = ANY('{{{}}}')",
        pods.join(",")
    ))
    .await;
}

async fn tell(bed: &Bed, pods: &[String], fact: impl Fn(&str) -> Fact) {
    let facts = Vec::from_iter(pods.iter().map(|pod| about(pod, fact(pod))));
    for facts in facts.chunks(100) {
        assert_eq!(bed.store().apply(facts).await.unwrap().len(), facts.len());
    }
}

async fn label(bed: &Bed, pool: &Pool, pods: &[String]) {
    let requests = Resources::parse([("cpu", "100m")]);
    tell(bed, pods, |pod| {
        let lease_label = Some(pod.into());
        observed(Observation {
            version: 2,
            lease_label,
            requests: requests.clone(),
            ..running(pool, pod, "a")
        })
    })
    .await;
}

async fn remove(bed: &Bed, pods: &[String]) {
    tell(bed, pods, |_| Fact::NamespaceDeleted).await;
}

/// Checks that the pool's state says what all its rows say, before a plan and after. Returns the status.
async fn assert_exact(bed: &Bed, pool: &Pool) -> PoolStatus {
    let store = bed.store();
    let compare = async || {
        let state = store.pool_state(&pool.uid).await.unwrap().unwrap();
        let mut whole = PoolState { pods: Vec::new(), counted: Default::default(), ..state.clone() };
        for pod in store.pods_of(&pool.uid, NAMESPACE, &[]).await.unwrap() {
            whole.pods.push(store.pod(&pod.key()).await.unwrap().unwrap().0);
        }
        assert_eq!(status::status(&state), status::status(&whole));
        status::status(&state)
    };
    compare().await;
    plan(&store, pool).await;
    compare().await
}

async fn pods_read(bed: &Bed, pool: &Pool) -> usize {
    bed.store().pool_state(&pool.uid).await.unwrap().unwrap().pods.len()
}

#[tokio::test]
async fn a_plan_of_2000_pods_reads_about_what_one_of_200_does() {
    assert_plans_are_flat(Bed::new).await;
}

#[tokio::test]
async fn a_plan_reads_no_more_with_the_statistics_of_an_idle_time() {
    assert_plans_are_flat(Bed::analysed_when_idle).await;
}

async fn assert_plans_are_flat(new_bed: impl AsyncFn() -> Bed) {
    let mut costs = Vec::new();
    for size in [200, 2000] {
        let bed = new_bed().await;
        let pool = bed.apply("p", spec(size, size)).await;
        let pods = bed.fill(&pool, NODES).await;
        let (held, free) = pods.split_at(pods.len() / 2);
        grant(&bed, held).await;
        label(&bed, &pool, held).await;
        // Each plan counts a few hundred pods, and the last finds the index entries that the others left dead.
        for _ in 0..6 {
            plan(&bed.store(), &pool).await;
        }
        bed.outlast_open_transactions().await;
        plan(&bed.store(), &pool).await;
        grant(&bed, &free[..5]).await;
        // With the statistics from before the pool, if any, and with fresh ones.
        let mut cost = Vec::new();
        for statement in ["SELECT", "ANALYZE"] {
            bed.sql(statement).await;
            let (_, of_state) =
                bed.rows_read("pods", async |store| store.pool_state(&pool.uid).await.unwrap()).await;
            let (planned, of_pods) = bed.rows_read("pods", async |store| plan(store, &pool).await).await;
            let (_, of_leases) = bed.rows_read("leases", async |store| plan(store, &pool).await).await;
            let status = planned.state.pool.status;
            assert_eq!((status.ready, status.leased), (size / 2 - 5, size / 2 + 5));
            cost.extend([of_state, of_pods, of_leases]);
        }
        costs.push(cost);
    }
    println!("rows read: {costs:?}");
    let slack = tally::MOST_UNCOUNTED as i64;
    assert!(costs[0].iter().zip(&costs[1]).all(|(small, large)| *large <= small + slack));
}

#[tokio::test]
async fn a_small_pool_is_not_counted() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(64, 64)).await;
    bed.fill(&pool, NODES).await;
    assert_eq!((pods_read(&bed, &pool).await, bed.number("SELECT count(*) FROM tallies").await), (64, 0));
}

#[tokio::test]
async fn the_tally_stays_exact_through_grants_retirements_and_edits() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(200, 200)).await;
    let pods = bed.fill(&pool, NODES).await;
    assert!(pods_read(&bed, &pool).await < 100);
    grant(&bed, &pods[..80]).await;
    assert_eq!(assert_exact(&bed, &pool).await.leased, 80);
    label(&bed, &pool, &pods[..80]).await;
    assert_exact(&bed, &pool).await;
    assert_eq!(bed.store().pool_state(&pool.uid).await.unwrap().unwrap().counted.held, 80);

    let release =
        |pod: &str| Fact::LeaseEnded { lease: pod.into(), state: LeaseState::Released, discard: false };
    tell(&bed, &pods[..10], release).await;
    let silent = |pod: &str| Fact::Silent {
        incarnation: running(&pool, pod, "a").incarnation(),
        cause: Cause::default(),
    };
    tell(&bed, &pods[80..85], silent).await;
    remove(&bed, &pods[85..90]).await;
    let status = assert_exact(&bed, &pool).await;
    assert_eq!((status.ready, status.leased, status.suspect, status.terminating), (110, 70, 5, 10));

    bed.apply("p", PoolSpec { revision: "second".into(), strict: true, ..spec(0, 200) }).await;
    assert_eq!(assert_exact(&bed, &pool).await.ready, 0);
    for _ in 0..5 {
        plan(&bed.store(), &pool).await;
    }
    assert_eq!(assert_exact(&bed, &pool).await.outdated, 0);
}

#[tokio::test]
async fn a_lower_max_retires_counted_pods_and_no_more_than_it_must() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(200, 200)).await;
    bed.fill(&pool, NODES).await;
    bed.apply("p", spec(50, 50)).await;
    for _ in 0..10 {
        plan(&bed.store(), &pool).await;
    }
    let status = assert_exact(&bed, &pool).await;
    assert_eq!((status.ready, status.terminating), (50, 150));
}

#[tokio::test]
async fn counted_pods_age() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(200, 200)).await;
    bed.fill(&pool, NODES).await;
    bed.apply("p", PoolSpec { max_age: Some(seconds(1000)), ..spec(200, 200) }).await;
    let planned = plan(&bed.store(), &pool).await;
    assert!(planned.due.is_some_and(|due| due <= planned.state.now + seconds(900)));
    // As if that time had passed.
    bed.sql(
        "UPDATE pods SET doc = doc || jsonb_build_object('ready_at', (doc->>'ready_at')::bigint - 1000000),
             counted = counted || jsonb_build_object('until', (counted->>'until')::bigint - 1000000)",
    )
    .await;
    let status = assert_exact(&bed, &pool).await;
    assert_eq!((status.ready, status.terminating), (0, 200));
}

#[tokio::test]
async fn a_plan_waits_for_no_locked_row_and_counts_it_later() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(200, 200)).await;
    let pods = bed.fill(&pool, NODES).await;
    grant(&bed, &pods).await;
    label(&bed, &pool, &pods).await;
    let mut other = bed.connect().await;
    let locks =
        "BEGIN; SELECT FROM pods WHERE counted IS NOT NULL LIMIT 20 FOR SHARE; SELECT FROM leases FOR UPDATE";
    other.execute(locks).await.unwrap();
    assert_exact(&bed, &pool).await;
    other.execute("COMMIT").await.unwrap();
    other.close().await.unwrap();
    assert_eq!(assert_exact(&bed, &pool).await.leased, 200);
    assert_eq!(bed.number("SELECT count(*) FROM leases JOIN pods ON name = pod WHERE leases.counted <> (pods.counted IS NOT NULL)").await, 0);
    assert!(pods_read(&bed, &pool).await <= tally::MOST_UNCOUNTED);
}

#[tokio::test]
async fn a_row_that_is_purged_while_it_is_counted_leaves_the_tally() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(200, 200)).await;
    let pods = bed.fill(&pool, NODES).await;
    remove(&bed, &pods[..10]).await;
    bed.sql("DELETE FROM pods WHERE gone_at IS NOT NULL").await;
    assert_exact(&bed, &pool).await;
    bed.store().mark_recounted(&pool.uid, i64::MAX).await.unwrap();
    assert!(pods_read(&bed, &pool).await < 100);
    assert_eq!(assert_exact(&bed, &pool).await.ready, 190);
}

#[tokio::test]
async fn a_tally_that_has_drifted_is_repaired_in_time() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(200, 200)).await;
    bed.fill(&pool, NODES).await;
    bed.sql(r#"UPDATE tallies SET tally = tally || '{"held": 7}', recounted_at = now() - interval '1 hour'"#)
        .await;
    assert_eq!(assert_exact(&bed, &pool).await.leased, 0);
    assert!(pods_read(&bed, &pool).await < 100);
}

#[tokio::test]
async fn a_recovery_takes_counted_pods_out_of_use() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(200, 200)).await;
    bed.fill(&pool, NODES).await;
    assert_eq!(bed.store().recover().await.unwrap(), 200);
    assert_eq!(assert_exact(&bed, &pool).await.ready, 0);
    assert_eq!(bed.number("SELECT count(*) FROM tallies").await, 0);
}

#[tokio::test]
async fn a_pool_that_is_being_deleted_retires_its_counted_pods_at_once() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(200, 200)).await;
    bed.fill(&pool, NODES).await;
    bed.store().forget_pool(&pool.uid).await.unwrap();
    assert_eq!(plan(&bed.store(), &pool).await.state.pool.status.terminating, 200);
    assert_eq!(bed.number("SELECT count(*) FROM pods WHERE counted IS NOT NULL").await, 0);
}

#[tokio::test]
async fn plans_that_race_request_no_more_than_the_pool_needs() {
    let bed = Bed::new().await;
    let (store, pool) = (bed.store(), bed.apply("p", spec(5, 100)).await);
    let plans = futures::future::join_all((0..6).map(|_| plan(&store, &pool))).await;
    assert_eq!(plans.iter().map(|planned| planned.requested.len()).sum::<usize>(), 5);
}

#[tokio::test]
async fn a_shared_pods_service_passes_to_the_next_pod() {
    let bed = Bed::new().await;
    let sharing = Some(Sharing { slots: 2, repeatable: false });
    let pool =
        bed.apply("p", PoolSpec { sharing, service: Some(ServiceKind::ClusterIp), ..spec(1, 1) }).await;
    let first = plan(&bed.store(), &pool).await;
    remove(&bed, &first.requested).await;
    let second = plan(&bed.store(), &pool).await;
    assert_ne!(second.requested, first.requested);
    assert_eq!(second.state.pods[0].service, first.state.pods[0].service);
    assert!(plan(&bed.store(), &pool).await.state.spare_services.is_empty());
}

#[tokio::test]
async fn long_idle_pods_are_shed_though_the_newest_are_not_idle_yet() {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec(150, 400)).await;
    bed.fill(&pool, &["node"]).await;
    bed.sql("UPDATE pods SET version = version + 1, doc = doc || jsonb_build_object('ready_at', unix_ms(now() - interval '1 day'))").await;
    bed.fill(&bed.apply("p", spec(300, 400)).await, &["node"]).await;
    assert!(pods_read(&bed, &pool).await < 150, "the pool is counted");
    bed.apply("p", spec(10, 400)).await;
    for _ in 0..8 {
        plan(&bed.store(), &pool).await;
    }
    assert_eq!(assert_exact(&bed, &pool).await.ready, 150);
}

#[tokio::test]
async fn a_status_is_written_again_after_two_replicas_wrote_at_once() {
    let bed = Bed::new().await;
    let (store, pool) = (bed.store(), bed.apply("p", spec(1, 1)).await);
    let pods = bed.fill(&pool, &["a"]).await;
    let older = plan(&store, &pool).await.unpublished_status.unwrap();
    grant(&bed, &pods).await;
    let newer = plan(&store, &pool).await.unpublished_status.unwrap();
    // Kubernetes may have taken them in the other order.
    for status in [older, newer] {
        store.mark_status_published(&pool.uid, status).await.unwrap();
    }
    let again = plan(&store, &pool).await.unpublished_status.unwrap();
    store.mark_status_published(&pool.uid, again).await.unwrap();
    assert!(plan(&store, &pool).await.unpublished_status.is_none());
}
