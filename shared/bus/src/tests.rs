use warmpod_model::*;

use crate::{Message, News, Report};

fn key() -> PodKey {
    PodKey { namespace: "ns".into(), name: "p-1".into() }
}

fn facts() -> Report {
    let (cause, incarnation) = (Cause::new("Why", "because"), String::from("i"));
    let seen = Observation {
        uid: "uid".into(),
        version: 7,
        owner: Some("owner".into()),
        phase: Phase::Failed,
        ready: true,
        ip: Some("fd00::1".parse().unwrap()),
        node: Some("node".into()),
        containers: vec!["c".into()],
        last_exit: Some(Cause::new("Exit", "")),
        problem: Some(Cause::new("Problem", "")),
        problem_container: Some("server".into()),
        unready: Some(Cause::new("Unready", "")),
        disruption: Some(Cause::new("Disruption", "")),
        rejected: true,
        deleting: Some(Time(5)),
        deleted: true,
        requests: Resources::parse([("cpu", "1")]),
        lease_label: Some("lease".into()),
        unlabelled: true,
        deadline: Some(Time(6)),
        finished: Some(Cause::new("Finished", "")),
        closed_ports: vec![80],
        has_sidecar: true,
    };
    let findings = [
        Finding::Gone,
        Finding::Ended { cause: cause.clone() },
        Finding::Healthy { incarnation: incarnation.clone() },
        Finding::Silent { cause: cause.clone() },
        Finding::Condemned { cause: cause.clone(), disputed: false },
        Finding::Condemned { cause: cause.clone(), disputed: true },
    ];
    let others = [
        Fact::Observed {
            seen: Box::new(seen),
            node: Some(NodeHealth { version: 3, ready: true, cordoned: true }),
        },
        Fact::Answered { incarnation: incarnation.clone(), named: true },
        Fact::Silent { incarnation, cause },
        Fact::Vanished { uid: String::new() },
    ];
    let verdicts = findings.map(|finding| Fact::Verdict { suspicion: 2, at: Time(9), finding });
    Report::Pods(others.into_iter().chain(verdicts).map(|fact| (key(), fact)).collect())
}

#[test]
fn every_travelling_fact_arrives_as_it_was_sent() {
    assert_eq!(Report::decode(&facts().encode(), ""), Ok(facts()));
}

#[test]
fn a_change_keeps_its_trace_and_a_field_from_a_later_release_is_ignored() {
    let (pool, pool_uid, kind, trace) = ("p".into(), "uid".into(), "Hibernated".into(), "trace".into());
    let change = Change {
        id: 1,
        at: Time(2),
        pod: key(),
        pool,
        pool_uid,
        kind,
        cause: Cause::new("A", "b"),
        lease: None,
        trace,
    };
    let news = News::Change(Box::new(change));
    let field_15 = [0x78, 1];
    assert_eq!(News::decode(&[&news.encode()[..], &field_15].concat(), "trace"), Ok(news));
}

#[test]
fn a_damaged_message_is_an_error_or_another_message_and_never_a_panic() {
    let whole = facts().encode();
    assert!((0..whole.len()).all(|length| Report::decode(&whole[..length], "").is_err()));
    let flipped = |index: usize| [&whole[..index], &[whole[index] ^ 0x55], &whole[index + 1..]].concat();
    let refused = (0..whole.len()).filter(|index| Report::decode(&flipped(*index), "").is_err());
    assert!(refused.count() > whole.len() / 2);
}

#[test]
fn a_name_cannot_carry_a_path() {
    let report = Report::Pods(vec![(
        PodKey { name: "../secrets/a".into(), ..key() },
        Fact::Vanished { uid: String::new() },
    )]);
    assert!(Report::decode(&report.encode(), "").is_err());
}
