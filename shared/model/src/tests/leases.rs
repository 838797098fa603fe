//! A lease's life.

use proptest::prelude::*;

use super::properties::check;
use super::*;
use crate::lease::Unchanged;
use crate::lease::expiry::{Heartbeat, Term};

fn drafted(pod: &Pod, reservation: Option<Duration>) -> Lease {
    request("me").draft("id".into(), (pod, 0), &spec(1, 1), reservation, START).unwrap()
}

fn change() -> impl Strategy<Value = LeaseChange> {
    let ended = |state: LeaseState| Just(LeaseChange::Ended { state, cause: state.cause() });
    prop_oneof![
        4 => (1..4000u64).prop_map(|life| LeaseChange::Activated { life: seconds(life) }),
        12 => prop::option::of((1..9000u64).prop_map(seconds)).prop_map(|ttl| LeaseChange::Renewed { ttl }),
        1 => ended(LeaseState::Released),
        1 => ended(LeaseState::Expired),
    ]
}

#[test]
fn changes_in_any_order_never_revive_move_or_prolong_a_lease() {
    let changes = prop::collection::vec((change(), 0..600u64), 1..20);
    check(4000, (any::<bool>(), changes), |(reserved, changes)| {
        let first = drafted(&ready("a", "a", START), reserved.then_some(seconds(10)));
        let (mut lease, mut now) = (first.clone(), START);
        for (change, later) in changes {
            now = now + seconds(later);
            let expected = match (lease.state, &change) {
                (LeaseState::Released | LeaseState::Expired, _) => Some(Unchanged::Ended),
                (LeaseState::Reserved, LeaseChange::Renewed { .. }) => Some(Unchanged::StillReserved),
                (LeaseState::Active, LeaseChange::Activated { .. }) => Some(Unchanged::AlreadyActive),
                _ => None,
            };
            let outcome = lease.after(&change, now);
            assert_eq!(outcome.as_ref().err(), expected.as_ref());
            let Ok(next) = outcome else { continue };
            assert_eq!(
                (&next.id, &next.pod, &next.place, &next.holder),
                (&first.id, &first.pod, &first.place, &first.holder)
            );
            assert_eq!(
                (next.slot.is_none(), next.ended_at.is_some()),
                (next.state.has_ended(), next.state.has_ended())
            );
            match change {
                LeaseChange::Activated { life } => assert_eq!((next.created_at, next.life()), (now, life)),
                _ => {
                    assert_eq!(next.max_expires_at, lease.max_expires_at, "only an activation moves the end")
                }
            }
            if next.state == LeaseState::Active {
                assert_eq!(next.expires_at, (now + next.ttl).min(next.max_expires_at));
            }
            lease = next;
        }
    });
}

#[test]
fn a_renewal_keeps_the_ttl_unless_it_gives_one_and_cuts_that_to_the_leases_life() {
    let lease = drafted(&ready("a", "a", START), None);
    let ttl = |ttl| lease.after(&LeaseChange::Renewed { ttl }, START).unwrap().ttl;
    assert_eq!([None, Some(seconds(5)), Some(seconds(9999))].map(ttl), [60, 5, 3600].map(seconds));
}

#[test]
fn a_lease_promises_no_time_beyond_its_pods_deadline() {
    let mut pod = ready("a", "a", START);
    pod.seen.as_mut().unwrap().deadline = Some(START + seconds(40));
    let lease = drafted(&pod, None);
    assert_eq!((lease.term(), lease.life()), (seconds(40), seconds(40)));
    let learnt_later = drafted(&ready("a", "a", START), None).with_notices(&pod, &PoolNotices::default());
    assert_eq!(learnt_later.max_expires_at, lease.max_expires_at);
}

#[test]
fn a_lease_runs_out_only_when_its_holder_could_have_renewed_it() {
    let at = |second: u64| START + seconds(second);
    let term = Term { ttl: seconds(10), expires_at: at(100), max_expires_at: at(999), excused_at: None };
    let beat = |beat, resumed| Heartbeat { beat_at: at(beat), resumed_at: at(resumed) };
    assert!(term.has_run_out(beat(100, 0), at(100)));
    assert!(!term.has_run_out(beat(99, 0), at(99)), "it is not due");
    assert!(!term.has_run_out(beat(99, 0), at(101)), "a renewal may be held up, as the next beat is");
    assert!(!term.has_run_out(beat(101, 0), at(104)), "no cache can renew");
    assert_eq!([109, 110].map(|now| term.has_run_out(beat(now, 100), at(now))), [false, true]);
    let excused = Term { excused_at: Some(at(105)), ..term };
    assert_eq!([114, 115].map(|now| excused.has_run_out(beat(now, 0), at(now))), [false, true]);
    assert!(
        Term { max_expires_at: at(100), ..excused }.has_run_out(beat(0, 0), at(100)),
        "nothing could renew it"
    );
}
