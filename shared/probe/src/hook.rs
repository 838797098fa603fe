//! Posts a lease's payload to its pod.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::Request;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http_body_util::Full;
use warmpod_model::{Hook, HookKey, Pod, clip};
use warmpod_runtime::telemetry;

use crate::connection::connect;
use crate::failure::Failure;
use crate::http1;
use crate::identity::identify;

const LEASE_HEADER: &str = "warmpod-lease-id";
const SIGNATURE_HEADER: &str = "warmpod-signature";

/// A pair of keys, because whoever may read a pod can read what it is given.
pub fn new_hook_key() -> HookKey {
    let mut seed = [0; 32];
    aws_lc_rs::rand::fill(&mut seed).expect("the system has randomness");
    let pair = Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed");
    HookKey { seed: BASE64_STANDARD.encode(seed), public: BASE64_STANDARD.encode(pair.public_key()) }
}

fn sign(key: &HookKey, lease: &str, payload: &[u8]) -> Result<String, Failure> {
    let seed = BASE64_STANDARD.decode(&key.seed).map_err(Failure::of)?;
    let pair = Ed25519KeyPair::from_seed_unchecked(&seed).map_err(Failure::of)?;
    Ok(BASE64_STANDARD.encode(pair.sign(&[lease.as_bytes(), b"\n", payload].concat())))
}

/// The error is a sentence for the pod's history. It quotes nothing that the pod sent.
pub async fn deliver(pod: &Pod, hook: &Hook, lease: &str, payload: Bytes) -> Result<(), String> {
    let (address, uid) = pod.address(hook.port).zip(pod.uid()).ok_or("the pod has no address")?;
    let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(&payload).is_ok();
    let post = async {
        let mut request = Request::post(&hook.path)
            .header(CONTENT_TYPE, if is_json { "application/json" } else { "application/octet-stream" })
            .header(CONTENT_LENGTH, payload.len())
            .header(LEASE_HEADER, lease)
            .header(telemetry::TRACEPARENT, telemetry::current());
        if let Some(key) = &pod.hook_key {
            request = request.header(SIGNATURE_HEADER, sign(key, lease, &payload)?);
        }
        let request = request.body(Full::new(payload)).map_err(Failure::of)?;
        let head = http1::send(connect(address).await?, address, request).await?;
        if !head.status.is_success() {
            return Err(Failure::Other(format!("status {}", head.status)));
        }
        identify(&head.headers, uid, false).map(drop)
    };
    let outcome =
        tokio::time::timeout(hook.timeout, post).await.unwrap_or(Err(Failure::Timeout(hook.timeout)));
    // A query may hold a secret.
    let path = hook.path.split('?').next().unwrap_or_default();
    outcome.map_err(|failure| clip(&format!("POST {path} on {address}: {failure}"), 300))
}
