use std::cell::Cell;

use proptest::prelude::*;

use super::properties::check;
use super::rows::Model;
use super::*;
use crate::mark::{IN_USE, Mark};

fn recycling(warm: u32, max: u32) -> PoolSpec {
    PoolSpec { recycle: Some(Recycle { max_uses: 100 }), ..spec(warm, max) }
}

fn new_pod(name: &str, spec: &PoolSpec) -> Pod {
    started(&Pod::requested(&pool(spec.clone()), spec, name.into(), START), "a", START)
}

fn held(lease: &str) -> Pod {
    grant(&new_pod("a", &recycling(1, 1)), lease)
}

fn released(lease: &str) -> Fact {
    lease_ended(lease, LeaseState::Released)
}

fn reset(lease: &str) -> Fact {
    Fact::Reset { lease: lease.into() }
}

fn labelled(label: &str, version: u64) -> Fact {
    observed(Observation { lease_label: Some(label.into()), ..running(version) })
}

fn end_reason(pod: &Pod) -> &str {
    pod.end.as_ref().map_or("", |end| &end.cause.reason)
}

#[test]
fn only_the_reset_that_names_its_last_lease_frees_a_pod() {
    let pod = after(&held("one"), &[reset("one"), released("one"), reset("other")], START);
    assert_eq!((pod.state, pod.is_grantable()), (PodState::Resetting, false));
    let (pod, events) = transition(&pod, &reset("one"), START + seconds(1));
    assert!(pod.is_grantable());
    assert_eq!((events[0].kind, events[0].lease.as_deref()), (EventKind::Recycled, Some("one")));
    assert_eq!(pod.recycling.as_ref().unwrap().reset_at, Some(START + seconds(1)));

    let failed = Fact::ResetFailed { lease: "one".into(), cause: Cause::default() };
    let pod = after(
        &grant(&pod, "two"),
        &[reset("one"), failed.clone(), released("two"), reset("one"), failed],
        START,
    );
    assert_eq!(pod.resetting_after(), Some("two"));
}

#[test]
fn anything_doubtful_retires_the_pod() {
    let pod = held("one");
    let restarted = Observation { containers: vec!["other".into()], ..running(3) };
    let cleared = Finding::Healthy { incarnation: restarted.incarnation() };
    let cleared = Fact::Verdict { suspicion: 1, at: START, finding: cleared };
    let unclean = Fact::ResetFailed { lease: "one".into(), cause: Cause::new("NotClean", "") };
    let discarded = Fact::LeaseEnded { lease: "one".into(), state: LeaseState::Released, discard: true };
    for (facts, reason) in [
        (vec![lease_ended("one", LeaseState::Expired)], "Abandoned"),
        (vec![discarded], "Discarded"),
        (vec![silent(&pod), released("one")], "Doubted"),
        (vec![observed(restarted.clone()), cleared, released("one")], "Restarted"),
        (vec![observed(Observation { has_sidecar: true, ..running(3) }), released("one")], "Sidecar"),
        (vec![released("one"), unclean], "NotClean"),
        (vec![released("one"), observed(Observation { ready: false, ..running(3) })], "NotReady"),
        (vec![released("one"), observed(restarted.clone())], "Restarted"),
        (vec![released("one"), reset("one"), observed(restarted)], "Restarted"),
    ] {
        let pod = after(&after(&pod, &facts, START), &[reset("one")], START);
        assert_eq!((pod.state, end_reason(&pod), pod.failed_at()), (PodState::Retired, reason, None));
    }
}

#[test]
fn a_pod_serves_exactly_its_max_uses() {
    for max_uses in 1..4 {
        let mut pod = new_pod("a", &PoolSpec { recycle: Some(Recycle { max_uses }), ..spec(1, 1) });
        for number in 0..max_uses {
            let lease = number.to_string();
            assert!(pod.is_grantable());
            pod = after(&grant(&pod, &lease), &[released(&lease), reset(&lease)], START);
        }
        assert_eq!(end_reason(&pod), "Used");
    }
}

