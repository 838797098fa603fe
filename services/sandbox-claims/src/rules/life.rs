//! A claim's life, and how it stands to a lease.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use warmpod_client::Lease;
use warmpod_model::Time;

use super::keys::{FIRST_SEEN, SANDBOX_NAME};
use super::{EXPIRED, SANDBOX_EXPIRED};
use crate::object::{Object, text};

const KEY_PREFIX: &str = "sandbox-claim:";
/// Where agent-sandbox's SDKs put their trace, as a JSON object of headers.
const TRACE_ANNOTATION: &str = "opentelemetry.io/trace-context";
/// By then a pool's status shows who waits.
const QUEUE_SHOWS_WITHIN: Duration = Duration::from_secs(4);
const QUEUE_ANYWAY_AFTER: Duration = Duration::from_secs(120);

/// As its status has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Unbound,
    Bound,
    Expired,
}

pub fn stage(claim: &Object) -> Stage {
    if claim.condition("Ready")["reason"] == EXPIRED {
        Stage::Expired
    } else if sandbox_of(claim).is_some() {
        Stage::Bound
    } else {
        Stage::Unbound
    }
}

pub fn pool_of(claim: &Object) -> &str {
    text(&claim["spec"]["warmPoolRef"]["name"])
}

pub fn sandbox_of(claim: &Object) -> Option<&str> {
    claim["status"]["sandbox"]["name"].as_str().filter(|name| !name.is_empty())
}

pub fn time(value: &Value) -> Option<Time> {
    text(value).parse().ok().map(|time: Timestamp| Time(time.as_millisecond()))
}

pub fn expiry(claim: &Object) -> Option<Time> {
    let (lifecycle, finished) = (&claim["spec"]["lifecycle"], claim.condition("Finished"));
    let finished_at = time(&finished["lastTransitionTime"]).filter(|_| finished["status"] == "True");
    let ttl = lifecycle["ttlSecondsAfterFinished"].as_u64().map(Duration::from_secs);
    let after_finish = finished_at.zip(ttl).map(|(at, ttl)| at + ttl);
    time(&lifecycle["shutdownTime"]).into_iter().chain(after_finish).min()
}

/// The patch that says when a bound claim was first seen, and which warm Sandbox it took. Null if it says so already.
pub fn annotations(claim: &Object, first_seen: Option<Time>) -> Value {
    let mut patch = Value::Null;
    if let Some(time) = first_seen.filter(|_| claim.annotation(FIRST_SEEN).is_empty()) {
        patch["metadata"]["annotations"][FIRST_SEEN] =
            humantime::format_rfc3339_millis(time.into()).to_string().into();
    }
    let warm = sandbox_of(claim).filter(|name| *name != claim.name());
    if claim.annotation(SANDBOX_NAME) != warm.unwrap_or_default() {
        patch["metadata"]["annotations"][SANDBOX_NAME] = warm.into();
    }
    patch
}

pub fn traceparent(claim: &Object) -> String {
    let headers: Value = serde_json::from_str(claim.annotation(TRACE_ANNOTATION)).unwrap_or_default();
    text(&headers["traceparent"]).into()
}

pub fn lease_key(claim_uid: &str) -> String {
    format!("{KEY_PREFIX}{claim_uid}")
}

/// The UID of the claim that a lease is for.
pub fn claim_of(lease: &Lease) -> Option<&str> {
    lease.key.strip_prefix(KEY_PREFIX)
}

pub fn pod_of(lease: &Lease) -> &str {
    lease.pod.as_ref().map_or("", |pod| &pod.name)
}

/// Whether its Sandbox has come to an end of its own. Such a claim gets no other when that Sandbox goes.
pub fn has_ended(claim: &Object) -> bool {
    claim.condition("Finished")["status"] == "True" || claim.condition("Ready")["reason"] == SANDBOX_EXPIRED
}

/// Whether it has expired, and is to take its Sandbox along by a foreground deletion.
pub fn goes_in_foreground(claim: &Object) -> bool {
    stage(claim) == Stage::Expired && claim["spec"]["lifecycle"]["shutdownPolicy"] == "DeleteForeground"
}

/// Whether a claim has no more use for a Sandbox of its own. That one's volumes go with it.
pub fn is_done_with(claim: &Object, sandbox: &Object) -> bool {
    let deletes_itself = claim.condition("Ready")["reason"] == SANDBOX_EXPIRED
        && sandbox.condition("Ready")["reason"] == SANDBOX_EXPIRED
        && sandbox.condition("Ready")["observedGeneration"] == *sandbox.generation()
        && sandbox["spec"]["shutdownPolicy"] == "Delete";
    let has_another = sandbox_of(claim).is_some_and(|name| name != sandbox.name());
    !claim.is_deleting() && (stage(claim) == Stage::Expired || has_another || deletes_itself)
}

/// A pool starts a pod for each caller that waits, so one replica queues for a claim: the one that was first
/// to say that it waits. The others step in when that one seems to be gone.
pub fn should_queue(was_first: bool, waited: Duration, queued: u64) -> bool {
    was_first || (waited >= QUEUE_SHOWS_WITHIN && queued == 0) || waited >= QUEUE_ANYWAY_AFTER
}
