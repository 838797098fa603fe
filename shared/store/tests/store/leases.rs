//! A lease's row follows the model, and a write that loses says why.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use warmpod_model::{Fact, Hook, Lease, LeaseState, PoolSpec, Sharing};
use warmpod_store::{NotChanged, StillReserved};

use crate::bed::{Bed, about, seconds, spec};
use crate::calls::{batch, filled, request};

fn shared() -> PoolSpec {
    PoolSpec { sharing: Some(Sharing { slots: 64, repeatable: false }), ..spec(1, 1) }
}

async fn acquire(bed: &Bed) -> Lease {
    bed.acquire(request("me"), None).await.unwrap().remove(0)
}

async fn release(bed: &Bed, lease: &Lease) {
    let fact = Fact::LeaseEnded { lease: lease.id.clone(), state: LeaseState::Released, discard: false };
    bed.store().apply_news(&[&about(&lease.pod, fact)]).await.unwrap();
}

#[tokio::test]
async fn after_any_renewals_and_releases_each_row_is_what_the_model_says() {
    let (bed, _) = filled(shared()).await;
    let mut leases = Vec::new();
    for _ in 0..12 {
        leases.push(acquire(&bed).await);
    }
    let mut random =
        StdRng::seed_from_u64(std::env::var("WARMPOD_SEED").map_or(1, |seed| seed.parse().unwrap()));
    for _ in 0..40 {
        let (releases, share) = if random.random_bool(0.2) { (true, 0.1) } else { (false, 0.5) };
        // As they were granted, so that the write cannot rely on a fresh reading.
        let chosen = Vec::from_iter(leases.iter().filter(|_| random.random_bool(share)));
        let before =
            bed.store().leases(&Vec::from_iter(chosen.iter().map(|lease| &*lease.id))).await.unwrap();
        let outcomes = match releases {
            true => bed.store().release_shared(&chosen).await.unwrap().leases,
            false => {
                let ttl = random.random_bool(0.5).then(|| seconds(random.random_range(1..5000)));
                bed.store().renew(&chosen, ttl).await.unwrap()
            }
        };
        assert_eq!(outcomes.len(), chosen.len());
        for (lease, outcome) in chosen.iter().zip(outcomes) {
            let (before, stored) = (&before[&lease.id], bed.lease(&lease.id).await);
            let expected = if before.state.has_ended() {
                Err(NotChanged::Ended(Box::new(before.clone())))
            } else {
                Ok(stored)
            };
            assert_eq!(outcome, expected);
        }
    }
}

#[tokio::test]
async fn a_renewal_without_a_ttl_keeps_the_one_that_was_set_since_its_lease_was_read() {
    let (bed, _) = filled(shared()).await;
    for ttl in [seconds(7), seconds(3000)] {
        let read = acquire(&bed).await;
        bed.store().renew(&[&read], Some(ttl)).await.unwrap();
        let renewed = bed.store().renew(&[&read], None).await.unwrap().remove(0).unwrap();
        assert_eq!(renewed.ttl, ttl);
        assert_eq!(bed.lease(&read.id).await, renewed);
    }
}

#[tokio::test]
async fn a_write_says_whether_its_lease_is_locked_or_lost() {
    let (bed, _) = filled(shared()).await;
    let (lease, mut db) = (acquire(&bed).await, bed.connect().await);
    sqlx::Executor::execute(&mut db, "BEGIN; DELETE FROM leases").await.unwrap();
    assert_eq!(bed.store().release_shared(&[&lease]).await.unwrap().leases, [Err(NotChanged::Locked)]);
    sqlx::Executor::execute(&mut db, "COMMIT").await.unwrap();
    assert_eq!(bed.store().renew(&[&lease], None).await.unwrap(), [Err(NotChanged::NotFound)]);
}

#[tokio::test]
async fn reservations_are_hidden_and_become_active_together_or_not_at_all() {
    let hook = Some(Hook { port: 80, path: "/".into(), timeout: seconds(30) });
    let (bed, _) = filled(PoolSpec { hook, ..spec(3, 3) }).await;
    let reserved = bed.acquire(batch("me", 3, 2), None).await.unwrap();
    let ids = Vec::from_iter(reserved.iter().map(|lease| lease.id.as_str()));
    let with_life =
        Vec::<(Lease, Duration)>::from_iter(reserved.iter().map(|lease| (lease.clone(), seconds(500))));
    assert!(bed.store().leases(&ids).await.unwrap().is_empty());
    release(&bed, &reserved[1]).await;

    let too_few = bed.store().activate(&with_life, 3).await.unwrap();
    assert_eq!(too_few, Err(StillReserved(vec![ids[0].into(), ids[2].into()])));
    assert_eq!(bed.number("SELECT count(*) FROM leases WHERE state = 'ACTIVE'").await, 0);
    let active = bed.store().activate(&with_life, 2).await.unwrap().unwrap();
    assert_eq!(active, [bed.lease(ids[0]).await, bed.lease(ids[2]).await]);
    assert_eq!((active[0].term(), active[0].life()), (seconds(60), seconds(500)));
}

#[tokio::test]
async fn an_overdue_lease_expires_unless_it_is_excused_or_renewed_in_time() {
    let (bed, _) = filled(spec(3, 3)).await;
    let [abandoned, excused, renewed] = [acquire(&bed).await, acquire(&bed).await, acquire(&bed).await];
    bed.sql("UPDATE leases SET expires_at = now() - interval '1 second'").await;
    assert_eq!(bed.store().run_out_leases().await.unwrap(), [], "no cache has a heartbeat");
    bed.sql(&format!("UPDATE heartbeat SET beat_at = now() + interval '1 hour'; INSERT INTO excuses VALUES ('{}', now() + interval '1 hour')", excused.id)).await;

    let run_out = bed.store().run_out_leases().await.unwrap();
    assert_eq!(run_out.len(), 2);
    bed.store().renew(&[&renewed], Some(seconds(3000))).await.unwrap()[0].as_ref().unwrap();
    bed.store().expire(&run_out, |_| String::new()).await.unwrap();
    for (lease, state) in
        [(&abandoned, LeaseState::Expired), (&excused, LeaseState::Active), (&renewed, LeaseState::Active)]
    {
        assert_eq!(bed.lease(&lease.id).await.state, state);
    }
}

#[tokio::test]
async fn a_stamp_has_a_renewals_times_and_a_version_that_changes_with_the_leases_pod_and_its_end() {
    let (bed, _) = filled(shared()).await;
    let mut lease = acquire(&bed).await;
    let id = lease.id.clone();
    let stamp = async || bed.store().lease_stamps(&[&id]).await.unwrap().remove(&id).unwrap();
    let first = stamp().await;
    acquire(&bed).await;
    assert_eq!(stamp().await, first);

    bed.store().renew(&[&lease], Some(seconds(77))).await.unwrap();
    let renewed = stamp().await;
    assert_eq!((&renewed.version, renewed.ttl), (&first.version, seconds(77)));
    assert!(lease.set_term(renewed.ttl, renewed.expires_at));
    assert_eq!(lease, bed.lease(&id).await);

    bed.store().apply_news(&[&about(&lease.pod, Fact::Drained { cause: Default::default() })]).await.unwrap();
    let drained = stamp().await;
    assert_ne!(drained.version, renewed.version);
    bed.store().release_shared(&[&lease]).await.unwrap();
    assert_ne!(stamp().await.version, drained.version);
}
