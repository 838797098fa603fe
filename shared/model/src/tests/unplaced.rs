use super::rows::Model;
use super::*;

/// Plans until no more pods are made, while the scheduler finds room for none. Returns how many wait for a node.
fn fill_in_vain(model: &mut Model) -> usize {
    let problem = Some(Cause::new("Unschedulable", "0/3 nodes are available"));
    let unplaced = observed(Observation { node: None, problem, ..pending(1) });
    while model.plan().0 > 0 {
        model.change(PodState::Requested, |pod, now| after(pod, std::slice::from_ref(&unplaced), now));
    }
    model.state().count(Pod::is_unschedulable)
}

fn why_not_ready(model: &Model) -> String {
    model.pool.status.conditions[0].cause.to_string()
}

#[test]
fn the_pods_that_wait_for_a_node_are_half_of_those_that_have_one_within_100_and_500() {
    for (placed, waiting) in [(0, 100), (600, 300), (2000, 500)] {
        let pods = Vec::from_iter((0..placed).map(|index| ready(&format!("p{index}"), "a", START)));
        let mut model = Model::new(spec(10_000, 10_000), pods);
        assert_eq!(fill_in_vain(&mut model), waiting);
        let why = why_not_ready(&model);
        assert!(why.starts_with("Unschedulable"), "{why}");
        assert!(why.contains(&format!("no more are made while {waiting} wait for a node")), "{why}");
    }
}

#[test]
fn a_pool_that_was_held_back_goes_on_as_its_pods_get_nodes() {
    let mut model = Model::new(spec(150, 1000), Vec::new());
    fill_in_vain(&mut model);
    model.change(PodState::Starting, |pod, now| after(pod, &[observed(pending(2))], now));
    assert_eq!(fill_in_vain(&mut model), 50);
}

#[test]
fn a_pool_that_has_asked_for_all_that_it_needs_is_not_said_to_be_held_back() {
    let mut model = Model::new(spec(100, 1000), Vec::new());
    assert_eq!(fill_in_vain(&mut model), 100);
    assert!(!why_not_ready(&model).contains("no more"), "{}", why_not_ready(&model));
}
