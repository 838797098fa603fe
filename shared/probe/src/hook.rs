//! Posts a lease's payload to its pod.

use bytes::Bytes;
use http::Request;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http_body_util::Full;
use warmpod_model::{Hook, Pod, clip};
use warmpod_runtime::telemetry;

use crate::ask::connect;
use crate::{Failure, http1, identify};

const LEASE_HEADER: &str = "warmpod-lease-id";

/// The error is a sentence for the pod's history. It quotes nothing that the pod sent.
pub async fn deliver(pod: &Pod, hook: &Hook, lease: &str, payload: Bytes) -> Result<(), String> {
    let (address, uid) = pod.address(hook.port).zip(pod.uid()).ok_or("the pod has no address")?;
    let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(&payload).is_ok();
    let post = async {
        let request = Request::post(&hook.path)
            .header(CONTENT_TYPE, if is_json { "application/json" } else { "application/octet-stream" })
            .header(CONTENT_LENGTH, payload.len())
            .header(LEASE_HEADER, lease)
            .header(telemetry::TRACEPARENT, telemetry::current())
            .body(Full::new(payload))
            .map_err(Failure::of)?;
        let head = http1::send(connect(address).await?, address, request).await?;
        if !head.status.is_success() {
            return Err(Failure::Other(format!("status {}", head.status)));
        }
        identify(&head.headers, uid)
    };
    let outcome =
        tokio::time::timeout(hook.timeout, post).await.unwrap_or(Err(Failure::Timeout(hook.timeout)));
    // A query may hold a secret.
    let path = hook.path.split('?').next().unwrap_or_default();
    outcome.map_err(|failure| clip(&format!("POST {path} on {address}: {failure}"), 300))
}