#[test]
fn a_probe_that_a_reset_cut_short_or_an_earlier_holders_word_counts_for_nothing() {
    let refused =
        Fact::MetadataRefused { lease: "one".into(), cause: Some(Cause::new("Invalid", "its values")) };
    let (first, late) = (held("one"), [silent(&held("one")), refused.clone()]);
    let second = grant(&after(&first, &[refused, released("one"), reset("one")], START), "two");
    assert_eq!((after(&second, &late, START), &second.metadata_refusal), (second.clone(), &None));

    let suspect = after(&second, &[silent(&second)], START);
    let evidence = verdict::Evidence { live: suspect.seen.clone(), probe: verdict::Probed::Answered };
    assert_eq!(suspect.state, PodState::Suspect);
    assert_eq!(
        after(&suspect, &verdict::judge(&suspect, &evidence, seconds(30), START), START).state,
        PodState::Ready
    );
}

#[test]
fn a_leases_labels_are_off_before_the_pod_is_free() {
    let pod = Pod { lease_has_metadata: true, ..after(&held("one"), &[labelled(IN_USE, 3)], START) };
    assert_eq!(
        (mark::due(&pod, START), mark::is_shown(&pod, "one")),
        (Some(Mark::Leased("one".into())), false)
    );
    let pod =
        after(&pod, &[released("one"), reset("one"), Fact::MetadataRemoved { lease: "other".into() }], START);
    assert_eq!((pod.is_grantable(), mark::due(&pod, START)), (false, Some(Mark::Released("one".into()))));
    assert!(after(&pod, &[Fact::MetadataRemoved { lease: "one".into() }], START).is_grantable());
}

#[test]
fn a_busy_pod_is_labelled_once_and_an_idle_one_holds_no_node() {
    assert_eq!(mark::due(&held("one"), START), Some(Mark::InUse(IN_USE.into())));
    let free = after(&held("one"), &[labelled(IN_USE, 3), released("one"), reset("one")], START);
    assert_eq!(mark::due(&free, START + seconds(29)), None);
    assert_eq!(mark::due(&grant(&free, "two"), START + seconds(3600)), None);
    assert_eq!(mark::due(&free, START + seconds(30)), Some(Mark::Free));
    assert_eq!(
        tally::Entry::of(&free, &pool(recycling(1, 1)), START),
        None,
        "its label would never come off"
    );
    assert_eq!(Model::new(recycling(1, 1), vec![free]).plan(), (0, Vec::new()));
}

#[test]
fn after_a_restore_a_pod_is_kept_for_a_later_holder_whatever_its_row_said() {
    let restored = || Fact::Restored { max_duration: seconds(3600) };
    let refused = Fact::ResetFailed { lease: "one".into(), cause: Cause::default() };
    for facts in [
        [restored(), lease_ended("one", LeaseState::Expired), reset("one")],
        [restored(), released("one"), reset("one")],
        [released("one"), restored(), refused],
        [released("one"), restored(), reset("one")],
    ] {
        let pod = after(&held("one"), &facts, START);
        assert!(
            pod.is_set_aside(START) && !pod.is_grantable() && pod.resetting_after().is_none(),
            "{facts:?}"
        );
    }
}

#[test]
fn after_a_restore_the_labels_of_the_lease_on_record_are_not_written_under_a_later_one() {
    let facts = [Fact::Restored { max_duration: seconds(3600) }, labelled("two", 3)];
    let pod = after(&Pod { lease_has_metadata: true, ..held("one") }, &facts, START);
    assert_eq!(mark::due(&pod, START), None);
}

#[test]
fn a_held_pod_is_counted_only_while_it_is_to_come_back() {
    let (pod, spec) = (after(&held("one"), &[labelled(IN_USE, 3)], START), recycling(1, 1));
    let is_counted = |pod: &Pod, spec: &PoolSpec| tally::Entry::of(pod, &pool(spec.clone()), START).is_some();
    assert!(is_counted(&pod, &spec));
    assert!(!is_counted(&pod, &PoolSpec { revision: "next".into(), ..spec.clone() }));
    assert!(!is_counted(&after(&pod, &[Fact::Dismissed { cause: Cause::default() }], START), &spec));
}

