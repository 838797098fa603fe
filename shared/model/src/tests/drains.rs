//! What keeps a pod on its node, and for how long.

use super::rows::Model;
use super::*;
use crate::mark::{Mark, due};

fn on_node(pod: &Pod, version: u64, cordoned: bool, now: Time) -> Pod {
    let node = Some(NodeHealth { version, ready: true, cordoned });
    after(pod, &[Fact::Observed { seen: Box::new(running(2)), node }], now)
}

#[test]
fn a_lease_on_a_node_that_is_going_ends_at_the_drain_timeout_unless_the_node_stays() {
    let going = on_node(&granted(&ready("a", "a", START)), 2, true, START);
    let stays = on_node(&going, 3, false, START + seconds(9));
    assert_eq!(stays.draining, None);
    for (pod, timeout, ends) in [(&going, 1800, true), (&stays, 1800, false), (&going, 0, false)] {
        let mut model =
            Model::new(PoolSpec { drain_timeout: seconds(timeout), ..spec(0, 1) }, vec![pod.clone()]);
        model.pass(seconds(1799));
        assert_eq!(model.plan(), (0, vec![]));
        model.pass(seconds(1));
        assert_eq!(plan::plan(&PoolState { view_is_fresh: false, ..model.state() }).facts, []);
        let restored = after(pod, &[Fact::Restored { max_duration: seconds(9) }], model.now);
        assert_eq!(plan::plan(&PoolState { pods: vec![restored], ..model.state() }).facts, []);
        assert_eq!(model.plan().1.len(), usize::from(ends));
    }
}

#[test]
fn a_shared_pod_is_labelled_only_while_it_is_in_use_and_with_a_recent_lease() {
    let id = |second: i64| format!("00000000-{:04x}-7000-8000-000000000000", second * 1000);
    let labelled =
        |pod: &Pod| after(pod, &[observed(Observation { lease_label: Some(id(1)), ..running(3) })], START);
    let free = Pod { slots: Some(4), ..ready("a", "a", START) };
    assert_eq!(due(&free, START), None);
    assert_eq!(due(&grant(&free, &id(1)), START), Some(Mark::InUse(id(1))));
    assert_eq!(due(&grant(&labelled(&free), &id(60)), START), None);
    assert_eq!(due(&grant(&labelled(&free), &id(62)), START), Some(Mark::InUse(id(62))));
    let used = Pod { last_lease: Some(id(2)), used_at: Some(START), ..labelled(&free) };
    assert_eq!((due(&used, START + seconds(29)), due(&used, START + seconds(30))), (None, Some(Mark::Free)));
}

#[test]
fn a_free_pod_near_its_deadline_is_replaced_and_not_granted() {
    let seen = Observation { deadline: Some(START + seconds(30)), ..running(3) };
    let mut model = Model::new(spec(1, 2), vec![after(&ready("a", "a", START), &[observed(seen)], START)]);
    model.pass(seconds(14));
    assert_eq!(model.plan(), (1, vec![]));
    assert_eq!(model.pods[0].deadline().unwrap().since(model.now), seconds(16));
    model.pass(seconds(1));
    assert_eq!(status::status(&model.state()).ready, 0);
    model.plan();
    assert_eq!(model.pods[0].cause().unwrap().reason, "NearDeadline");
}
