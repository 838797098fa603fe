//! Facts in any order, repeated or dropped, break no promise.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::*;

/// Runs from a fixed seed, or from $WARMPOD_SEED.
pub fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let number: u64 = std::env::var("WARMPOD_SEED").map_or(1, |seed| seed.parse().unwrap());
    let rng = TestRng::from_seed(RngAlgorithm::ChaCha, &number.to_le_bytes().repeat(4));
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new_with_rng(config, rng).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("with seed {number}: {failure}"));
}

/// What really becomes of a pod, one resourceVersion after another.
fn history() -> impl Strategy<Value = Vec<Observation>> {
    (prop::collection::vec(0..12u8, 0..5), 0..8u8).prop_map(|(steps, ending)| {
        if ending == 0 {
            return vec![pending(1), rejected(2)];
        }
        let mut history = vec![pending(1), running(2)];
        for step in steps.into_iter().chain([100 + ending]) {
            let mut next = history.last().unwrap().clone();
            next.version += 1;
            match step {
                0 | 1 => next.ready = !next.ready,
                2 => next.containers = vec![format!("c{}", next.version)],
                3 => next.ip = Some([10, 0, 0, next.version as u8].into()),
                4 => next.disruption = Some(Cause::new("PreemptionByScheduler", "")),
                // The database does not know this lease.
                5 => next.lease_label = Some("lost".into()),
                101 => next.phase = Phase::Failed,
                102 => next.deleting = Some(START),
                103 => (next.deleting, next.deleted) = (Some(START), true),
                _ => {}
            }
            history.push(next);
        }
        history
    })
}

/// The node's health by version: it fails, recovers, and is cordoned.
fn node(version: u64) -> Option<NodeHealth> {
    (version > 0).then_some(NodeHealth { version, ready: version != 2, cordoned: version == 4 })
}

/// There is one more than a shared pod has slots.
fn lease_name(number: u8) -> String {
    format!("lease-{}", number % 3)
}

fn fact(history: &[Observation], (kind, which, number): &(u8, Index, u8), now: Time) -> Fact {
    let seen = which.get(history);
    let (incarnation, cause, lease) = (seen.incarnation(), Cause::new("Test", ""), lease_name(*number));
    let verdict = |finding| Fact::Verdict {
        suspicion: 1 + u32::from(number % 3) / 2,
        at: if *number == 0 { Time(0) } else { now },
        finding,
    };
    match kind {
        0..12 => Fact::Observed {
            seen: Box::new(seen.clone()),
            node: node([0, 1, 1, 1, 1, 1, 1, 1, 1, 2, 3, 4][*number as usize]),
        },
        12..20 => Fact::Answered { incarnation, named: number % 2 == 0 },
        28..31 => Fact::Silent { incarnation, cause },
        31..35 => verdict(Finding::Healthy { incarnation }),
        35 => verdict(Finding::Silent { cause }),
        36..39 => verdict(Finding::Condemned { cause, disputed: true }),
        39 => verdict(Finding::Gone),
        40 => Fact::Missing { version: seen.version },
        41 => Fact::Overdue { limit: seconds(1) },
        42 => lease_ended(&lease, LeaseState::Released),
        43 => Fact::Vanished { uid: "uid".into() },
        44 => Fact::Observed {
            seen: Box::new(Observation { uid: "foreign".into(), owner: None, ..running(99) }),
            node: HEALTHY,
        },
        _ => [
            Fact::Dismissed { cause: cause.clone() },
            Fact::Drained { cause: cause.clone() },
            Fact::CreateRefused { cause },
        ][*number as usize % 3]
            .clone(),
    }
}

/// What the facts so far add up to, worked out without the code under test.
#[derive(Default)]
struct Truth {
    newest: Option<Observation>,
    node: Option<NodeHealth>,
    answered: Vec<String>,
    grants: usize,
    lease_ends: usize,
}

impl Truth {
    fn learn(&mut self, fact: &Fact) {
        match fact {
            Fact::Observed { seen, node } if seen.uid == "uid" => {
                self.newest =
                    self.newest.take().into_iter().chain([*seen.clone()]).max_by_key(|seen| seen.version);
                self.node = self.node.into_iter().chain(*node).max_by_key(|node| node.version);
            }
            Fact::Answered { incarnation, .. }
            | Fact::Verdict { finding: Finding::Healthy { incarnation }, .. } => {
                self.answered.push(incarnation.clone());
            }
            _ => {}
        }
    }

    fn has_ended(&self) -> bool {
        self.newest.as_ref().is_some_and(|seen| seen.phase == Phase::Failed || seen.deleting.is_some())
    }

    fn has_served(&self) -> bool {
        self.grants > 0 || self.newest.as_ref().is_some_and(|seen| seen.lease_label.is_some())
    }

    fn is_fit(&self) -> bool {
        let sound = |seen: &Observation| {
            seen.ready && seen.disruption.is_none() && self.answered.contains(&seen.incarnation())
        };
        !self.has_ended()
            && self.newest.as_ref().is_some_and(sound)
            && self.node.is_some_and(|node| node.ready && !node.cordoned)
    }
}

/// A grant takes whatever is on offer.
fn check_offer(pod: &Pod, truth: &Truth) {
    if pod.is_grantable() {
        assert!(truth.is_fit(), "an unfit pod is on offer");
        assert!(pod.is_shared() || !truth.has_served(), "a single-use pod is on offer for a second lease");
        assert!(truth.grants - truth.lease_ends < pod.slot_count(), "a slot is on offer twice");
    }
}

