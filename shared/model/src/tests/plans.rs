use proptest::prelude::*;
use proptest::sample::Index;

use super::rows::Model;
use super::*;
use crate::explain::{Shortage, shortage};

fn old(name: &str) -> Pod {
    Pod { revision: "old".into(), ..ready(name, "a", START) }
}

fn leased(name: &str) -> Pod {
    granted(&ready(name, "a", START))
}

#[test]
fn a_pool_grows_by_its_waiters_up_to_max() {
    let mut model = Model::new(spec(2, 6), vec![leased("held")]);
    assert_eq!((model.plan().0, model.plan().0), (2, 0));
    model.waiting = 10;
    assert_eq!((model.plan().0, model.plan().0), (3, 0));
    assert!(matches!(shortage(&model.state()), Shortage::AtMax(_)));
}

#[test]
fn one_rejection_is_replaced_at_once_and_its_node_is_still_tried() {
    let mut model = Model::new(spec(1, 1), Vec::new());
    model.plan();
    model.reject_all();
    assert_eq!(model.plan().0, 1);
    assert!(backoff::nodes_to_avoid(&model.state()).is_empty());
    model.reject_all();
    assert_eq!(model.plan().0, 0);
    assert_eq!(backoff::nodes_to_avoid(&model.state()), ["a"]);
    model.pass(backoff::MEMORY);
    assert!(backoff::nodes_to_avoid(&model.state()).is_empty());
}

#[test]
fn a_pool_of_three_that_is_always_rejected_makes_at_most_ten_creates_a_minute_and_recovers() {
    for one_by_one in [false, true] {
        let mut model = Model::new(spec(3, 3), Vec::new());
        for _ in 0..6000 {
            model.plan();
            let now = model.now;
            let requested = model.pods.iter_mut().filter(|pod| pod.state == PodState::Requested);
            requested
                .take(if one_by_one { 1 } else { 3 })
                .for_each(|pod| *pod = after(pod, &[observed(rejected(2))], now));
            model.pass(Duration::from_millis(10));
        }
        assert!((5..=10).contains(&model.pods.len()), "{}", model.pods.len());

        model.pass(seconds(15));
        assert_eq!((model.plan().0, model.plan().0), (1, 0));
        model.start_all();
        assert_eq!(model.plan().0, 2);
    }
}

#[test]
fn a_new_template_ends_the_back_off() {
    let mut model = Model::new(spec(3, 3), Vec::new());
    model.plan();
    model.reject_all();
    assert_eq!(model.plan().0, 0);
    model.spec().revision = "fixed".into();
    assert_eq!(model.plan().0, 3);
}

#[test]
fn a_terminating_pod_counts_until_its_grace_period_is_over() {
    let deleting = observed(Observation { deleting: Some(START + seconds(30)), ..running(3) });
    let mut model = Model::new(spec(1, 1), vec![after(&ready("a", "a", START), &[deleting], START)]);
    assert_eq!((model.plan().0, plan::plan(&model.state()).due), (0, Some(START + seconds(30))));
    model.pass(seconds(30));
    assert_eq!(model.plan().0, 1);
}

#[test]
fn an_old_pod_goes_when_its_replacement_is_ready() {
    let mut model =
        Model::new(spec(2, 10), vec![old("a"), old("b"), Pod { revision: "old".into(), ..leased("held") }]);
    assert_eq!(model.plan(), (2, vec![]));
    model.pods[3] = started(&model.pods[3], "a", START);
    assert_eq!(model.plan().1.len(), 1);
    model.start_all();
    assert_eq!(model.plan().1.len(), 1);
    assert!(model.pods[2].is_live());
}

#[test]
fn a_full_pool_rolls_one_pod_at_a_time_and_stops_if_the_new_ones_fail() {
    let mut model = Model::new(spec(3, 3), vec![old("a"), old("b"), old("c")]);
    for _ in 0..100 {
        model.plan();
        model.reject_all();
        model.delete_all();
        model.pass(seconds(7));
    }
    assert_eq!(status::status(&model.state()).ready, 2);
    for _ in 0..20 {
        model.plan();
        assert!(status::status(&model.state()).ready >= 2);
        model.start_all();
        model.delete_all();
        model.pass(seconds(7));
    }
    let status = status::status(&model.state());
    assert_eq!((status.ready, status.outdated), (3, 0));
}

#[test]
fn replacements_start_before_max_age_and_no_pod_is_offered_past_it() {
    let mut model =
        Model::new(PoolSpec { max_age: Some(seconds(100)), ..spec(1, 2) }, vec![ready("a", "a", START)]);
    model.pass(seconds(89));
    assert_eq!(model.plan(), (0, vec![]));
    model.pass(seconds(1));
    assert_eq!(model.plan(), (1, vec![]));
    model.pass(seconds(10));
    assert_eq!(status::status(&model.state()).ready, 0);
    assert_eq!(model.plan(), (0, vec!["a".into()]));
}

