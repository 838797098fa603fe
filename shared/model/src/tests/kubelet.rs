//! Pods that are never dialled.

use super::*;
use crate::address::{self, LookUp, Verdict};
use crate::verdict::{self, Evidence, Probed};

fn undialled(service: Option<ServiceKind>) -> PoolSpec {
    let probe = Probe { check: Check::Kubelet, port: None, ..spec(1, 1).probe };
    PoolSpec { probe, ports: Ports::default(), service, ..spec(1, 1) }
}

fn seen_as(seen: Observation, service: Option<ServiceKind>) -> Pod {
    let spec = undialled(service);
    after(&Pod::requested(&pool(spec.clone()), &spec, "a".into(), START), &[observed(seen)], START)
}

fn unready(version: u64) -> Observation {
    Observation { ready: false, ..running(version) }
}

#[test]
fn the_kubelets_word_makes_it_ready_and_the_prober_leaves_it_alone() {
    let starting = seen_as(unready(2), None);
    assert_eq!((starting.state, &*starting.cause().unwrap().reason), (PodState::Starting, "NotReady"));
    let (pod, events) = transition(&starting, &observed(running(3)), START);
    assert_eq!((pod.state, &*events[0].cause.reason), (PodState::Ready, "KubeletReady"));
    assert!(!schedule::needs_probes(&starting) && !schedule::needs_probes(&pod));
}

#[test]
fn it_is_not_ready_before_its_service_is_made_or_its_node_is_known() {
    let pod = seen_as(running(2), Some(ServiceKind::Headless));
    assert_eq!(pod.state, PodState::Starting);
    assert_eq!(after(&pod, &[Fact::ServiceMade { ip: None }], START).state, PodState::Ready);

    let spec = undialled(None);
    let pod = Pod::requested(&pool(spec.clone()), &spec, "a".into(), START);
    let nodeless = Fact::Observed { seen: Box::new(running(2)), node: None };
    assert_eq!(after(&pod, &[nodeless], START).state, PodState::Starting);
}

#[test]
fn an_unready_one_is_cleared_or_condemned_by_the_api_servers_word() {
    let hear = |pod: &Pod, live: Observation, later| {
        let probe = if verdict::needs_probe(pod, &live) { Probed::Answered } else { Probed::Skipped };
        let now = START + seconds(later);
        after(pod, &verdict::judge(pod, &Evidence { live: Some(live), probe }, seconds(30), now), now)
    };
    let free = seen_as(running(2), None);
    for (pod, end) in [(granted(&free), PodState::Suspect), (free, PodState::Retired)] {
        let suspect = hear(&after(&pod, &[observed(unready(3))], START), unready(3), 0);
        assert_eq!(suspect.state, PodState::Suspect);
        assert_eq!(hear(&suspect, running(4), 1).state, PodState::Ready);
        assert_eq!(hear(&suspect, unready(3), 30).state, end);
    }
}

#[test]
fn with_an_old_view_it_is_granted_only_if_the_api_server_calls_it_ready() {
    let (pod, dialled) = (seen_as(running(2), None), ready("a", "a", START));
    let found = |live| LookUp::Found(Box::new(live));
    let judge = |pod, found| address::judge(pod, &found, seconds(6), false);
    assert!(!address::needs_look_up(seconds(5), false) && address::needs_look_up(seconds(6), false));
    assert_eq!(judge(&pod, found(running(3))), Verdict::Grant);
    assert_eq!(judge(&pod, found(unready(3))), Verdict::PassOver);
    assert_eq!(judge(&pod, LookUp::NotFound), Verdict::PassOver);
    assert_eq!(judge(&pod, LookUp::NoAnswer), Verdict::Unverified);
    assert_eq!(judge(&dialled, LookUp::NoAnswer), Verdict::Grant);
    assert_eq!(address::judge(&pod, &LookUp::NoAnswer, seconds(5), true), Verdict::Grant);
}

#[test]
fn with_no_port_its_address_is_its_host() {
    let place = Place::of(&seen_as(running(2), None), &undialled(None)).unwrap();
    assert_eq!(place.address(place.ports.main), "10.0.0.1");
    assert_eq!(Place { ip: "fd00::2".parse().unwrap(), ..place }.address(None), "[fd00::2]");
}
