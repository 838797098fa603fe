//! Whether the pod that answered is the one that was asked.

use crate::failure::Failure;

/// A reply that carries this header must name the pod that was asked.
pub const UID_HEADER: &str = "warmpod-pod-uid";

#[derive(Debug)]
pub struct Answer {
    /// The reply had the pod's UID, so it was that pod's.
    pub named: bool,
}

pub fn identify(headers: &http::HeaderMap, uid: &str, must_name: bool) -> Result<Answer, Failure> {
    match headers.get(UID_HEADER) {
        Some(claimed) if claimed != uid => {
            Err(Failure::Other(format!("another pod answered: its {UID_HEADER} differs")))
        }
        None if must_name => Err(Failure::Other(format!(
            "another pod answered: the reply lacks the {UID_HEADER} that this one sends"
        ))),
        claimed => Ok(Answer { named: claimed.is_some() }),
    }
}
