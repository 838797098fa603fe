//! An acquire's steps: alone, and interleaved with other calls'.

mod world;

use std::cell::RefCell;
use std::collections::BTreeMap;

use proptest::prelude::*;

use self::world::{Call, Nature, Slot, World};
use super::properties::check;
use super::queues::Rows;
use super::*;
use crate::acquire::*;
use crate::queue::Share;
use crate::request::{Priority, Request, Size};
use crate::stock::Denial;

const NOW: Duration = Duration::ZERO;

fn outlook(share: Share) -> Outlook {
    Outlook {
        share: Ok(share),
        is_fresh: true,
        is_partial: false,
        is_queued: false,
        others_probe: false,
        is_limited: false,
    }
}

fn read(slots: usize) -> Outcome {
    Outcome::Read(outlook(Share::Slots(slots)))
}

fn batch(count: usize, min: usize) -> Request {
    Request { batch: true, size: Size { count, min }, ..request("me") }
}

/// The step that follows each outcome.
fn steps<const N: usize>(request: &Request, outcomes: [Outcome; N]) -> [Step; N] {
    let (mut acquire, _) = Acquire::begin(request);
    outcomes.map(|outcome| acquire.next(outcome, NOW))
}

#[test]
fn a_warm_acquire_reads_probes_and_commits_and_no_more() {
    let keyed = Request { key: Some("k".into()), ..request("me") };
    assert_eq!(
        steps(&keyed, [read(1), Outcome::Probing(1), Outcome::Answered, Outcome::Granted]),
        [Step::Probe(Size::ONE), Step::AwaitProbe, Step::Commit, Step::Reply(Start::Warm)]
    );
}

#[test]
fn a_slow_probe_is_hedged_and_the_first_answer_is_committed() {
    let [.., hedge, _, last] = steps(
        &request("me"),
        [read(1), Outcome::Probing(1), Outcome::Slow, read(1), Outcome::Probing(1), Outcome::Answered],
    );
    assert_eq!((hedge, last), (Step::Probe(Size::ONE), Step::Commit));
}

#[test]
fn nobody_is_refused_on_an_old_or_a_partial_reading() {
    let hasty = Request { wait: NOW, ..request("me") };
    let not_found = Outlook { share: Err(Denial::PoolNotFound), ..outlook(Share::Wait) };
    assert_eq!(
        steps(&hasty, [Outlook { is_fresh: false, ..not_found.clone() }, not_found].map(Outcome::Read)),
        [Step::Read(Freshness::Since(NOW)), Step::Refuse(Refusal::Denied(Denial::PoolNotFound))]
    );
    let partial = Outcome::Read(Outlook { is_partial: true, ..outlook(Share::Slots(1)) });
    let [_, longer, _, last] = steps(&hasty, [partial, Outcome::Probing(0), read(1), Outcome::Probing(0)]);
    assert_eq!((longer, last), (Step::Read(Freshness::Longer), Step::Refuse(Refusal::Shortage)));
}

#[test]
fn a_call_whose_reading_took_all_its_time_still_tries_one_pod() {
    let (mut acquire, _) = Acquire::begin(&Request { wait: NOW, ..request("me") });
    // Others have claimed all that the first reading lists.
    let partial = Outcome::Read(Outlook { is_partial: true, ..outlook(Share::Slots(1)) });
    for outcome in [partial, Outcome::Probing(0)] {
        acquire.next(outcome, 2 * OVERTIME);
    }
    let [probe, .., last] = [read(2), Outcome::Probing(1), Outcome::Silent, read(1)]
        .map(|outcome| acquire.next(outcome, 2 * OVERTIME));
    assert_eq!((probe, last), (Step::Probe(Size::ONE), Step::Refuse(Refusal::Shortage)));
}

#[test]
fn a_late_call_that_others_beat_to_every_pod_is_refused_in_the_end() {
    let (mut acquire, _) = Acquire::begin(&Request { wait: NOW, ..request("me") });
    let last = (0..100).find_map(|_| {
        let partial = Outcome::Read(Outlook { is_partial: true, ..outlook(Share::Slots(1)) });
        match acquire.next(partial, 2 * OVERTIME) {
            Step::Probe(_) => acquire.next(Outcome::Probing(0), 2 * OVERTIME),
            step => return Some(step),
        };
        None
    });
    assert_eq!(last, Some(Step::Refuse(Refusal::Shortage)));
}

