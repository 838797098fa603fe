use std::cell::Cell;
use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::Index;

use super::rows::Model;
use super::*;
use crate::explain::shortage;
use crate::tally::{Entry, Group};

/// The state as the store reads it once every quiet pod is counted, with a sample of two from each group.
fn counted(model: &Model) -> PoolState {
    let mut state = model.state();
    let mut pods =
        Vec::from_iter(state.pods.drain(..).map(|pod| (Entry::of(&pod, &model.pool, model.now), pod)));
    pods.iter().filter_map(|(entry, _)| entry.as_ref()).for_each(|entry| state.counted.add(entry));
    pods.sort_by_key(|(entry, _)| entry.as_ref().map(|entry| entry.turn));
    let mut sampled = BTreeMap::<Group, usize>::new();
    for (entry, pod) in pods {
        if let Some(entry) = entry {
            let Some(taken) = entry.group.clone().map(|group| sampled.entry(group).or_default()) else {
                continue;
            };
            if *taken == 2 {
                continue;
            }
            *taken += 1;
            state.counted.remove(&entry);
        }
        state.pods.push(pod);
    }
    state.pods.sort_by_key(|pod| model.pods.iter().position(|other| other.name == pod.name));
    state
}

fn start_all(model: &mut Model) {
    model.change(PodState::Requested, |pod, now| {
        let mut pod =
            started(pod, ["a", "b", "c"][pod.name.bytes().map(usize::from).sum::<usize>() % 3], now);
        pod.seen.as_mut().unwrap().requests = Resources::parse([("cpu", "100m")]);
        pod
    });
}

fn label_all(model: &mut Model) {
    model.change(PodState::Ready, |pod, _| {
        let mut pod = pod.clone();
        pod.seen.as_mut().unwrap().lease_label = pod.holders.first().cloned();
        pod
    });
}

fn befall(model: &mut Model, kind: u8, which: Index, number: u32) {
    let (now, index) = (model.now, which.index(model.pods.len().max(1)));
    let some = model.pods.iter_mut().skip(index).take(number as usize);
    match kind {
        0..=2 => start_all(model),
        3 => model.delete_all(),
        4 => model.waiting = number as usize,
        5 => (model.spec().revision, model.spec().strict) = (format!("r{}", number % 2), number > 5),
        6 => (model.spec().warm, model.spec().max) = (number * 2, number * 3),
        7 => model.spec().max_age = (number > 3).then(|| seconds(u64::from(number) * 50)),
        8 => some.for_each(|pod| *pod = granted(pod)),
        9 => label_all(model),
        10 => some.for_each(|pod| {
            *pod = after(pod, &[lease_ended(&format!("lease-{}", pod.name), LeaseState::Released)], now)
        }),
        11 => some.filter(|pod| pod.is_grantable()).for_each(|pod| *pod = after(pod, &[silent(pod)], now)),
        _ => model.pass(seconds(u64::from(number).pow(3))),
    }
}

/// Plans until nothing changes, with no pod starting or stopping meanwhile.
fn settle(model: &mut Model, read: fn(&Model) -> PoolState) {
    while model.plan_by(read(model)) != (0, Vec::new()) {}
}

#[test]
fn a_pool_whose_quiet_pods_are_counted_has_the_status_and_the_plan_of_one_that_is_read_whole() {
    let happenings = prop::collection::vec((0..14u8, any::<Index>(), 0..9u32), 0..40);
    let (held_counted, aging_counted) = (Cell::new(0), Cell::new(0));
    properties::check(200, happenings, |happenings| {
        let mut model = Model::new(spec(12, 20), Vec::new());
        for (kind, which, number) in happenings {
            befall(&mut model, kind, which, number);
            let (whole, part) = (model.state(), counted(&model));
            held_counted.set(held_counted.get() + part.counted.held);
            aging_counted.set(aging_counted.get() + part.counted.count_free(|group| group.aging));
            assert_eq!(status::status(&part), status::status(&whole));
            assert_eq!(shortage(&part), shortage(&whole));
            assert_eq!(backoff::nodes_to_avoid(&part), backoff::nodes_to_avoid(&whole));
            let (by_whole, by_part) = (plan::plan(&whole), plan::plan(&part));
            assert_eq!((by_part.create, by_part.trial), (by_whole.create, by_whole.trial));
            // It dismisses a sample at a time, and never more than it should.
            assert!(by_part.facts.len() <= by_whole.facts.len(), "{by_part:?} {by_whole:?}");
            model.plan_by(part);
        }
        let mut twin = Model {
            pool: model.pool.clone(),
            pods: model.pods.clone(),
            proven: model.proven.clone(),
            refusal: None,
            ..model
        };
        for (model, read) in [(&mut twin, Model::state as fn(&Model) -> PoolState), (&mut model, counted)] {
            (model.waiting, model.spec().max_age) = (0, None);
            for _ in 0..30 {
                settle(model, read);
                start_all(model);
                model.delete_all();
                model.pass(seconds(60));
            }
        }
        let counts = |model: &Model| PoolStatus { conditions: Vec::new(), ..status::status(&model.state()) };
        assert_eq!(counts(&model), counts(&twin));
    });
    assert!(held_counted.get() > 0 && aging_counted.get() > 0);
}

#[test]
fn an_entry_holds_until_its_pod_ages_and_an_expired_pod_has_none() {
    let pool = pool(PoolSpec { max_age: Some(seconds(100)), ..spec(1, 1) });
    let at = |age| {
        let entry = Entry::of(&ready("a", "a", START), &pool, START + seconds(age))?;
        Some((entry.group?.aging, entry.until?.since(START).as_secs()))
    };
    assert_eq!([89, 90, 100].map(at), [Some((false, 90)), Some((true, 100)), None]);
}

#[test]
fn a_held_pod_is_not_quiet_until_it_has_its_label() {
    let mut model = Model::new(spec(0, 1), vec![granted(&ready("a", "a", START))]);
    assert_eq!(counted(&model).counted.held, 0);
    label_all(&mut model);
    assert_eq!(counted(&model).counted.held, 1);
}
