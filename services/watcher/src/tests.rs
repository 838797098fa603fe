use warmpod_bus::Report;
use warmpod_model::{Fact, NodeHealth, Observation, PodKey, PoolReport, Time};

use crate::mirror::{Change, Update};
use crate::view::{Input, Sighting, View};

fn node(version: u64, ready: bool) -> (String, NodeHealth) {
    ("node".into(), NodeHealth { version, ready, cordoned: false })
}

fn pod(name: &str) -> Sighting {
    let seen =
        Observation { owner: Some("pool".into()), node: Some("node".into()), ..Observation::default() };
    Sighting { key: PodKey { namespace: "ns".into(), name: name.into() }, seen, start_trace: String::new() }
}

fn absorb(view: &mut View, input: Input, at: i64) -> Vec<Report> {
    view.absorb(input, Time(at)).into_iter().map(|outgoing| outgoing.report).collect()
}

fn update<T>(change: Change<T>) -> Update<T> {
    Update { version: 9, change }
}

/// It has listed one node, one pool and the pod `a`, at times 1, 2 and 3.
fn listed() -> View {
    let (uid, namespace, name, spec) = ("pool".into(), "ns".into(), "p".into(), Err(String::new()));
    let pool = PoolReport {
        uid,
        namespace,
        name,
        version: 1,
        generation: 1,
        spec,
        deleting: false,
        gone: false,
        unprotected: false,
        metadata: None,
    };
    let mut view = View::new(&[String::new()]);
    assert_eq!(absorb(&mut view, Input::Nodes(update(Change::Listed(vec![node(1, true)]))), 1), []);
    assert_eq!(absorb(&mut view, Input::Pools(0, update(Change::Listed(vec![pool]))), 2), []);
    let reports = absorb(&mut view, Input::Pods(0, update(Change::Listed(vec![pod("a")]))), 3);
    assert!(matches!(
        reports[..],
        [
            Report::Pool(_),
            Report::PoolCensus { relisted: true, .. },
            Report::Pods(_),
            Report::PodCensus { .. },
            Report::View { .. }
        ]
    ));
    view
}

fn node_readiness(reports: &[Report]) -> Vec<bool> {
    let facts =
        reports.iter().flat_map(|report| if let Report::Pods(facts) = report { &facts[..] } else { &[] });
    facts
        .filter_map(
            |(_, fact)| {
                if let Fact::Observed { node, .. } = fact { Some(node.as_ref()?.ready) } else { None }
            },
        )
        .collect()
}

#[test]
fn the_view_is_as_recent_as_its_slowest_watch() {
    let mut view = listed();
    absorb(&mut view, Input::Pods(0, update(Change::Nothing)), 50);
    assert!(view.catch_up().is_empty());
    absorb(&mut view, Input::Nodes(update(Change::Nothing)), 60);
    assert_eq!(view.catch_up()[0].report, Report::View { scope: String::new(), at: Time(2) });
}

#[test]
fn after_a_failed_publish_no_view_is_vouched_for_before_a_full_report() {
    let mut view = listed();
    view.owe_full_report();
    assert_eq!(absorb(&mut view, Input::Pods(0, update(Change::Removed(pod("a")))), 4), []);
    let reports: Vec<_> = view.catch_up().into_iter().map(|outgoing| outgoing.report).collect();
    assert_eq!(
        reports[reports.len() - 2],
        Report::PodCensus { pool_uid: "pool".into(), version: 9, names: vec![] }
    );
    assert!(matches!(reports.last(), Some(Report::View { .. })));
}

#[test]
fn only_a_change_of_a_nodes_health_is_reported_for_its_pods() {
    let mut view = listed();
    assert_eq!(absorb(&mut view, Input::Nodes(update(Change::Put(node(2, true)))), 4), []);
    assert_eq!(
        node_readiness(&absorb(&mut view, Input::Nodes(update(Change::Put(node(3, false)))), 5)),
        [false]
    );
}

#[test]
fn a_node_that_vanished_between_two_lists_is_unhealthy() {
    assert_eq!(
        node_readiness(&absorb(&mut listed(), Input::Nodes(update(Change::Listed(vec![]))), 4)),
        [false]
    );
}