#[test]
fn a_suspect_is_replaced_once_it_has_had_its_chance_and_is_not_retired_by_the_plan() {
    let pod = ready("a", "dead", START);
    let mut model = Model::new(spec(1, 2), vec![after(&pod, &[silent(&pod)], START)]);
    assert_eq!(model.plan(), (0, vec![]));
    model.pass(seconds(2));
    assert_eq!(model.plan(), (1, vec![]));
    assert_eq!(backoff::nodes_to_avoid(&model.state()), ["dead"]);
    model.start_all();
    model.pass(seconds(3600));
    assert_eq!(model.plan(), (0, vec![]));
}

#[test]
fn an_orphan_that_runs_with_a_lease_label_is_left_for_the_longest_lease() {
    let mut model = Model::new(spec(0, 5), Vec::new());
    for (name, seen) in
        [("runs", Observation { lease_label: Some("lost".into()), ..running(5) }), ("pending", pending(5))]
    {
        let orphan = Pod::orphan(&model.pool, &spec(0, 5), name.into(), &seen, START);
        model.pods.push(after(
            &orphan,
            &[observed(seen.clone()), Fact::Answered { incarnation: seen.incarnation(), named: false }],
            START,
        ));
    }
    assert!(!model.pods[0].is_grantable() && !model.pods[1].is_live());
    model.pass(seconds(3599));
    assert_eq!(model.plan(), (0, vec![]));
    model.pass(seconds(1));
    assert_eq!(model.plan(), (0, vec!["runs".into()]));
}

#[test]
fn whatever_befalls_a_pool_it_keeps_to_max_spares_its_leases_and_converges() {
    let happenings = prop::collection::vec((0..10u8, any::<Index>(), 0..6u32), 0..60);
    properties::check(1000, happenings, |happenings| {
        let mut model = Model::new(spec(3, 5), Vec::new());
        for (kind, which, number) in happenings {
            let (now, index) = (model.now, which.index(model.pods.len().max(1)));
            match (kind, model.pods.get_mut(index)) {
                (0, _) => model.start_all(),
                (1, _) => model.delete_all(),
                (2, _) => model.waiting = number as usize,
                (3, _) => model.spec().revision = format!("r{}", number % 2),
                (4, _) => (model.spec().warm, model.spec().max) = (number / 2, number),
                (5, Some(pod)) if pod.state == PodState::Requested => {
                    *pod = after(pod, &[observed(rejected(2))], now)
                }
                (6, Some(pod)) => *pod = granted(pod),
                (7, Some(pod)) => {
                    *pod =
                        after(pod, &[lease_ended(&format!("lease-{}", pod.name), LeaseState::Expired)], now)
                }
                _ => model.pass(seconds(u64::from(number).pow(3))),
            }
            let held = model.state().count(|pod| !pod.holders.is_empty());
            let created = model.plan().0;
            let state = model.state();
            assert!(
                created == 0 || state.count(|pod| pod.holds_capacity(state.now)) <= model.spec().max as usize
            );
            assert_eq!(state.count(|pod| !pod.holders.is_empty()), held);
        }
        model.waiting = 0;
        for _ in 0..30 {
            model.start_all();
            model.delete_all();
            model.pass(seconds(60));
            model.plan();
        }
        let (status, spec) = (status::status(&model.state()), model.spec().clone());
        assert_eq!(
            (status.ready, status.outdated),
            (spec.warm.min(spec.max.saturating_sub(status.leased)), 0)
        );
        assert_eq!(model.plan(), (0, vec![]));
    });
}

#[test]
fn a_slow_starter_outlives_the_caller_that_it_was_made_for() {
    let mut model =
        Model::new(spec(0, 1), vec![after(&requested("a", START), &[observed(pending(1))], START)]);
    model.pass(seconds(599));
    assert_eq!(model.plan(), (0, vec![]));
    model.pods[0] = started(&model.pods[0], "a", model.now);
    model.pass(seconds(299));
    assert_eq!(model.plan(), (0, vec![]));
}

#[test]
fn a_pod_that_starts_on_a_failing_node_is_replaced_and_goes_on_starting_if_the_node_recovers() {
    let on_node = |version, ready| Fact::Observed {
        seen: Box::new(pending(1)),
        node: Some(NodeHealth { version, ready, cordoned: false }),
    };
    let mut model = Model::new(spec(1, 2), vec![after(&requested("a", START), &[on_node(1, false)], START)]);
    assert_eq!((model.pods[0].state, model.plan().0), (PodState::Suspect, 1));
    assert_eq!(after(&model.pods[0], &[on_node(2, true)], START).state, PodState::Starting);
}
