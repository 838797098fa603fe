use super::*;
use crate::record::{Call, Claim, Look, Outcome, Standing};
use crate::schedule::{Adapter, Harm};

/// To the replica `g`, with a deadline of 2 s. It gets its own text back.
fn call(sent: u64, answered: u64) -> Call {
    let (adapter, replica, text) = (Adapter::Gateway, "g".into(), "mine".into());
    let (sent, answered, outcome) = (at(sent), Some(at(answered)), Outcome::Reply("mine".into()));
    Call { adapter, replica, text, deadline: at(2), sent, answered, outcome }
}

fn calling(calls: &[Call]) -> Vec<usize> {
    broken(&Record { calls: calls.into(), ..Record::default() })
}

#[test]
fn a_call_may_fail_but_not_bring_anothers_reply_or_none() {
    let ending = |outcome| calling(&[Call { outcome, ..call(0, 1) }]);
    assert_eq!(ending(Outcome::Reply("mine".into())), NONE);
    assert_eq!(ending(Outcome::Refused("POD_FAILED".into())), NONE);
    assert_eq!(ending(Outcome::Broken), NONE);
    assert_eq!(ending(Outcome::Reply("yours".into())), [1]);
    assert_eq!(ending(Outcome::Reply(String::new())), [1]);
    assert_eq!(ending(Outcome::Hung), [6]);
    assert_eq!(broken(&Record { unrecovered: vec!["g".into()], ..Record::default() }), [6]);
}

#[test]
fn a_call_is_late_only_if_its_replica_served_others_past_its_deadline() {
    assert_eq!(calling(&[call(0, 10), call(1, 2), call(7, 8)]), [6]);
    // The replica was frozen from before it read the call, or from just after.
    assert_eq!(calling(&[call(0, 10), call(1, 8), call(8, 9)]), NONE);
    assert_eq!(calling(&[call(0, 10), call(1, 2), call(7, 11)]), NONE);
    assert_eq!(calling(&[call(0, 10), call(1, 2), Call { replica: "h".into(), ..call(7, 8) }]), NONE);
}

/// The claim names the pod `a`, which has this UID.
fn look(when: u64, standing: Standing, uid: Option<&str>) -> Look {
    let (why, sandbox, pod_uid) = (String::new(), "a".into(), uid.map(String::from));
    Look { at: at(when), standing, why, sandbox, has_sandbox: true, pod_uid }
}

fn ready(when: u64) -> Look {
    look(when, Standing::Ready, Some("first"))
}

fn unbound(when: u64, standing: Standing) -> Look {
    Look { sandbox: String::new(), has_sandbox: false, ..look(when, standing, None) }
}

fn claim(looks: &[Look]) -> Claim {
    Claim { name: "c".into(), awaited: true, created: at(0), looks: looks.into(), deleted: true }
}

fn claiming(looks: &[Look], faults: &[Fault]) -> Record {
    Record { claims: vec![claim(looks)], faults: faults.into(), ..Record::default() }
}

#[test]
fn a_claim_that_is_waited_for_is_ready_in_the_end() {
    let faults = [fault(Kind::Adapter(Adapter::SandboxClaims, Harm::KillAll), None)];
    let silent = look(25, Standing::Waiting, Some("first"));
    let seeing = |looks: &[Look]| broken(&claiming(looks, &faults));
    assert_eq!(seeing(&[unbound(1, Standing::Waiting), ready(21), silent.clone(), ready(30)]), NONE);
    assert_eq!(seeing(&[ready(21), silent]), [3]);
    assert_eq!(seeing(&[unbound(30, Standing::Waiting)]), [3]);
    assert_eq!(seeing(&[ready(1), look(30, Standing::Failed, Some("first"))]), [3]);
    let hasty = Claim { awaited: false, ..claim(&[unbound(1, Standing::Waiting)]) };
    assert_eq!(broken(&Record { claims: vec![hasty], ..Record::default() }), NONE);
}

#[test]
fn a_ready_claim_keeps_its_sandbox_and_its_pod() {
    let faults = [fault(Kind::Adapter(Adapter::SandboxClaims, Harm::Pause), None)];
    for later in [
        look(25, Standing::Ready, None),
        look(25, Standing::Ready, Some("second")),
        Look { has_sandbox: false, ..ready(25) },
        Look { sandbox: "b".into(), ..ready(25) },
    ] {
        assert_eq!(broken(&claiming(&[ready(1), later, ready(30)], &faults)), [3]);
    }
    assert_eq!(broken(&claiming(&[look(1, Standing::Ready, None)], &[])), [3]);
}

#[test]
fn a_claim_whose_pod_a_fault_took_gets_another_of_that_name() {
    let ending = |last| broken(&Record { removed: ["a".into()].into(), ..claiming(&[ready(1), last], &[]) });
    assert_eq!(ending(look(30, Standing::Ready, Some("second"))), NONE);
    assert_eq!(ending(look(30, Standing::Failed, None)), [3]);
    assert_eq!(ending(look(30, Standing::Waiting, None)), [3]);
    assert_eq!(ending(Look { sandbox: "b".into(), ..ready(30) }), [3]);
}

#[test]
fn the_loss_of_the_database_excuses_only_the_claims_that_it_could_have_touched() {
    let loss = [fault(Kind::Lose(Loss::Emptied), None)];
    let replaced = |when| claiming(&[ready(1), look(when, Standing::Ready, Some("second"))], &loss);
    assert_eq!(broken(&replaced(30)), NONE);
    assert_eq!(broken(&replaced(9)), [3]);
    let mut later = replaced(30);
    later.claims[0].created = at(21);
    assert_eq!(broken(&later), [3]);
    assert_eq!(broken(&claiming(&[unbound(30, Standing::Failed)], &loss)), [3]);
}

#[test]
fn no_fault_excuses_a_pod_with_two_claims() {
    let mut record = claiming(&[ready(1)], &[fault(Kind::Lose(Loss::Restored), None)]);
    record.claims.push(Claim { name: "d".into(), ..claim(&[ready(30)]) });
    assert_eq!(broken(&record), [2]);
}
