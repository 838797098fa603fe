//! A claim's life, and how it stands to a lease.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use warmpod_client::Lease;
use warmpod_model::Time;

use super::EXPIRED;
use crate::object::{Object, text};

const KEY_PREFIX: &str = "sandbox-claim:";
/// Where agent-sandbox's SDKs put their trace, as a JSON object of headers.
const TRACE_ANNOTATION: &str = "opentelemetry.io/trace-context";
/// By then a pool's status shows who waits.
const QUEUE_SHOWS_WITHIN: Duration = Duration::from_secs(4);
const QUEUE_ANYWAY_AFTER: Duration = Duration::from_secs(120);

/// As its status has it. A claim never goes back, so even an old copy of it can be believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Unbound,
    Bound,
    /// Its pod has ended.
    Finished,
    Expired,
}

pub fn stage(claim: &Object) -> Stage {
    if claim.condition("Ready")["reason"] == EXPIRED {
        Stage::Expired
    } else if claim.condition("Finished")["status"] == "True" {
        Stage::Finished
    } else if sandbox_of(claim).is_some() {
        Stage::Bound
    } else {
        Stage::Unbound
    }
}

pub fn pool_of(claim: &Object) -> &str {
    text(&claim["spec"]["warmPoolRef"]["name"])
}

/// The name of its Sandbox, which is also its pod's.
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

pub fn traceparent(claim: &Object) -> String {
    let headers: Value = serde_json::from_str(claim.annotation(TRACE_ANNOTATION)).unwrap_or_default();
    text(&headers["traceparent"]).into()
}

pub fn lease_key(claim: &Object) -> String {
    format!("{KEY_PREFIX}{}", claim.uid())
}

/// The UID of the claim that a lease is for.
pub fn claim_of(lease: &Lease) -> Option<&str> {
    lease.key.strip_prefix(KEY_PREFIX)
}

/// A lease's ID, and its pod's name.
pub fn held(lease: &Lease) -> (String, String) {
    (lease.id.clone(), lease.pod.as_ref().map(|pod| pod.name.clone()).unwrap_or_default())
}

/// A pool starts a pod for each caller that waits, so one replica queues for a claim: the one that was first
/// to say that it waits. The others step in when that one seems to be gone.
pub fn should_queue(was_first: bool, waited: Duration, queued: u64) -> bool {
    was_first || (waited >= QUEUE_SHOWS_WITHIN && queued == 0) || waited >= QUEUE_ANYWAY_AFTER
}
