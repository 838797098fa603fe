use std::time::Duration;

use warmpod_client::Lease;
use warmpod_client::v1::LeasedPod;
use warmpod_client::v1::lease::State;
use warmpod_model::Time;

use super::*;
use crate::object::has_fields;
use crate::rules::finding::{Finding, compare};
use crate::rules::life::{self, Stage};
use crate::rules::status::{self, Standing, Whereabouts};
use crate::rules::{FAILED, READY, SANDBOX_EXPIRED, SILENT, SUCCEEDED, sandbox};

fn lease(pod: &str) -> Lease {
    let pod = LeasedPod { name: pod.into(), ip: "10.0.0.1".into(), ..LeasedPod::default() };
    Lease { state: State::Active.into(), pod: Some(pod), ..Lease::default() }
}

fn silent() -> Lease {
    Lease { notice_messages: [("SILENT".to_owned(), "timed out".to_owned())].into(), ..lease("a") }
}

fn ended(state: State, reason: &str) -> Lease {
    Lease { state: state.into(), reason: reason.into(), ..lease("a") }
}

fn status_for(claim: &Object, lease: &Lease, now: Time) -> Value {
    status::bound(claim, "a", &Standing::of(Some(lease)), &Whereabouts::of(lease, &settings()), false, now)
}

fn showing(claim: &Object, lease: &Lease, now: Time) -> Object {
    with_status(claim, status_for(claim, lease, now))
}

#[test]
fn each_state_of_a_lease_has_its_reason() {
    for (lease, reason, is_finished) in [
        (Some(lease("a")), READY, false),
        (Some(silent()), SILENT, false),
        (Some(ended(State::Lost, "Completed")), SUCCEEDED, true),
        (Some(ended(State::Lost, "OOMKilled")), FAILED, true),
        (Some(ended(State::Lost, "DrainTimeout")), FAILED, true),
        (Some(ended(State::Released, "Released")), FAILED, true),
        (Some(ended(State::Expired, "Expired")), SANDBOX_EXPIRED, true),
        (None, FAILED, true),
    ] {
        let standing = Standing::of(lease.as_ref());
        assert_eq!((standing.cause.reason.as_str(), standing.is_finished), (reason, is_finished));
    }
}

#[test]
fn a_status_that_is_shown_is_not_written_again() {
    let bound = showing(&claim(json!({})), &lease("a"), Time(0));
    assert!(has_fields(&bound["status"], &status_for(&bound, &lease("a"), Time(9000))));
    assert!(!has_fields(&bound["status"], &status_for(&bound, &silent(), Time(9000))));
}

#[test]
fn a_claim_stays_ready_and_says_so_while_its_node_drains() {
    let notice_messages = [("DRAINING".to_owned(), "the lease ends at noon".to_owned())].into();
    let (draining, bound) =
        (Lease { notice_messages, ..lease("a") }, showing(&claim(json!({})), &lease("a"), Time(0)));
    assert_eq!(compare(&bound, &draining), Finding::News);
    let shown = showing(&bound, &draining, Time(0));
    assert_eq!(shown.condition("Ready")["status"], "True");
    assert_eq!(shown.condition("Draining")["message"], "the lease ends at noon");
    assert_eq!([&draining, &lease("a")].map(|it| compare(&shown, it)), [Finding::InStep, Finding::News]);
    for later in [lease("a"), ended(State::Lost, "DrainTimeout")] {
        assert!(showing(&shown, &later, Time(0)).condition("Draining").is_null());
    }
}

#[test]
fn a_claim_expires_at_the_earlier_of_its_two_limits() {
    let expiry = |lifecycle: Value, lease: &Lease| {
        life::expiry(&showing(&claim(json!({"lifecycle": lifecycle})), lease, Time(10_000)))
    };
    let both = json!({"shutdownTime": "1970-01-01T02:01:00+02:00", "ttlSecondsAfterFinished": 5});
    let lost = ended(State::Lost, "Deleted");
    assert_eq!(expiry(both.clone(), &lease("a")), Some(Time(60_000)));
    assert_eq!(expiry(both.clone(), &lost), Some(Time(15_000)));
    assert_eq!(expiry(merge(both, json!({"ttlSecondsAfterFinished": 99})), &lost), Some(Time(60_000)));
    assert_eq!(expiry(json!({}), &lost), None);
}

#[test]
fn only_the_lease_of_the_claims_own_pod_is_kept() {
    let unbound = claim(json!({}));
    let bound = showing(&unbound, &lease("a"), Time(0));
    let finished = showing(&bound, &ended(State::Lost, "Deleted"), Time(0));
    let expired = with_status(&bound, status::expired(&bound, Time(0)));
    let stages = [&unbound, &bound, &finished, &expired].map(life::stage);
    assert_eq!(stages, [Stage::Unbound, Stage::Bound, Stage::Finished, Stage::Expired]);
    for (claim, lease, finding) in [
        (&unbound, lease("a"), Finding::News),
        (&bound, lease("a"), Finding::InStep),
        (&bound, silent(), Finding::News),
        (&bound, lease("b"), Finding::Unwanted),
        (&finished, lease("a"), Finding::Unwanted),
        (&expired, lease("a"), Finding::Unwanted),
    ] {
        assert_eq!(compare(claim, &lease), finding);
    }
    let needs = |claim: &Object| ["a", "b"].map(|name| sandbox::is_needed(&object(name, json!({})), claim));
    assert_eq!([&unbound, &finished, &expired].map(needs), [[true, true], [true, false], [false, false]]);
}

#[test]
fn one_replica_queues_for_a_claim_until_it_seems_gone() {
    let queues =
        |was_first, seconds, queued| life::should_queue(was_first, Duration::from_secs(seconds), queued);
    assert!(queues(true, 0, 5) && queues(false, 5, 0) && queues(false, 600, 5));
    assert!(!queues(false, 0, 0) && !queues(false, 5, 1));
}
