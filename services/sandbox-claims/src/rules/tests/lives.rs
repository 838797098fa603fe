use std::time::Duration;

use warmpod_client::Lease;
use warmpod_client::v1::lease::State;
use warmpod_model::Time;

use super::*;
use crate::rules::life::{self, Stage};
use crate::rules::notices::LeaseState;
use crate::rules::{FAILED, PENDING, READY, SANDBOX_EXPIRED, SUCCEEDED, status, strays};

/// A Sandbox of the claim, whose conditions of these types hold for these reasons.
fn sandbox(name: &str, ready: &str, holding: &[&str]) -> Object {
    let condition = |kind: &str, holds: bool, reason: &str| json!({"type": kind, "status": if holds { "True" } else { "False" }, "reason": reason, "observedGeneration": 1});
    let others = holding.iter().map(|kind| condition(kind, true, ready));
    let conditions = Vec::from_iter(others.chain([condition("Ready", ready == READY, ready)]));
    let sandbox = owned_by(Kind::Claim, &claim(json!({})), &object(name, json!({})));
    with_status(&sandbox, json!({"conditions": conditions, "podIPs": ["10.0.0.1"], "serviceFQDN": "a.ns"}))
}

fn showing(claim: &Object, sandbox: &Object, now: Time) -> Object {
    patched(claim, &json!({"status": status::bound(claim, sandbox, None, now)}))
}

#[test]
fn a_lease_has_finished_only_if_its_pods_own_program_ended() {
    for (state, reason, finish) in [
        (State::Lost, "Completed", Some(SUCCEEDED)),
        (State::Lost, "OOMKilled", Some(FAILED)),
        (State::Lost, "DrainTimeout", None),
        (State::Lost, "Deleted", None),
        (State::Lost, "TerminationByKubelet", None),
        (State::Released, "Released", None),
        (State::Expired, "Expired", None),
    ] {
        match LeaseState::of(&Lease { state: state.into(), reason: reason.into(), ..Lease::default() }) {
            LeaseState::Finished(cause) => assert_eq!(Some(cause.reason.as_str()), finish),
            other => assert_eq!((other, finish), (LeaseState::None, None)),
        }
    }
}

#[test]
fn a_claim_shows_its_sandboxs_conditions_and_writes_them_once() {
    let (draining, calm) = (sandbox("a", READY, &["Draining", "Restarted"]), sandbox("a", READY, &[]));
    let shown = showing(&claim(json!({})), &draining, Time(0));
    assert!(["Ready", "Draining", "Restarted"].iter().all(|kind| shown.condition(kind)["status"] == "True"));
    let is_shown =
        |claim: &Object, sandbox| status::is_shown(claim, &status::bound(claim, sandbox, None, Time(9000)));
    assert!(is_shown(&shown, &draining) && !is_shown(&shown, &calm));
    assert!(is_shown(&patched(&shown, &json!({"status": {"sandbox": {"serviceFQDN": null}}})), &draining));
    assert!(showing(&shown, &calm, Time(0)).condition("Draining").is_null());
}

#[test]
fn a_claim_is_not_ready_before_its_metadata_is_on_the_pod_and_stays_ready_through_an_edit() {
    let edited = patched(&sandbox("a", READY, &[]), &json!({"metadata": {"generation": 2}}));
    assert_eq!(showing(&claim(json!({})), &edited, Time(0)).condition("Ready")["reason"], PENDING);
    let ready = showing(&claim(json!({})), &sandbox("a", READY, &[]), Time(0));
    assert_eq!(showing(&ready, &edited, Time(0)).condition("Ready")["reason"], READY);
}

#[test]
fn a_claim_expires_at_the_earlier_of_its_two_limits() {
    let expiry = |lifecycle: Value, sandbox: &Object| {
        life::expiry(&showing(&claim(json!({"lifecycle": lifecycle})), sandbox, Time(10_000)))
    };
    let both = json!({"shutdownTime": "1970-01-01T02:01:00+02:00", "ttlSecondsAfterFinished": 5});
    let finished = sandbox("a", FAILED, &["Finished"]);
    assert_eq!(expiry(both.clone(), &sandbox("a", READY, &[])), Some(Time(60_000)));
    assert_eq!(expiry(both.clone(), &finished), Some(Time(15_000)));
    assert_eq!(expiry(merge(both, json!({"ttlSecondsAfterFinished": 99})), &finished), Some(Time(60_000)));
    assert_eq!(expiry(json!({}), &finished), None);
}

#[test]
fn a_claim_gives_up_its_sandbox_only_where_agent_sandbox_would() {
    let (own, unbound) = (sandbox("a", READY, &[]), claim(json!({})));
    let bound = showing(&unbound, &own, Time(0));
    let finished = showing(&bound, &sandbox("a", FAILED, &["Finished"]), Time(0));
    let expired = with_status(&bound, status::expired(&bound, Time(0)));
    assert_eq!(
        [&unbound, &finished, &expired].map(life::stage),
        [Stage::Unbound, Stage::Bound, Stage::Expired]
    );
    let held_by_finalizer = patched(&expired, &json!({"metadata": {"deletionTimestamp": "now"}}));
    let gives_up =
        [&unbound, &bound, &finished, &held_by_finalizer, &expired].map(|it| life::is_done_with(it, &own));
    assert_eq!(gives_up, [false, false, false, false, true]);
    assert!(life::is_done_with(&bound, &sandbox("b", READY, &[])));

    let over = sandbox("a", SANDBOX_EXPIRED, &[]);
    let (told, deleting) =
        (showing(&bound, &over, Time(0)), patched(&over, &json!({"spec": {"shutdownPolicy": "Delete"}})));
    let put_off = patched(&deleting, &json!({"metadata": {"generation": 2}}));
    assert_eq!([&over, &put_off, &deleting].map(|it| life::is_done_with(&told, it)), [false, false, true]);
    assert!(!life::is_done_with(&bound, &deleting));
}

#[test]
fn a_leased_pod_is_kept_for_its_sandbox_or_for_a_claim_that_is_taking_it() {
    let (own, unbound) = (sandbox("a", READY, &[]), claim(json!({})));
    let (bound, spare) = (showing(&unbound, &own, Time(0)), owned_by(Kind::Pool, &pool(json!({})), &own));
    assert!(
        strays::is_wanted("a", None, Some(&own))
            && strays::is_wanted("a", None, Some(&object("a", json!({}))))
    );
    assert!(
        strays::is_wanted("a", Some(&unbound), None) && strays::is_wanted("a", Some(&bound), Some(&spare))
    );
    assert!(
        !strays::is_wanted("a", None, Some(&spare)) && !strays::is_wanted("b", Some(&bound), Some(&spare))
    );
}

#[test]
fn one_replica_queues_for_a_claim_until_it_seems_gone() {
    let queues =
        |was_first, seconds, queued| life::should_queue(was_first, Duration::from_secs(seconds), queued);
    assert!(queues(true, 0, 5) && queues(false, 5, 0) && queues(false, 600, 5));
    assert!(!queues(false, 0, 0) && !queues(false, 5, 1));
}
