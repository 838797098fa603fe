//! Ways to break a pool, and to read what it then says.

use super::rows::Model;
use super::*;

pub fn tcp(number: u16, name: &str) -> DeclaredPort {
    DeclaredPort { name: Some(name.into()), number, protocol: "TCP".into() }
}

/// A pool that has asked for its pods, of which Kubernetes says this.
pub fn seen_as(spec: PoolSpec, seen: Observation) -> Model {
    let mut model = Model::new(spec, Vec::new());
    model.plan();
    tell(&mut model, |_| observed(seen.clone()));
    model
}

/// Tells each starting pod.
pub fn tell(model: &mut Model, fact: impl Fn(&Pod) -> Fact) {
    for state in [PodState::Starting, PodState::Requested] {
        model.change(state, |pod, now| after(pod, &[fact(pod)], now));
    }
}

/// The prober finds this of each starting pod, once a second.
pub fn fail_probes(model: &mut Model, kind: CauseKind, error: &str, count: u64) {
    for _ in 0..count {
        model.pass(seconds(1));
        model.change(PodState::Starting, |pod, now| {
            let probed_for = now.since(pod.running_at.unwrap());
            after(pod, schedule::news(pod, Err(Cause::of(kind, error)), probed_for).as_slice(), now)
        });
    }
}

pub fn said(state: &PoolState, kind: ConditionKind) -> Cause {
    status::status(state).condition(kind).unwrap().cause.clone()
}

#[track_caller]
pub fn assert_healthy(model: &Model) {
    assert_eq!(said(&model.state(), ConditionKind::Degraded), Cause::new("Healthy", ""));
}

/// `Degraded` has this reason and this evidence, names the field in its last sentence, and makes a warning.
#[track_caller]
pub fn assert_degraded(state: &PoolState, reason: &str, evidence: &str, field: &str) {
    let cause = said(state, ConditionKind::Degraded);
    assert_eq!(cause.reason, reason, "{cause}");
    assert!(cause.message.contains(evidence), "{cause}");
    assert!(cause.message.rsplit(". ").next().unwrap().contains(field), "{cause}");
    let news = announcement::between(&PoolStatus::default(), &status::status(state));
    assert!(news.contains(&announcement::Announcement::new(cause, true)), "{news:?}");
}

/// So has `Ready`, and a second later neither has changed.
#[track_caller]
pub fn assert_explains(model: &Model, reason: &str, evidence: &str, field: &str) {
    let state = model.state();
    assert_degraded(&state, reason, evidence, field);
    assert_eq!(said(&state, ConditionKind::Ready), said(&state, ConditionKind::Degraded));
    let later = PoolState { now: state.now + seconds(1), ..state.clone() };
    for kind in [ConditionKind::Ready, ConditionKind::Degraded] {
        assert_eq!(said(&later, kind), said(&state, kind));
    }
}
