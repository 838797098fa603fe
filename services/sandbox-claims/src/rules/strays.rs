//! Whether a lease, or a pod that was leased, is still of use to a claim.

use super::life::{self, Stage};
use crate::object::{Kind, Object};

/// `claim` is the one that the pod was leased for, if that is still there. `sandbox` is the one of the pod's name.
pub fn is_wanted(pod: &str, claim: Option<&Object>, sandbox: Option<&Object>) -> bool {
    // A Sandbox that has left its pool keeps its pod, even if its claim was deleted and it was orphaned.
    let is_taken = sandbox.is_some_and(|sandbox| sandbox.owner(Kind::Pool).is_none());
    let is_being_taken = claim.is_some_and(|claim| match life::stage(claim) {
        Stage::Unbound => !claim.is_deleting(),
        Stage::Bound => life::sandbox_of(claim) == Some(pod) && !life::has_ended(claim),
        Stage::Expired => false,
    });
    is_taken || is_being_taken
}
