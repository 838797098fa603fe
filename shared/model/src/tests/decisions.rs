//! Verdicts, the guard, and the probers' shares.

use super::*;
use crate::guard::Silence;
use crate::verdict::{Evidence, Probed, judge};

const GRACE: Duration = seconds(30);

fn suspect(pod: Pod) -> Pod {
    after(&pod, &[silent(&pod)], START)
}

fn heard(pod: &Pod, live: Option<Observation>, probe: Option<Result<(), String>>, later: u64) -> Pod {
    let now = START + seconds(later);
    let probe =
        probe.map_or(Probed::Skipped, |result| result.map_or_else(Probed::Failed, |()| Probed::Answered));
    after(pod, &judge(pod, &Evidence { live, probe }, GRACE, now), now)
}

fn heard_silent(pod: &Pod, later: u64) -> Pod {
    heard(pod, Some(running(2)), Some(Err("timeout".into())), later)
}

#[test]
fn the_evidence_decides_at_once_unless_the_pod_is_silent() {
    let pod = suspect(ready("a", "a", START));
    let state = |live, probe| heard(&pod, live, probe, 0).state;
    assert_eq!(state(None, None), PodState::Gone);
    assert_eq!(state(Some(Observation { uid: "other".into(), ..running(9) }), None), PodState::Gone);
    assert_eq!(state(Some(Observation { phase: Phase::Succeeded, ..running(9) }), None), PodState::Retired);
    assert_eq!(
        state(Some(Observation { deleting: Some(START), ..running(9) }), Some(Ok(()))),
        PodState::Retired
    );
    assert_eq!(state(Some(running(9)), Some(Ok(()))), PodState::Ready);
    assert_eq!(state(Some(Observation { ready: false, ..running(9) }), Some(Ok(()))), PodState::Suspect);
}

#[test]
fn the_grace_counts_from_the_evictors_first_failed_probe() {
    let confirmed = heard_silent(&suspect(ready("a", "a", START)), 1000);
    assert_eq!(heard_silent(&confirmed, 1029).state, PodState::Suspect);
    assert_eq!(heard_silent(&confirmed, 1030).state, PodState::Retired);
}

#[test]
fn a_silent_pod_stays_under_its_holder_even_if_the_verdict_took_it_for_free() {
    let free = ready("a", "a", START);
    let held = heard_silent(&suspect(granted(&free)), 0);
    assert_eq!(heard_silent(&held, 9999), held);
    let finding = Finding::Condemned { cause: held.cause().unwrap(), disputed: false };
    assert_eq!(after(&held, &[Fact::Verdict { suspicion: 1, at: START, finding }], START), held);
}

#[test]
fn an_old_word_against_its_node_does_not_condemn_a_pod_that_is_ready_and_answers() {
    let node = Some(NodeHealth { version: 2, ready: false, cordoned: false });
    let mut pod =
        after(&ready("a", "a", START), &[Fact::Observed { seen: Box::new(running(2)), node }], START);
    for later in [0, 9999] {
        pod = heard(&pod, Some(running(2)), Some(Ok(())), later);
        assert_eq!(pod.state, PodState::Suspect);
    }
    assert_eq!(heard_silent(&pod, 9999).end.unwrap().cause.reason, "NodeNotReady");
}

#[test]
fn a_create_that_lands_after_it_was_given_up_is_retired() {
    let given_up = after(&requested("a", START), &[Fact::CreateRefused { cause: Cause::default() }], START);
    assert_eq!(given_up.state, PodState::Gone);
    assert_eq!(after(&given_up, &[observed(running(5))], START).state, PodState::Retired);
    assert_eq!(after(&given_up, &[observed(Observation { owner: None, ..running(5) })], START), given_up);
}

#[test]
fn the_guard_limits_evictions_when_most_pods_are_or_may_be_silent() {
    let permits = |disputed, ago| {
        Silence { disputed, running: 4 }.permits_eviction(Some(START), &spec(1, 1), START + seconds(ago))
    };
    assert_eq!([permits(2, 0), permits(3, 29), permits(3, 30)], [true, false, true]);
    let rarely_probed = PoolSpec { suspect_grace: seconds(5), ..spec(1, 1) };
    assert!(!Silence { disputed: 1, running: 4 }.permits_eviction(
        Some(START),
        &rarely_probed,
        START + seconds(4)
    ));
}

#[test]
fn a_pod_has_recovered_only_if_it_answers_after_a_silence() {
    let sound = ready("a", "a", START);
    assert_eq!(sound.recovered_at, None);
    let cleared = heard(&suspect(sound), Some(running(2)), Some(Ok(())), 7);
    assert_eq!(cleared.recovered_at, Some(START + seconds(7)));

    let starting = after(&requested("a", START), &[observed(running(2))], START);
    let stalled = after(&starting, &[silent(&starting)], START);
    let answer = Fact::Answered { incarnation: stalled.incarnation(), named: false };
    assert_eq!(after(&stalled, &[answer], START + seconds(9)).recovered_at, Some(START + seconds(9)));
}

#[test]
fn probers_share_the_pods_evenly_and_one_that_leaves_moves_only_its_own() {
    let probers = ["a", "b", "c"].map(String::from);
    let pods: Vec<String> = (0..3000).map(|number| pod_name("p", number)).collect();
    for prober in &probers {
        let share = pods.iter().filter(|pod| shard::owner(&probers, pod) == Some(prober)).count();
        assert!((850..1150).contains(&share), "{share}");
    }
    for pod in pods.iter().filter(|pod| shard::owner(&probers, pod) != Some("c")) {
        assert_eq!(shard::owner(&probers[..2], pod), shard::owner(&probers, pod));
    }
}
