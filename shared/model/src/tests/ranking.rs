//! Which slots a call claims.

use std::collections::HashSet;
use std::time::Instant;

use proptest::prelude::*;

use super::properties::check;
use super::*;
use crate::free_slots::{Choice, FreeSlots};
use crate::ranking::{NodeTrust, Rank};
use crate::request::Size;
use crate::stock::Candidate;

fn trust(node: &str) -> NodeTrust {
    match node {
        "slow" => NodeTrust::Stalling,
        "shaky" => NodeTrust::Doubted,
        _ => NodeTrust::Sound,
    }
}

fn candidate(pod: Pod, taken: usize) -> Candidate {
    Candidate { version: 1, pod, taken: (0..taken).collect() }
}

fn restock(slots: &mut FreeSlots, candidates: &[Candidate], asked_at: Instant) {
    let free = candidates.iter().map(|it| it.pod.slot_count() - it.taken.len()).sum();
    slots.replace(candidates.to_vec(), free, &spec(1, 1), asked_at);
}

fn claim(slots: &mut FreeSlots, count: usize, min: usize) -> Vec<(String, usize)> {
    let choice = Choice {
        spec: &spec(1, 1),
        suits: &|_| true,
        trust: &trust,
        shuffle: None,
        first_slot: 0,
        now: START,
    };
    slots
        .claim(Size { count, min }, &choice)
        .into_iter()
        .map(|(it, slot)| (it.pod.name.clone(), slot))
        .collect()
}

#[test]
fn the_choice_is_by_node_then_template_then_load_then_time_ready() {
    let suspect = ready("suspect", "a", START);
    let candidates = [
        candidate(ready("stalling", "slow", START), 0),
        candidate(ready("doubted", "shaky", START), 0),
        candidate(Pod { revision: "old".into(), ..ready("outdated", "a", START) }, 0),
        candidate(after(&suspect, &[silent(&suspect)], START), 0),
        candidate(Pod { slots: Some(1), ..ready("full", "a", START) }, 1),
        candidate(Pod { slots: Some(2), ..ready("loaded", "a", START) }, 1),
        candidate(ready("younger", "a", START + seconds(2)), 0),
        candidate(ready("older", "a", START + seconds(1)), 0),
    ];
    let mut slots = FreeSlots::default();
    restock(&mut slots, &candidates, Instant::now());
    assert_eq!(claim(&mut slots, 9, 7), [], "a call claims all that it needs, or nothing");
    let order = Vec::from_iter(std::iter::from_fn(|| claim(&mut slots, 1, 1).pop()).map(|(pod, _)| pod));
    assert_eq!(order, ["older", "younger", "loaded", "outdated", "doubted", "stalling"]);
}

#[test]
fn a_reading_does_not_undo_what_has_happened_since_it_was_asked_for() {
    let candidates =
        ["granted", "claimed", "silent", "free"].map(|name| candidate(ready(name, "a", START), 0));
    let (mut slots, asked_at) = (FreeSlots::default(), Instant::now());
    restock(&mut slots, &candidates, asked_at);
    assert_eq!(claim(&mut slots, 2, 2).len(), 2);
    slots.note_grant("granted", 0, asked_at + seconds(1));
    slots.bar(&candidates[2], asked_at);
    restock(&mut slots, &candidates, asked_at);
    assert_eq!(claim(&mut slots, 4, 1), [("free".into(), 0)]);

    restock(&mut slots, &[Candidate { version: 2, ..candidates[2].clone() }], asked_at);
    assert_eq!(claim(&mut slots, 4, 1), [("silent".into(), 0)], "its row has changed");
}

#[test]
fn claims_and_returns_in_any_order_take_the_best_free_slot_and_none_twice() {
    let pods = prop::collection::vec((0..4usize, any::<bool>(), 1..4u32, 0..3usize), 1..12);
    check(2000, (pods, prop::collection::vec((0..4u8, 1..5usize), 1..20)), |(pods, steps)| {
        let candidates = Vec::from_iter(pods.iter().enumerate().map(|(nth, (node, old, slots, taken))| {
            let pod = ready(&nth.to_string(), ["a", "b", "slow", "shaky"][*node], Time(START.0 - nth as i64));
            let revision = if *old { "old" } else { "new" }.into();
            candidate(Pod { revision, slots: Some(*slots), ..pod }, (*taken).min(*slots as usize))
        }));
        let (mut slots, mut claimed) = (FreeSlots::default(), HashSet::<(String, usize)>::new());
        restock(&mut slots, &candidates, Instant::now());
        let load = |it: &Candidate, claimed: &HashSet<(String, usize)>| {
            it.taken.len() + claimed.iter().filter(|(pod, _)| *pod == it.pod.name).count()
        };
        for (kind, count) in steps {
            let free: usize = candidates.iter().map(|it| it.pod.slot_count() - load(it, &claimed)).sum();
            assert_eq!(slots.free(), free);
            if kind == 0 {
                restock(&mut slots, &candidates, Instant::now());
            } else if let Some(back) = claimed.iter().min().cloned().filter(|_| kind == 1) {
                slots.give_back(&back.0, back.1);
                claimed.remove(&back);
            } else {
                let new = claim(&mut slots, count, 1);
                assert_eq!(new.len(), count.min(free));
                for (pod, slot) in new {
                    let open = candidates.iter().filter(|it| load(it, &claimed) < it.pod.slot_count());
                    let rank = |it: &&Candidate| {
                        Rank::of(
                            &it.pod,
                            load(it, &claimed),
                            &spec(1, 1),
                            trust(it.pod.node().unwrap()),
                            None,
                        )
                    };
                    let best = open.min_by_key(rank).unwrap();
                    assert!(
                        best.pod.name == pod && !best.taken.contains(&slot) && claimed.insert((pod, slot))
                    );
                }
            }
        }
    });
}
