//! What the sweep finds when it compares a claim with a lease.

use warmpod_client::Lease;

use super::life::{Stage, sandbox_of, stage};
use super::status::Standing;
use crate::object::Object;

#[derive(Debug, PartialEq, Eq)]
pub enum Finding {
    InStep,
    /// The claim does not show the lease as it is.
    News,
    Unwanted,
}

/// `lease` is live, and has the claim's key.
pub fn compare(claim: &Object, lease: &Lease) -> Finding {
    let Some(pod) = &lease.pod else { return Finding::News };
    match stage(claim) {
        _ if claim.is_deleting() => Finding::Unwanted,
        Stage::Unbound => Finding::News,
        Stage::Bound if sandbox_of(claim) == Some(pod.name.as_str()) => {
            let is_shown = Standing::of(Some(lease)).is_shown_by(claim)
                && claim["status"]["sandbox"]["podIPs"][0] == pod.ip;
            if is_shown { Finding::InStep } else { Finding::News }
        }
        _ => Finding::Unwanted,
    }
}