#[test]
fn a_key_finds_its_lease_even_where_the_pool_or_the_limit_would_refuse() {
    let keyed = Request { key: Some("k".into()), ..request("me") };
    for share in [Err(Denial::PoolDeleting), Ok(Share::OverLimit)] {
        let outcomes =
            [Outcome::Read(Outlook { share, ..outlook(Share::Wait) }), Outcome::LookedUp(Found::Leases)];
        assert_eq!(steps(&keyed, outcomes), [Step::LookUp, Step::Reply(Start::Repeat)]);
    }
}

#[test]
fn a_batch_that_loses_a_pod_keeps_the_others_and_probes_some_to_spare() {
    let (answered, lost) = (|| Outcome::Answered, Outcome::LostPods(1));
    let [.., commit, _, probe] =
        steps(&batch(2, 2), [read(2), Outcome::Probing(2), answered(), answered(), lost, read(2)]);
    assert_eq!((commit, probe), (Step::Commit, Step::Probe(Size { count: 3, min: 1 })));
}

#[test]
fn a_payload_that_no_pod_takes_costs_a_batch_one_round_and_a_single_acquire_three_pods() {
    let failed = |pods| Outcome::HooksFailed { pods, prepared: 0, took: NOW };
    assert_eq!(steps(&batch(9, 9), [failed(9)]), [Step::Refuse(Refusal::HookFailed(9))]);
    let [.., again, last] = steps(&request("me"), [failed(1), failed(1), failed(1)]);
    assert_eq!((again, last), (Step::Read(Freshness::Since(NOW)), Step::Refuse(Refusal::HookFailed(3))));
}

#[test]
fn a_batch_gives_up_its_prepared_pods_before_their_reservations_end() {
    let (mut acquire, _) = Acquire::begin(&Request { wait: seconds(600), ..batch(9, 9) });
    acquire.next(Outcome::HooksFailed { pods: 1, prepared: 8, took: NOW }, NOW);
    let mut waiting_at = |now| acquire.next(Outcome::Read(outlook(Share::Wait)), now);
    assert_eq!(waiting_at(seconds(1)), Step::Join);
    assert_eq!(waiting_at(reservation(NOW, true) - seconds(1)), Step::Abandon);
    assert_eq!(acquire.wanted(), Size { count: 9, min: 9 });
}

/// With when it begins, in milliseconds. Most come close together.
fn any_call() -> impl Strategy<Value = Planned> {
    let size = prop::option::weighted(0.4, (1..5usize, 0..3usize));
    (0..3u8, prop::option::of(0..2u8), size, prop::bool::weighted(0.25), 0..4usize, 0..400u64).prop_map(
        |(holder, key, size, low, wait, begins)| {
            let request = Request {
                key: key.map(|key| key.to_string()),
                batch: size.is_some(),
                size: size.map_or(Size::ONE, |(min, more)| Size { count: min + more, min }),
                priority: if low { Priority::Low } else { Priority::Normal },
                wait: seconds([0, 1, 5, 60][wait]),
                ..request(&holder.to_string())
            };
            Planned(request, begins * begins / 400)
        },
    )
}

#[derive(Clone)]
struct Planned(Request, u64);

/// It is printed when a case fails.
impl std::fmt::Debug for Planned {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Planned(Request { holder, key, batch, size, priority, wait, .. }, begins) = self;
        (holder, key, batch, size, priority, wait, begins).fmt(f)
    }
}

