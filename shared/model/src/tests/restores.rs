//! Postgres or Kubernetes goes back in time.

use super::rows::Model;
use super::*;
use crate::continuity::{Attestations, Evidence, Labels, Verdict, judge};

fn labelled(pod: &Pod) -> Pod {
    after(pod, &[observed(Observation { lease_label: Some("lost".into()), ..running(3) })], START)
}

#[test]
fn a_database_is_trusted_only_on_evidence() {
    let some_heard = Attestations { cache_heard: true, cache_missing: true, new_lineage: false };
    let restarted = Evidence { attestations: some_heard, labels: Labels::AllKnown, waited: seconds(3) };
    let promoted = Evidence { attestations: Attestations { new_lineage: true, ..some_heard }, ..restarted };
    let all_heard = Attestations { cache_missing: false, ..promoted.attestations };
    let vouched = Evidence { attestations: all_heard, labels: Labels::Unavailable, ..promoted };
    assert_eq!([restarted, vouched].map(judge), [Verdict::Trust; 2]);
    let early = Evidence { waited: seconds(1), ..promoted };
    assert_eq!([early, Evidence { labels: Labels::Unavailable, ..restarted }].map(judge), [Verdict::Wait; 2]);
    for evidence in [
        promoted,
        Evidence { labels: Labels::SomeUnknown, ..vouched },
        Evidence { labels: Labels::Forbidden, ..restarted },
    ] {
        assert!(matches!(judge(evidence), Verdict::Recover(_)), "{evidence:?}");
    }
}

#[test]
fn a_pod_that_is_set_aside_stays_the_longer_the_likelier_its_holder_and_the_less_its_place_is_needed() {
    let (free, shared) = (ready("a", "a", START), Pod { slots: Some(2), ..ready("a", "a", START) });
    for (pod, when_needed, otherwise) in [
        (requested("a", START), 0, 0),
        (free.clone(), 30, 60),
        (labelled(&shared), 60, 3600),
        (labelled(&free), 1800, 3600),
    ] {
        for (warm, kept) in [(1, when_needed), (0, otherwise)] {
            let pod = after(&pod, &[Fact::Restored { max_duration: seconds(3600) }], START);
            let mut model = Model::new(spec(warm, 1), vec![pod]);
            while model.plan().1.is_empty() {
                model.pass(seconds(1));
            }
            assert_eq!(model.now.since(START), seconds(kept));
        }
    }
}

#[test]
fn no_labelled_pod_is_given_up_for_a_place_that_an_unlabelled_one_is_about_to_leave() {
    let shared = |name| Pod { slots: Some(2), ..ready(name, "a", START) };
    let set_aside = |pod, at| after(&pod, &[Fact::Restored { max_duration: seconds(3600) }], at);
    let (held, free) =
        (set_aside(labelled(&shared("held")), START), set_aside(shared("free"), START + seconds(50)));
    for (warm, first_to_go, at) in [(1, "free", 80), (2, "held", 60)] {
        let mut model = Model::new(spec(warm, 2), vec![held.clone(), free.clone()]);
        model.pass(seconds(50));
        while model.plan().1.is_empty() {
            model.pass(seconds(1));
        }
        let gone = Vec::from_iter(
            model.pods.iter().filter(|pod| pod.state == PodState::Retired).map(|pod| &pod.name),
        );
        assert_eq!((gone, model.now.since(START)), (vec![&first_to_go.to_owned()], seconds(at)));
    }
}

#[test]
fn a_free_pod_with_a_lease_label_is_never_granted_and_is_set_aside() {
    let mut model = Model::new(spec(0, 1), vec![labelled(&ready("a", "a", START))]);
    assert!(!model.pods[0].is_grantable());
    assert_eq!(model.plan(), (0, vec![]));
    assert!(model.pods[0].is_set_aside(model.now));
}

#[test]
fn a_fresh_list_is_believed_over_a_row_from_a_future_that_was_undone() {
    let recounted = |row: &Pod, live: Option<Observation>| {
        let listed = live.into_iter().map(|live| ("a".to_owned(), live)).collect();
        let facts = recount::compare(std::slice::from_ref(row), listed, 5).into_iter().map(|(_, fact)| fact);
        after(row, &Vec::from_iter(facts), START)
    };
    let row = after(&ready("a", "a", START), &[observed(running(900))], START);
    assert_eq!(recounted(&row, Some(running(900))), row);
    assert_eq!(recounted(&row, Some(running(4))).seen, Some(running(4)));
    assert_eq!(recounted(&row, None).state, PodState::Suspect);
    let gone = after(&row, &[observed(Observation { deleted: true, ..running(901) })], START);
    assert_eq!((gone.state, recounted(&gone, Some(running(4))).state), (PodState::Gone, PodState::Retired));
}
