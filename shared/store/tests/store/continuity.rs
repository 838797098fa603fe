//! A database that may have gone back in time, and the outbox and heartbeat that outlast a process.

use warmpod_model::continuity::Attestations;
use warmpod_model::{PodKey, Time};
use warmpod_store::{Recovery, Trust, Witness};

use crate::bed::{Bed, NAMESPACE, seconds, spec};
use crate::past::{LIVE, Leases, id};

const RESTART: &str = "UPDATE continuity SET run = 'earlier', lineage = server_lineage();
                       UPDATE caches SET run = 'earlier', first_run = 'earlier'";

fn witness(n: usize, active: bool) -> Witness {
    Witness { lease: id("live", n), granted_at: Time(1000), active }
}

#[tokio::test]
async fn a_missing_witness_calls_for_a_recovery_and_so_does_an_active_one_that_is_only_reserved() {
    assert!(Bed::empty().await.store().attest("a", &[]).await.unwrap().is_none());
    let bed = Bed::new().await;
    bed.add_leases(Leases { count: 2, ..LIVE }).await;
    bed.sql(&format!("UPDATE leases SET state = 'RESERVED' WHERE id = '{}'", id("live", 2))).await;
    for (n, active, missed) in [(1, true, false), (2, false, false), (2, true, true), (3, false, true)] {
        let found = bed.store().attest("a", &[witness(n, active)]).await.unwrap().unwrap();
        assert_eq!(found.must_recover, missed, "{n} {active}");
    }
}

#[tokio::test]
async fn a_restart_is_in_doubt_until_it_is_trusted_and_each_cache_is_heard_in_turn() {
    let bed = Bed::new().await;
    let store = bed.store();
    let attest = async |cache| store.attest(cache, &[]).await.unwrap().unwrap();
    assert!(attest("a").await.trusted && attest("b").await.trusted);
    bed.sql(RESTART).await;
    let heard = |cache_heard, cache_missing| Attestations { cache_heard, cache_missing, new_lineage: false };
    assert!(!attest("newcomer").await.trusted);
    assert_eq!(store.attestations().await.unwrap(), heard(false, true));
    attest("a").await;
    assert_eq!(store.attestations().await.unwrap(), heard(true, true));
    let run = attest("b").await.run;
    assert_eq!(store.attestations().await.unwrap(), heard(true, false));

    assert_eq!(store.trust("earlier").await.unwrap(), Trust::RunChanged);
    bed.sql("UPDATE continuity SET recovering = true").await;
    assert_eq!(store.trust(&run).await.unwrap(), Trust::Recovering);
    assert!(!store.is_trusted().await.unwrap());
    bed.sql("UPDATE continuity SET recovering = false").await;
    assert_eq!(store.trust(&run).await.unwrap(), Trust::Given);
    assert!(store.is_trusted().await.unwrap());
}

#[tokio::test]
async fn one_loss_sets_the_pods_aside_once() {
    let bed = Bed::new().await;
    let store = bed.store();
    let pool = bed.apply("p", spec(3, 3)).await;
    let pods = bed.fill(&pool, &["node"]).await;
    let key = PodKey { namespace: NAMESPACE.into(), name: pods[0].clone() };
    let labelled = [(key, pool.uid.clone(), "00000000-1000-7000-8000-000000000000".to_owned())];
    assert!(store.lacks_lease(&labelled).await.unwrap());
    let found = store.attest("a", &[witness(1, true)]).await.unwrap().unwrap();
    assert_eq!(store.recover_once(found.forgiven_before).await.unwrap(), Recovery::Done { kept: 3 });
    assert_eq!([bed.count("pods WHERE grantable").await, bed.count("views").await], [0, 0]);

    assert_eq!(store.recover_once(found.forgiven_before).await.unwrap(), Recovery::Outdated);
    let after = store.attest("a", &[witness(1, true)]).await.unwrap().unwrap();
    assert!(after.trusted && !after.must_recover && !store.lacks_lease(&labelled).await.unwrap());
}

#[tokio::test]
async fn a_failover_that_leaves_no_gap_in_the_heartbeat_still_gives_every_lease_a_whole_ttl() {
    for recovers in [false, true] {
        let bed = Bed::new().await;
        let store = bed.store();
        bed.sql(&format!("{RESTART}; UPDATE heartbeat SET beat_at = now()")).await;
        if recovers {
            store.recover().await.unwrap();
        } else {
            let run = store.attest("a", &[]).await.unwrap().unwrap().run;
            assert_eq!(store.trust(&run).await.unwrap(), Trust::Given);
        }
        assert_eq!(bed.count("heartbeat WHERE resumed_at >= beat_at").await, 1, "{recovers}");
    }
}

#[tokio::test]
async fn a_cache_that_saw_a_recovery_under_way_begins_no_other_after_it() {
    let bed = Bed::new().await;
    let (store, mut obstacle) = (bed.store(), bed.connect().await);
    sqlx::raw_sql("BEGIN; LOCK TABLE services").execute(&mut obstacle).await.unwrap();
    let onlooker = async {
        while bed.count("continuity WHERE recovering").await == 0 {}
        let found = store.attest("b", &[]).await.unwrap().unwrap();
        sqlx::raw_sql("COMMIT").execute(&mut obstacle).await.unwrap();
        found
    };
    let (recovered, found) = tokio::join!(store.recover(), onlooker);
    assert_eq!((recovered.unwrap(), found.must_recover), (0, true));
    assert_eq!(store.recover_once(found.forgiven_before).await.unwrap(), Recovery::Outdated);
}

#[tokio::test]
async fn an_event_stays_in_the_outbox_until_it_is_marked() {
    let bed = Bed::new().await;
    let store = bed.store();
    bed.add_events("ns", "p", 3, "1 minute", false).await;
    let ids =
        async |limit| Vec::from_iter(store.unpublished(limit).await.unwrap().iter().map(|event| event.id));
    assert_eq!(ids(2).await, [1, 2]);
    store.mark_published(&[2]).await.unwrap();
    assert_eq!(ids(10).await, [1, 3]);
    let vitals = store.vitals().await.unwrap();
    assert!(vitals.outbox_pending == 2 && vitals.outbox_lag > seconds(59));
}

#[tokio::test]
async fn a_beat_notes_the_gap_before_it_and_excuses_only_live_leases() {
    let bed = Bed::new().await;
    bed.add_leases(LIVE).await;
    bed.store().beat(&[id("live", 1), id("live", 2)]).await.unwrap();
    assert_eq!(
        [
            bed.count("heartbeat WHERE resumed_at >= beat_at AND beat_at > 'epoch'").await,
            bed.count("excuses").await
        ],
        [1, 1]
    );
}
