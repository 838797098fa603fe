//! A recycled pod's slot is free only between the report of its reset and the next grant.

use warmpod_model::request::Request;
use warmpod_model::{Fact, Lease, LeaseState, Metadata, Observation, Pod, PoolSpec, Recycle, mark};

use crate::bed::{Bed, NAMESPACE, about, observed, running, seconds, spec};
use crate::calls::{batch, filled, propose, request};

fn recycling(pods: u32) -> PoolSpec {
    PoolSpec { recycle: Some(Recycle { max_uses: 100 }), ..spec(pods, pods) }
}

async fn tell(bed: &Bed, lease: &Lease, fact: Fact) {
    bed.store().apply_news(&[&about(&lease.pod, fact)]).await.unwrap();
}

async fn release(bed: &Bed, lease: &Lease) {
    tell(
        bed,
        lease,
        Fact::LeaseEnded { lease: lease.id.clone(), state: LeaseState::Released, discard: false },
    )
    .await;
}

async fn reset(bed: &Bed, lease: &Lease) {
    tell(bed, lease, Fact::Reset { lease: lease.id.clone() }).await;
}

#[tokio::test]
async fn a_reading_from_before_a_lease_grants_nothing_during_its_reset_or_after() {
    let (bed, _) = filled(recycling(1)).await;
    let old = propose(&bed.stock().await, request("late"), [0]);
    let lease = bed.acquire(request("me"), None).await.unwrap().remove(0);
    release(&bed, &lease).await;
    assert_eq!((bed.stock().await.free, bed.commits_at_once(&old).await), (0, false));
    assert_eq!(bed.store().slow_resets(seconds(0)).await.unwrap(), [lease.pod_key()]);
    assert_eq!(bed.store().slow_resets(seconds(3600)).await.unwrap(), []);

    reset(&bed, &lease).await;
    // Its hook would name the wrong lease as the last.
    assert!(!bed.commits_at_once(&old).await);
    assert_eq!(bed.stock().await.candidates[0].pod.previous_lease(), Some(&*lease.id));
    assert_eq!(bed.acquire(request("next"), None).await.unwrap()[0].pod, lease.pod);
}

#[tokio::test]
async fn a_lease_with_labels_keeps_its_pod_until_they_are_off() {
    let (bed, pool) = filled(recycling(1)).await;
    let metadata = Metadata { labels: [("a".into(), "b".into())].into(), ..Metadata::default() };
    let lease =
        bed.acquire(Request { metadata: metadata.clone(), ..request("me") }, None).await.unwrap().remove(0);
    let due = async || {
        let state = bed.store().pool_state(&pool.uid).await.unwrap().unwrap();
        mark::due(&state.pods[0], state.now)
    };
    assert_eq!(due().await, Some(mark::Mark::Leased(lease.id.clone())));
    release(&bed, &lease).await;
    reset(&bed, &lease).await;
    assert_eq!((bed.stock().await.free, due().await), (0, Some(mark::Mark::Released(lease.id.clone()))));
    assert_eq!(bed.store().leases(&[&lease.id]).await.unwrap()[&lease.id].metadata, metadata);
    tell(&bed, &lease, Fact::MetadataRemoved { lease: lease.id.clone() }).await;
    assert_eq!(bed.stock().await.free, 1);
}

#[tokio::test]
async fn a_large_pools_held_pods_leave_the_index_of_free_ones_and_come_back() {
    let (bed, pool) = filled(recycling(100)).await;
    let plan = async || {
        let no_pod = |_: &_, _: &_, _| -> Pod { panic!("the pool is full") };
        let status =
            bed.store().plan(&pool.uid, no_pod, String::new).await.unwrap().unwrap().state.pool.status;
        (status.ready, status.leased)
    };
    // As after earlier leases, so that no label follows these.
    let labelled = |name: &str| {
        let seen =
            Observation { version: 2, lease_label: Some(mark::IN_USE.into()), ..running(&pool, name, "a") };
        about(name, observed(seen))
    };
    let stock = bed.store().stock(NAMESPACE, "p", &[], 100).await.unwrap();
    bed.store()
        .apply(&Vec::from_iter(stock.candidates.iter().map(|it| labelled(&it.pod.name))))
        .await
        .unwrap();
    let leases = bed.acquire(batch("me", 90, 90), None).await.unwrap();
    assert_eq!([plan().await, plan().await], [(10, 90); 2]);
    assert_eq!(bed.number("SELECT count(*) FROM pods WHERE grantable").await, 10);

    release(&bed, &leases[0]).await;
    reset(&bed, &leases[0]).await;
    assert_eq!((plan().await, bed.stock().await.free), ((11, 89), 11));
}
