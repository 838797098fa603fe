//! Has a recycled pod's agent reset it.

use std::time::Duration;

use bytes::Bytes;
use warmpod_model::{Cause, Hook, Pod, agent};

use crate::hook::{Message, post};
use crate::signing::reset_signature;

/// The agent gives up after 10 s.
const TIMEOUT: Duration = Duration::from_secs(15);

/// `Ok`: the agent has found nothing left of `lease`, and has started the template's command anew.
pub async fn reset(pod: &Pod, lease: &str) -> Result<(), Cause> {
    let failed = |message: String| Cause::new("ResetFailed", message);
    let (Some(address), Some(uid), Some(key)) = (pod.address(agent::PORT), pod.uid(), &pod.hook_key) else {
        return Err(failed("the pod has no address or no key".into()));
    };
    let hook = Hook { port: agent::PORT, path: "/reset".into(), timeout: TIMEOUT };
    let signature = reset_signature(key, lease).map_err(|failure| failed(failure.to_string()))?;
    let message = Message { lease, after: None, signature: Some(signature), payload: Bytes::new() };
    post(address, uid, true, &hook, message).await.map_err(|failure| {
        // The agent says what kind of thing was left, and quotes nothing of the lease.
        let refusal = serde_json::from_slice::<serde_json::Value>(&failure.body).unwrap_or_default();
        refusal["message"].as_str().map_or(failed(failure.message), |why| Cause::new("NotClean", why))
    })
}
