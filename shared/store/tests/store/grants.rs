//! What a commit guards, and how it says why it lost.

use std::collections::HashSet;

use futures::future::join_all;
use sqlx::Executor;
use warmpod_model::grant::{Loss, Proposal};
use warmpod_model::{Cause, Fact, PoolSpec, Sharing};

use crate::bed::{about, spec};
use crate::calls::{batch, filled, keyed, propose, request};

#[tokio::test]
async fn a_grant_stores_the_lease_that_the_model_drafted_with_its_event() {
    let (bed, _) = filled(spec(3, 3)).await;
    for request in [keyed("k", request("me")), keyed("k", batch("me", 2, 2))] {
        for lease in bed.acquire(request, None).await.unwrap() {
            assert_eq!(bed.lease(&lease.id).await, lease);
        }
    }
    let events = "SELECT count(*) FROM events e JOIN leases l ON (l.id, l.pod) = (e.lease, e.pod) WHERE kind = 'Leased'";
    assert_eq!(bed.number(events).await, 3);
}

#[tokio::test]
async fn calls_that_share_a_statement_each_keep_their_own_outcome_and_trace() {
    let (bed, _) = filled(spec(2, 2)).await;
    let stock = bed.stock().await;
    let calls = [("a", 1), ("b", 0), ("c", 1)]
        .map(|(holder, pod)| Proposal { trace: holder.into(), ..propose(&stock, request(holder), [pod]) });
    let outcomes = bed.store().grant_at_once(&calls.each_ref()).await.unwrap();
    assert_eq!(Vec::from_iter(outcomes.iter().map(Option::is_some)), [true, true, false]);
    assert_eq!(
        bed.number("SELECT count(*) FROM events e JOIN leases l ON l.id = e.lease AND l.holder = e.trace")
            .await,
        2
    );
}

#[tokio::test]
async fn each_guard_stops_both_kinds_of_grant_and_names_itself() {
    let (bed, _) = filled(spec(1, 1)).await;
    for (harm, repair, loss) in [
        (
            "UPDATE continuity SET run = 'earlier'",
            "UPDATE continuity SET run = server_run()",
            Loss::Untrusted,
        ),
        (
            "UPDATE views SET seen_at = 'epoch'",
            "UPDATE views SET seen_at = now() + interval '1 hour'",
            Loss::ViewStale,
        ),
        ("UPDATE pools SET generation = 2", "UPDATE pools SET generation = 1", Loss::PoolChanged),
        ("UPDATE pools SET deleting = true", "UPDATE pools SET deleting = false", Loss::PoolChanged),
        ("UPDATE pods SET version = version + 1", "", Loss::PodsTaken(vec![0])),
    ] {
        let proposal = propose(&bed.stock().await, request("me"), [0]);
        bed.sql(harm).await;
        assert!(!bed.commits_at_once(&proposal).await, "{harm}");
        assert_eq!(bed.commit(&proposal).await, Err(loss));
        bed.sql(repair).await;
    }
    let stock = bed.stock().await;
    assert!(bed.commits_at_once(&propose(&stock, request("me"), [0])).await);
    assert_eq!(bed.commit(&propose(&stock, request("other"), [0])).await, Err(Loss::PodsTaken(vec![0])));
}

#[tokio::test]
async fn a_key_names_one_lease_and_one_batch_for_each_identity() {
    let (bed, pool) = filled(spec(9, 9)).await;
    let calls = [keyed("k", request("me")), keyed("k", batch("me", 2, 2)), keyed("k", request("other"))];
    for call in calls {
        let first = bed.acquire(call.clone(), None).await.unwrap();
        assert_eq!(bed.acquire(call.clone(), None).await, Err(Loss::KeyTaken));
        assert_eq!(bed.store().leases_by_key(&pool.uid, &call).await.unwrap(), first);
    }
    assert!(!bed.commits_at_once(&propose(&bed.stock().await, keyed("k", request("me")), [0])).await);
}

#[tokio::test]
async fn a_batch_gets_its_min_or_nothing_and_uses_its_spare_pods() {
    let (bed, _) = filled(spec(6, 6)).await;
    let stock = bed.stock().await;
    assert!(bed.commits_at_once(&propose(&stock, request("other"), [1])).await);
    assert_eq!(bed.commit(&propose(&stock, batch("me", 3, 3), 0..3)).await, Err(Loss::PodsTaken(vec![1])));

    // A lock shows only when the leases go in, so those that did are undone.
    let mut db = bed.connect().await;
    db.execute("BEGIN").await.unwrap();
    let lock =
        sqlx::query("SELECT FROM pods WHERE name = $1 FOR NO KEY UPDATE").bind(&stock.candidates[3].pod.name);
    lock.execute(&mut db).await.unwrap();
    assert_eq!(bed.commit(&propose(&stock, batch("me", 3, 3), 2..5)).await, Err(Loss::PodsTaken(vec![1])));
    assert_eq!(bed.live_leases().await, 1);
    assert_eq!(bed.commit(&propose(&stock, batch("me", 3, 3), 0..5)).await.unwrap().len(), 3);
    db.execute("COMMIT").await.unwrap();
    assert_eq!(bed.commit(&propose(&stock, batch("me", 6, 1), 0..6)).await.unwrap().len(), 2);
}

#[tokio::test]
async fn racing_calls_share_no_pod_no_key_and_no_limit() {
    let (bed, _) = filled(PoolSpec { max_per_caller: Some(4), ..spec(40, 40) }).await;
    let stock = bed.stock().await;
    let same_pods = (0..4).map(|nth| propose(&stock, batch(&format!("caller-{nth}"), 3, 3), nth..nth + 3));
    let same_key =
        (0..4).map(|nth| propose(&stock, keyed("k", batch("keyed", 2, 2)), 10 + 2 * nth..12 + 2 * nth));
    let same_caller = (20..30).map(|nth| propose(&stock, request("greedy"), [nth]));
    let calls = Vec::from_iter(same_pods.chain(same_key).chain(same_caller));
    let outcomes = join_all(calls.iter().map(|call| bed.commit(call))).await;
    let leases = Vec::from_iter(outcomes.iter().flatten().flatten());
    assert_eq!(HashSet::<_>::from_iter(leases.iter().map(|lease| &lease.pod)).len(), leases.len());
    let of = |holder: &str| leases.iter().filter(|lease| lease.holder.starts_with(holder)).count();
    assert!([3, 6].contains(&of("caller")));
    assert_eq!((of("keyed"), of("greedy"), bed.live_leases().await), (2, 4, leases.len() as i64));
    assert_eq!(outcomes.iter().filter(|outcome| **outcome == Err(Loss::OverLimit)).count(), 6);
}

#[tokio::test]
async fn no_grant_overtakes_a_change_that_waits_for_a_shared_pod() {
    let (bed, _) =
        filled(PoolSpec { sharing: Some(Sharing { slots: 8, repeatable: false }), ..spec(1, 1) }).await;
    let (stock, mut earlier_grant, store) = (bed.stock().await, bed.connect().await, bed.store());
    earlier_grant.execute("BEGIN; SELECT FROM pods FOR SHARE").await.unwrap();
    let drain = about(&stock.candidates[0].pod.name, Fact::Drained { cause: Cause::default() });
    let overtake = async {
        let waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
        while bed.number(waiting).await == 0 {}
        assert!(!bed.commits_at_once(&propose(&stock, request("me"), [0])).await);
        earlier_grant.execute("COMMIT").await.unwrap();
    };
    assert_eq!(tokio::join!(async { store.apply_news(&[&drain]).await }, overtake).0.unwrap().len(), 1);
}
