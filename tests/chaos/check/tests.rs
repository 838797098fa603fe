mod adapters;
mod recycling;

use super::*;
use crate::record::{At, Batch, Drill, Fault, PodLife, Sighting, Sign, StoredLease, Tenure};
use crate::schedule::{Kind, Loss, Part};

const NONE: [usize; 0] = [];

fn at(seconds: u64) -> At {
    At::from_secs(seconds)
}

/// Of the pod `a` on node `n`, which has two slots.
fn tenure(asked: u64, granted: u64, until: u64) -> Tenure {
    let (id, pod, node) = (format!("{asked}-{granted}-{until}"), "a".into(), "n".into());
    let (asked, granted, until) = (at(asked), at(granted), at(until));
    Tenure { id, pod, node, slots: Some(2), asked, granted, until, ..Tenure::default() }
}

fn seeing(when: u64, sighting: Sighting) -> Tenure {
    Tenure { sightings: vec![(at(when), sighting)], ..tenure(1, 2, 50) }
}

/// It begins at 10, is in force from 12 to 18, and is over at 20.
fn fault(kind: Kind, victim: Option<&str>) -> Fault {
    Fault {
        kind,
        victim: victim.map(String::from),
        began: at(10),
        struck: at(12),
        lifted: at(18),
        ended: at(20),
    }
}

/// Postgres has every lease.
fn record(tenures: &[Tenure], faults: &[Fault]) -> Record {
    let entry = |tenure: &Tenure| {
        (
            tenure.id.clone(),
            StoredLease { pod: tenure.pod.clone(), batch_key: Some("k".into()), released: false },
        )
    };
    let (stored, tenures, faults) = (tenures.iter().map(entry).collect(), tenures.into(), faults.into());
    Record { stored, tenures, faults, ..Record::default() }
}

fn broken(record: &Record) -> Vec<usize> {
    check(record).iter().map(|breach| breach.promise).collect()
}

#[test]
fn a_grant_is_blamed_only_if_its_whole_request_lay_within_the_silence() {
    for victim in ["a", "n"] {
        let faults = [fault(Kind::CutPod, Some(victim))];
        assert_eq!(broken(&record(&[tenure(13, 17, 30)], &faults)), [1]);
        assert_eq!(broken(&record(&[tenure(11, 17, 30), tenure(13, 19, 30)], &faults)), NONE);
    }
    assert_eq!(broken(&record(&[tenure(13, 17, 30)], &[fault(Kind::CutPod, Some("b"))])), NONE);
}

#[test]
fn a_bad_visit_needs_a_fault_on_that_pod_or_the_end_of_the_lease() {
    let faults = [fault(Kind::NodeOff, Some("n"))];
    for sighting in [Sighting::Refused, Sighting::NoPayload, Sighting::Pod("b".into())] {
        assert_eq!(broken(&record(&[seeing(9, sighting.clone())], &faults)), [1]);
        assert_eq!(broken(&record(&[seeing(11, sighting.clone())], &faults)), NONE);
        assert_eq!(broken(&record(&[seeing(51, sighting)], &[])), NONE);
    }
    assert_eq!(broken(&record(&[seeing(9, Sighting::Pod("a".into()))], &[])), NONE);
}

#[test]
fn an_internal_error_is_no_clear_refusal() {
    let failing = |reason| Record { errors: [(reason, 1)].into(), ..Record::default() };
    assert_eq!(broken(&failing("INTERNAL")), [1]);
    assert_eq!(broken(&failing("STORE_UNAVAILABLE")), NONE);
}

#[test]
fn a_shared_pod_is_overbooked_only_by_leases_that_surely_overlap() {
    let with = |third| broken(&record(&[tenure(0, 1, 5), tenure(0, 2, 9), third], &[]));
    assert_eq!(with(tenure(0, 4, 9)), [2]);
    assert_eq!(with(tenure(0, 5, 9)), NONE);
    assert_eq!(with(tenure(0, 4, 3)), NONE);
}