/// Runs every call to its end. The pool is refilled with pods of these natures in turn, and each lease is soon released.
fn run(world: &mut World, natures: &[Nature], turns: &[usize], mut note: impl FnMut(&Step)) {
    let (mut natures, mut turns) = (natures.iter().cycle(), turns.iter().cycle());
    let mut refilled_at = None;
    while let Some(next) = world.calls.iter().filter(|call| !call.has_ended()).map(|call| call.due).min() {
        world.now = (world.now + Duration::from_millis(1)).max(next);
        if refilled_at.is_none_or(|at| world.now >= at + Duration::from_millis(300)) {
            refilled_at = Some(world.now);
            for index in 0..world.calls.len() {
                if world.calls[index].has_ended() && world.now > world.calls[index].due + seconds(1) {
                    world.retire(Slot::Leased(index));
                }
            }
            while world.pods.iter().filter(|pod| pod.1 != Slot::Retired).count() < world.spec.max as usize {
                world.pods.push((*natures.next().unwrap(), Slot::Free));
            }
        }
        let due = Vec::from_iter(
            (0..world.calls.len())
                .filter(|at| !world.calls[*at].has_ended() && world.calls[*at].due <= world.now),
        );
        let index = due[turns.next().unwrap() % due.len()];
        world.calls[index].due = world.now;
        world.step(index);

        let Call { request, step, began, .. } = &world.calls[index];
        let (leases, took) = (world.pods_that_are(Slot::Leased(index)).len(), world.now - *began);
        note(step);
        match step {
            Step::Reply(Start::Warm | Start::Cold) => {
                assert!((request.size.min..=request.size.count).contains(&leases))
            }
            _ => assert_eq!(leases, 0, "a call has leases that its caller does not get"),
        }
        let awaits_key = if world.has_hook && request.key.is_some() { AWAITS_RESERVATION } else { NOW };
        assert!(took < request.wait + OVERTIME + awaits_key + seconds(2), "a call hangs at {step:?}");
    }
    assert!(world.rows.waiters.is_empty(), "a place in the queue is left");
}

fn world(spec: PoolSpec, has_hook: bool, calls: Vec<Planned>) -> World {
    let calls = calls
        .into_iter()
        .map(|Planned(request, begins)| Call::new(request, Duration::from_millis(begins)))
        .collect();
    World { spec, has_hook, pods: Vec::new(), calls, rows: Rows::default(), now: NOW }
}

fn calls() -> impl Strategy<Value = Vec<Planned>> {
    prop::collection::vec(any_call(), 2..10)
}

#[test]
fn calls_in_any_interleaving_get_all_or_nothing_of_pods_that_answered_and_end_in_time() {
    use Nature::*;
    let natures = prop::collection::vec(
        prop::sample::select(vec![Sound, Sound, Sound, Sound, Dead, Hung, RefusesHook]),
        1..9,
    );
    let limits = (3..9u32, 0..3u32, prop::option::of(2..7u32), any::<bool>());
    let reached = RefCell::new(BTreeMap::<String, usize>::new());
    check(
        600,
        (calls(), natures, limits, prop::collection::vec(0..9usize, 64)),
        |(calls, natures, limits, turns)| {
            let (max, reserve, max_per_caller, has_hook) = limits;
            let mut world = world(PoolSpec { reserve, max_per_caller, ..spec(1, max) }, has_hook, calls);
            run(&mut world, &natures, &turns, |step| {
                if matches!(step, Step::Reply(_) | Step::Refuse(_)) {
                    *reached
                        .borrow_mut()
                        .entry(format!("{step:?}").replace(char::is_numeric, ""))
                        .or_default() += 1;
                }
            });
        },
    );
    for end in ["Warm", "Cold", "Repeat", "Shortage", "OverLimit", "HookFailed", "TooLarge"] {
        let times: usize =
            reached.borrow().iter().filter(|(step, _)| step.contains(end)).map(|(_, times)| times).sum();
        assert!(times >= 10, "the cases are too tame: {reached:?}");
    }
}

#[test]
fn every_patient_call_that_fits_a_sound_pool_is_served_however_they_interleave() {
    check(
        300,
        (calls(), any::<bool>(), prop::collection::vec(0..9usize, 64)),
        |(mut calls, has_hook, turns)| {
            calls.iter_mut().for_each(|Planned(request, _)| request.wait = seconds(60));
            let mut world = world(PoolSpec { reserve: 1, ..spec(1, 5) }, has_hook, calls);
            run(&mut world, &[Nature::Sound], &turns, |step| {
                assert!(!matches!(step, Step::Refuse(_)), "{step:?}")
            });
        },
    );
}
