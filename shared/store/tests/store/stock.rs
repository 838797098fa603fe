//! A reading has the best pods, and a grant costs the same in a pool of any size.

use std::collections::BTreeSet;

use warmpod_model::ranking::{NodeTrust, Rank};
use warmpod_model::stock::Candidate;
use warmpod_model::{Cause, Fact, PoolSpec, Sharing};
use warmpod_store::Store;

use crate::bed::{Bed, NAMESPACE, about, spec};
use crate::calls::{batch, filled, keyed, propose, request};

#[tokio::test]
async fn a_shortlist_of_any_length_has_the_pods_that_the_model_ranks_first() {
    let bed = Bed::new().await;
    let nodes = ["sound", "slow", "shaky"];
    bed.fill(&bed.apply("p", spec(12, 40)).await, &nodes).await;
    let newest = PoolSpec { revision: "second".into(), ..spec(12, 40) };
    let pool = bed.apply("p", newest.clone()).await;
    bed.fill(&pool, &nodes).await;
    let on_shaky =
        bed.stock().await.candidates.into_iter().find(|it| it.pod.node() == Some("shaky")).unwrap().pod;
    let silent = Fact::Silent { incarnation: on_shaky.incarnation(), cause: Cause::default() };
    bed.store().apply(&[about(&on_shaky.name, silent)]).await.unwrap();
    // The plan has dismissed the old pods, so every other one is made to pass for one.
    bed.sql("UPDATE pods SET revision = 'first', doc = doc || '{\"revision\": \"first\"}'
             WHERE name IN (SELECT name FROM (SELECT name, row_number() OVER (PARTITION BY node) AS nth FROM pods WHERE grantable) AS it WHERE nth % 2 = 0)").await;
    bed.acquire(request("me"), None).await.unwrap();

    let rank = |it: &Candidate| {
        let trust = if it.pod.node() == Some("sound") { NodeTrust::Sound } else { NodeTrust::Doubted };
        Rank::of(&it.pod, it.taken.len(), &newest, trust, None)
    };
    let ranks = async |limit| {
        let stock = bed.store().stock(NAMESPACE, "p", &["slow".into()], limit).await.unwrap();
        assert_eq!((stock.doubted_nodes, stock.is_partial), (vec!["shaky".into()], limit <= 10));
        let mut ranks = Vec::from_iter(stock.candidates.iter().map(rank));
        ranks.sort();
        ranks
    };
    let all = ranks(99).await;
    assert_eq!(all.len(), 10, "neither the suspect nor the leased pod is on offer");
    assert!(BTreeSet::from_iter(&all).len() >= 4);
    for limit in 1..=10 {
        assert_eq!(ranks(limit).await, all[..limit]);
    }
}

#[tokio::test]
async fn a_shared_pods_free_slots_are_counted_and_a_full_one_is_left_out() {
    let (bed, _) =
        filled(PoolSpec { sharing: Some(Sharing { slots: 2, repeatable: false }), ..spec(2, 2) }).await;
    let mut seen = Vec::new();
    for _ in 0..4 {
        let stock = bed.store().stock(NAMESPACE, "p", &[], 1).await.unwrap();
        seen.push((stock.free, stock.candidates.len()));
        bed.commit(&propose(&stock, request("me"), [0])).await.unwrap();
    }
    assert_eq!(seen, [(4, 2), (3, 2), (2, 1), (1, 1)]);
}

/// All that Postgres does for a single acquire and a small batch, with their renewals and their keys' look-ups.
async fn serve(store: &Store, key: &str) {
    let stock = store.stock(NAMESPACE, "p", &[], 8).await.unwrap();
    let (single, many) = (
        propose(&stock, keyed(key, request("me")), [0]),
        propose(&stock, keyed(key, batch("me", 2, 2)), 1..3),
    );
    assert!(store.grant_at_once(&[&single]).await.unwrap()[0].is_some());
    assert!(store.grant_in_turn(&[&many]).await.unwrap()[0].is_ok());
    for proposal in [single, many] {
        let leases = store.leases_by_key(&proposal.pool_uid, &proposal.request).await.unwrap();
        let ids = Vec::from_iter(leases.iter().map(|lease| lease.id.as_str()));
        assert_eq!(store.leases(&ids).await.unwrap().len(), proposal.drafts.len());
        assert_eq!(store.lease_stamps(&ids).await.unwrap().len(), proposal.drafts.len());
        store.beat(&[leases[0].id.clone()]).await.unwrap();
        assert!(store.renew(&Vec::from_iter(&leases), None).await.unwrap().iter().all(Result::is_ok));
    }
    store.usage(stock.pool.as_ref().unwrap(), "me").await.unwrap();
    store.run_out_leases().await.unwrap();
}

#[tokio::test]
async fn an_acquire_and_a_renewal_read_nothing_of_the_pods_and_leases_that_they_do_not_touch() {
    let (bed, _) = filled(limited()).await;
    bed.sql("ANALYZE").await;
    assert_flat_after_growth(bed).await;
}

#[tokio::test]
async fn an_acquire_and_a_renewal_read_no_more_with_the_statistics_of_an_idle_time() {
    let bed = Bed::analysed_when_idle().await;
    bed.fill(&bed.apply("p", limited()).await, &["a"]).await;
    assert_flat_after_growth(bed).await;
}

fn limited() -> PoolSpec {
    PoolSpec { max_per_caller: Some(5000), ..spec(20, 20) }
}

/// Plans are kept, so they must hold whether or not the statistics have followed the growth.
async fn assert_flat_after_growth(bed: Bed) {
    bed.sql(
        "CREATE TEMP TABLE more AS SELECT pods.*, n FROM (SELECT * FROM pods WHERE grantable LIMIT 1) AS pods, generate_series(1, 3000) AS n;
         UPDATE more SET name = 'p-' || n, doc = doc || jsonb_build_object('name', 'p-' || n), grantable = n % 2 = 0;
         INSERT INTO leases (id, namespace, pool_uid, pool, pod, shared, slot, holder, key, batch_key, place, ttl_ms, created_at, expires_at, max_expires_at)
         SELECT name, namespace, pool_uid, pool, name, false, 0, 'other', CASE WHEN n % 4 = 1 THEN name END,
                CASE WHEN n % 4 = 3 THEN name END, '{}', 1000, now(), now() + interval '1 day', now() + interval '1 day'
         FROM more WHERE NOT grantable;
         ALTER TABLE more DROP n; INSERT INTO pods SELECT * FROM more",
    )
    .await;
    for statistics in ["stale", "fresh"] {
        for table in ["pods", "leases"] {
            let ((), rows) = bed
                .rows_read(table, async |store| serve(store, &format!("{statistics} {table}")).await)
                .await;
            assert!(rows < 200, "{rows} rows of {table} were read, with {statistics} statistics",);
        }
        bed.sql("ANALYZE").await;
    }
}

#[tokio::test]
async fn an_acquire_reads_no_history_even_before_the_indexes_of_an_upgrade_are_built() {
    let (bed, _) = filled(PoolSpec { max_per_caller: Some(9), ..spec(6, 6) }).await;
    bed.sql(
        "DROP INDEX pods_on_offer, pods_listed, leases_live, leases_by_holder, leases_by_batch, leases_by_expiry;
         CREATE INDEX leases_due ON leases (expires_at) WHERE ended_at IS NULL;
         CREATE TEMP TABLE past AS SELECT pods.*, n FROM (SELECT * FROM pods LIMIT 1) AS pods, generate_series(1, 3000) AS n;
         UPDATE past SET name = 'p-' || n, state = 'Gone', grantable = false, gone_at = now();
         INSERT INTO leases (id, namespace, pool_uid, pool, pod, shared, holder, place, ttl_ms, created_at, expires_at, max_expires_at, ended_at)
         SELECT name, namespace, pool_uid, pool, name, false, 'me', '{}', 1000, now(), now(), now(), now() FROM past;
         ALTER TABLE past DROP n; INSERT INTO pods SELECT * FROM past; ANALYZE",
    )
    .await;
    for table in ["pods", "leases"] {
        let ((), rows) = bed.rows_read(table, async |store| serve(store, table).await).await;
        assert!(rows < 200, "{rows} rows of {table} were read");
    }
}