#[test]
fn a_single_use_pod_serves_one_lease_even_across_a_restore() {
    let tenures = [tenure(0, 1, 2), tenure(30, 31, 32)].map(|tenure| Tenure { slots: None, ..tenure });
    assert_eq!(broken(&record(&tenures, &[fault(Kind::Lose(Loss::Restored), None)])), [2]);
    assert_eq!(broken(&record(&tenures[..1], &[])), NONE);
}

#[test]
fn only_a_loss_of_the_database_excuses_a_lease_that_vanished_or_changed() {
    let lease = |id: &str, pod: &str| Sighting::Lease { id: id.into(), pod: pod.into() };
    for sighting in [Sighting::NoLease, lease("other", "a"), lease("1-2-50", "b")] {
        let tenures = [seeing(25, sighting)];
        assert_eq!(broken(&record(&tenures, &[fault(Kind::Kill(Part::Postgres), None)])), [3]);
        assert_eq!(broken(&record(&tenures, &[fault(Kind::Lose(Loss::Emptied), None)])), NONE);
    }
    assert_eq!(
        broken(&record(&[seeing(9, Sighting::NoLease)], &[fault(Kind::Lose(Loss::Emptied), None)])),
        [3]
    );
    assert_eq!(broken(&record(&[seeing(25, lease("1-2-50", "a"))], &[])), NONE);
}

#[test]
fn postgres_must_have_every_acknowledged_grant_and_release() {
    assert_eq!(broken(&Record { tenures: vec![tenure(0, 1, 2)], ..Record::default() }), [3]);
    assert_eq!(broken(&record(&[Tenure { released: true, ..tenure(0, 1, 2) }], &[])), [3]);
}

#[test]
fn a_held_pod_may_go_only_if_it_failed_or_an_operator_deleted_it() {
    let deleted = |when, failed| {
        let life = PodLife { deleted: Some(at(when)), failed, ..PodLife::default() };
        Record { pods: [("a".into(), life)].into(), ..record(&[tenure(0, 1, 9)], &[]) }
    };
    assert_eq!(broken(&deleted(8, false)), [4]);
    assert_eq!(broken(&deleted(9, false)), NONE);
    assert_eq!(broken(&deleted(8, true)), NONE);
    assert_eq!(broken(&Record { removed: ["a".into()].into(), ..deleted(8, false) }), NONE);
}

#[test]
fn a_condemned_pod_must_have_been_silenced() {
    let condemned = |victim| Record {
        condemned: ["a".into()].into(),
        ..record(&[], &[fault(Kind::FreezePod, Some(victim))])
    };
    assert_eq!(broken(&condemned("b")), [4]);
    assert_eq!(broken(&condemned("a")), NONE);
}

#[test]
fn rejected_pods_may_come_only_at_the_pace_of_the_back_off() {
    let made = |count: usize, seconds| {
        let pod =
            |index: usize| (index.to_string(), PodLife { pool: "rejected".into(), ..PodLife::default() });
        Record { pods: (0..count).map(pod).collect(), length: at(seconds), ..Record::default() }
    };
    assert_eq!(broken(&made(20, 30)), [5]);
    assert_eq!(broken(&made(20, 300)), NONE);
}

#[test]
fn a_hung_call_and_a_leftover_each_count() {
    assert_eq!(
        broken(&Record { slowest_call: at(92), leftovers: vec!["x".into()], ..Record::default() }),
        [6, 6]
    );
    assert_eq!(broken(&Record { slowest_call: at(30), ..Record::default() }), NONE);
}

#[test]
fn a_drill_must_show_its_whole_row() {
    let drill = |part, seen: &[(Sign, bool)]| {
        broken(&Record {
            drills: vec![Drill { part, seen: seen.iter().copied().collect() }],
            ..Record::default()
        })
    };
    assert_eq!(drill(Part::Nats, &[(Sign::Granted, true), (Sign::SuspectCondemned, false)]), NONE);
    assert_eq!(drill(Part::Nats, &[(Sign::Granted, true), (Sign::SuspectCondemned, true)]), [7]);
    assert_eq!(drill(Part::Nats, &[(Sign::Granted, true)]), [7]);
    assert_eq!(drill(Part::Watcher, &[(Sign::Granted, true), (Sign::RejectedPodReplaced, false)]), [5]);
}

