use super::*;
use crate::record::{At, Drill, Fault, PodLife, Sighting, Sign, StoredLease, Tenure};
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
    let entry =
        |tenure: &Tenure| (tenure.id.clone(), StoredLease { pod: tenure.pod.clone(), released: false });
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