fn check_step(before: &Pod, fact: &Fact, now: Time, truth: &mut Truth) -> (Pod, Vec<Event>) {
    let (pod, events) = transition(before, fact, now);
    truth.learn(fact);
    let count = |kinds: &[EventKind]| events.iter().filter(|event| kinds.contains(&event.kind)).count();
    truth.lease_ends += count(&[EventKind::Released, EventKind::Expired, EventKind::Lost]);

    check_offer(&pod, truth);
    let was_used_up = !pod.is_shared() && pod.holders.len() < before.holders.len();
    assert!(!was_used_up || !pod.is_live(), "a single-use pod outlives its lease");
    assert_eq!(pod.holders.len(), truth.grants - truth.lease_ends, "a lease ends twice, or silently");
    assert!(pod.holders.iter().all(|lease| before.holders.contains(lease)), "a pod changes hands");
    assert!(pod.is_live() || pod.holders.is_empty(), "a retired pod has a holder");
    assert!(before.is_live() || !pod.is_live(), "a retired pod comes back");
    assert!(!truth.has_ended() || !pod.is_live(), "a pod that has ended is live");
    assert_ne!(pod.uid(), Some("foreign"), "a foreign pod is taken for ours");
    assert_eq!(pod.state == PodState::Suspect, pod.suspicion.is_some());
    if truth.newest.as_ref().is_some_and(|seen| seen.rejected) {
        assert!(!pod.holds_capacity(now) && pod.ready_at.is_none(), "a rejected pod counts");
    }
    if before.is_live() && !pod.is_live() {
        let (free, current) =
            (before.holders.is_empty(), before.suspicion.as_ref().map(|suspicion| suspicion.number));
        let has_grounds = match fact {
            Fact::Observed { .. } => {
                truth.has_ended() || (free && truth.node.is_some_and(|node| node.cordoned))
            }
            Fact::Verdict { suspicion, at, .. } if Some(*suspicion) != current || *at != now => false,
            Fact::Verdict { finding: Finding::Gone, .. } => true,
            Fact::Verdict { finding: Finding::Condemned { .. }, .. } => free,
            Fact::LeaseEnded { lease, .. } => {
                before.holders == [lease.as_str()] && (!pod.is_shared() || before.draining.is_some())
            }
            Fact::Dismissed { .. } | Fact::Drained { .. } | Fact::CreateRefused { .. } => free,
            _ => false,
        };
        assert!(has_grounds, "a pod is retired on suspicion, or under its holder");
    }
    assert_eq!(transition(&pod, fact, now), (pod.clone(), Vec::new()), "a repeated fact is news");
    (pod, events)
}

/// The last kind of delivery: the rows of the pod's leases vanish, and only its own row says that it has served.
const LEASES_LOST: u8 = 46;

#[test]
fn facts_in_any_order_repeated_or_dropped_break_no_promise() {
    use EventKind::*;
    let reached =
        [Lost, Released, Cleared, Restarted, Confirmed, Draining, Gone].map(|kind| (kind, Cell::new(0)));
    let deliveries = prop::collection::vec((0..=LEASES_LOST, any::<Index>(), 0..12u8), 1..60);
    check(8000, (history(), deliveries, any::<bool>()), |(history, deliveries, shared)| {
        let mut pod = Pod { slots: shared.then_some(2), ..requested("a", START) };
        let (mut truth, mut now) = (Truth::default(), START);
        for delivery in &deliveries {
            if (20..28).contains(&delivery.0) {
                let lease = lease_name(delivery.2);
                if !pod.holders.contains(&lease) {
                    truth.grants += usize::from(pod.is_grantable());
                    pod = grant(&pod, &lease);
                }
                check_offer(&pod, &truth);
                continue;
            }
            if delivery.0 == LEASES_LOST {
                // A draining pod would be retired by the next fact, whatever that says.
                if pod.draining.is_none() {
                    truth.lease_ends += std::mem::take(&mut pod.holders).len();
                }
                check_offer(&pod, &truth);
                continue;
            }
            now = now + seconds(1);
            let events;
            (pod, events) = check_step(&pod, &fact(&history, delivery, now), now, &mut truth);
            for (_, times) in
                reached.iter().filter(|(kind, _)| events.iter().any(|event| event.kind == *kind))
            {
                times.set(times.get() + 1);
            }
        }
        assert_eq!(
            serde_json::from_value::<Pod>(serde_json::json!(pod)).unwrap().held_by(pod.holders.clone(), None),
            pod
        );
    });
    assert!(reached.iter().all(|(_, times)| times.get() >= 20), "the cases are too tame: {reached:?}");
}

#[test]
fn whatever_was_lost_before_the_latest_report_repairs_it() {
    let deliveries = prop::collection::vec((0..20u8, any::<Index>(), 1..9u8), 0..12);
    check(2000, (history(), deliveries), |(history, deliveries)| {
        let mut facts: Vec<Fact> =
            deliveries.iter().map(|delivery| fact(&history, delivery, START)).collect();
        let last = history.last().unwrap();
        facts.extend([
            observed(last.clone()),
            Fact::Answered { incarnation: last.incarnation(), named: false },
        ]);
        let mut pod = after(&requested("a", START), &facts, START);
        let evidence = verdict::Evidence { live: Some(last.clone()), probe: verdict::Probed::Answered };
        pod = after(&pod, &verdict::judge(&pod, &evidence, seconds(30), START), START);

        assert_eq!(pod.seen.as_ref(), Some(last));
        assert_eq!(pod.is_live(), last.end().is_none());
        let is_sound = last.end().is_none() && last.ready && last.disruption.is_none();
        assert_eq!(pod.is_grantable(), is_sound && last.lease_label.is_none());
    });
}