#[test]
fn a_resetting_pod_is_not_replaced_until_its_start_timeout() {
    let mut model = Model::new(recycling(1, 5), vec![after(&held("one"), &[released("one")], START)]);
    assert_eq!((model.plan(), model.pool.status.resetting), ((0, Vec::new()), 1));
    model.pass(seconds(600));
    assert_eq!((model.plan().1, end_reason(&model.pods[0])), (vec!["a".into()], "ResetTimeout"));
    assert_eq!(model.plan().0, 1);
}

#[test]
fn a_surplus_pod_goes_once_it_has_had_no_lease_for_the_idle_timeout() {
    let mut model = Model::new(recycling(0, 5), vec![held("one")]);
    model.pass(seconds(1000));
    model.change(PodState::Ready, |pod, now| after(pod, &[released("one"), reset("one")], now));
    model.pass(seconds(299));
    assert!(model.plan().1.is_empty());
    model.pass(seconds(1));
    assert_eq!(model.plan().1, ["a"]);
}

/// Callers wait all the time, so no plan finds a pod free. Returns the revisions of the pods that then serve.
fn edit_while_busy(edit: impl Fn(&mut PoolSpec)) -> Vec<String> {
    let spec = recycling(1, 4);
    let mut model =
        Model::new(spec.clone(), Vec::from_iter(["a", "b", "c", "d"].map(|name| new_pod(name, &spec))));
    model.plan();
    model.waiting = 10;
    edit(model.spec());
    for round in 0..12 {
        let lease = round.to_string();
        model.change(PodState::Ready, |pod, _| grant(pod, &lease));
        model.plan();
        assert!(
            model.pods.iter().all(|pod| pod.holders.is_empty() || pod.draining.is_none()),
            "a holder is told to leave"
        );
        model.change(PodState::Ready, |pod, now| after(pod, &[released(&lease), reset(&lease)], now));
        model.start_all();
        model.delete_all();
    }
    model.pods.iter().filter(|pod| pod.is_live()).map(|pod| pod.revision.clone()).collect()
}

#[test]
fn a_pool_that_is_always_busy_still_rolls_out_and_shrinks() {
    assert_eq!(edit_while_busy(|spec| spec.revision = "next".into()), ["next"; 4]);
    assert_eq!(edit_while_busy(|spec| spec.max = 2), ["new"; 2]);
    assert_eq!(edit_while_busy(|_| {}), ["new"; 4]);
}

#[test]
fn reports_in_any_order_repeated_or_late_free_no_pod_before_its_agent_and_its_labels_have() {
    let most_uses = Cell::new(0);
    check(4000, prop::collection::vec((0..40u8, 0..3usize, any::<bool>()), 1..120), |steps| {
        let mut pod = new_pod("a", &recycling(1, 1));
        // What the last lease has left, by the facts that came after its release.
        let (mut leases, mut is_released, mut is_dirty, mut has_labels) = (0usize, false, false, false);
        for (kind, age, has_metadata) in steps {
            let lease = leases.saturating_sub(age).to_string();
            let is_current = age == 0 && leases > 0;
            let fact = match kind {
                0..10 if pod.is_grantable() => {
                    leases += 1;
                    (is_released, is_dirty, has_labels) = (false, true, has_metadata);
                    pod = Pod { lease_has_metadata: has_metadata, ..grant(&pod, &leases.to_string()) };
                    continue;
                }
                0..18 => released(&lease),
                18..28 => reset(&lease),
                28..38 => Fact::MetadataRemoved { lease },
                38 => lease_ended(&lease, LeaseState::Expired),
                _ => Fact::ResetFailed { lease, cause: Cause::default() },
            };
            let (next, _) = transition(&pod, &fact, START);
            match &fact {
                _ if !is_current => assert_eq!(next, pod, "an earlier lease's fact is news"),
                Fact::LeaseEnded { state: LeaseState::Released, .. } => is_released = true,
                Fact::Reset { .. } => is_dirty &= !is_released,
                Fact::MetadataRemoved { .. } => has_labels &= !is_released,
                _ => {}
            }
            assert_eq!(
                transition(&next, &fact, START),
                (next.clone(), Vec::new()),
                "a repeated fact is news"
            );
            pod = next;
            assert_eq!(pod.is_grantable(), pod.is_live() && !is_dirty && !has_labels);
        }
        most_uses.set(most_uses.get().max(leases));
    });
    assert!(most_uses.get() >= 5, "the cases are too tame");
}