fn strings(ids: &[&str]) -> Vec<String> {
    ids.iter().map(|id| id.to_string()).collect()
}

/// A batch with the key `k`, a `min` of 2 and a `count` of 3. Each lease has a pod of its own, and lasts until 50.
fn with_batch(ids: &[&str], faults: &[Fault]) -> Record {
    let tenures =
        Vec::from_iter(strings(ids).into_iter().map(|id| Tenure { pod: id.clone(), id, ..tenure(1, 2, 50) }));
    let batch =
        Batch { key: "k".into(), count: 3, min: 2, leases: strings(ids), created: true, repeats: Vec::new() };
    Record { batches: vec![batch], ..record(&tenures, faults) }
}

#[test]
fn a_batch_has_from_min_to_count_different_leases() {
    for ids in [&[][..], &["x"], &["x", "x"], &["w", "x", "y", "z"]] {
        assert_eq!(broken(&with_batch(ids, &[])), [1], "{ids:?}");
    }
    for ids in [&["x", "y"][..], &["x", "y", "z"]] {
        assert_eq!(broken(&with_batch(ids, &[])), NONE, "{ids:?}");
    }
}

#[test]
fn a_retry_may_bring_fewer_than_min_only_of_a_batch_that_had_enough() {
    let retried = |stored: &[&str]| {
        let mut record = with_batch(stored, &[]);
        (record.batches[0].leases, record.batches[0].created) = (strings(&["x"]), false);
        broken(&record)
    };
    assert_eq!(retried(&["x"]), [1]);
    assert_eq!(retried(&["x", "y"]), NONE);
}

#[test]
fn a_key_brings_its_batch_until_the_leases_may_have_ended_or_been_lost() {
    let repeated = |when, returned: &[&str], faults: &[Fault]| {
        let mut record = with_batch(&["x", "y"], faults);
        record.batches[0].repeats.push((at(when), strings(returned)));
        record
    };
    let (crash, loss) =
        ([fault(Kind::Kill(Part::Postgres), None)], [fault(Kind::Lose(Loss::Restored), None)]);
    assert_eq!(broken(&repeated(25, &["y", "x"], &[])), NONE);
    for other in [&[][..], &["x"], &["x", "y", "z"], &["v", "w"]] {
        assert_eq!(broken(&repeated(25, other, &crash)), [3], "{other:?}");
        assert_eq!(broken(&repeated(9, other, &loss)), [3], "{other:?}");
        assert_eq!(broken(&repeated(25, other, &loss)), NONE, "{other:?}");
        assert_eq!(broken(&repeated(51, other, &[])), NONE, "{other:?}");
    }
    assert_eq!(broken(&Record { removed: ["y".into()].into(), ..repeated(25, &["x"], &[]) }), NONE);
}

#[test]
fn an_identity_exceeds_max_per_caller_only_by_leases_that_the_database_surely_had() {
    let limited = |asked, until| {
        let tenure = tenure(asked, asked + 1, until);
        Tenure { holder: "me", pool: "p", max_per_caller: Some(1), pod: tenure.id.clone(), ..tenure }
    };
    let beside_first = |second, faults: &[Fault]| broken(&record(&[limited(0, 30), second], faults));
    assert_eq!(beside_first(limited(25, 40), &[fault(Kind::Kill(Part::Postgres), None)]), [2]);
    assert_eq!(beside_first(limited(29, 40), &[]), NONE);
    assert_eq!(beside_first(Tenure { holder: "you", ..limited(25, 40) }, &[]), NONE);
    assert_eq!(beside_first(Tenure { pool: "q", ..limited(25, 40) }, &[]), NONE);

    let loss = [fault(Kind::Lose(Loss::Restored), None)];
    assert_eq!(beside_first(limited(25, 40), &loss), NONE);
    assert_eq!(beside_first(limited(5, 40), &loss), [2]);
    assert_eq!(broken(&record(&[limited(21, 30), limited(25, 40)], &loss)), [2]);
}
