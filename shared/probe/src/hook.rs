//! Posts a lease's payload to its pod.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use warmpod_model::{Hook, Pod, agent, clip};
use warmpod_runtime::telemetry;

use crate::connection::connect;
use crate::failure::Failure;
use crate::http1;
use crate::identity::identify;
use crate::signing::hook_signature;

const LEASE_HEADER: &str = "warmpod-lease-id";
const AFTER_HEADER: &str = "warmpod-after";
const SIGNATURE_HEADER: &str = "warmpod-signature";
/// How many characters of a refusal's body its caller gets.
const EXCERPT: usize = 300;
/// How long that body may take, after its status.
const EXCERPT_WAIT: Duration = Duration::from_secs(1);

/// It has no `Debug` and no `Display`, so that it cannot be logged whole.
pub struct HookFailure {
    /// A sentence for the pod's history. It quotes nothing that the pod sent.
    pub message: String,
    pub(crate) body: Vec<u8>,
}

/// What a pod is told of a lease.
pub(crate) struct Message<'a> {
    pub lease: &'a str,
    /// The lease after which a recycled pod was last reset. Its agent refuses the hook unless it agrees.
    pub after: Option<&'a str>,
    pub signature: Option<String>,
    pub payload: Bytes,
}

impl HookFailure {
    /// With the start of the pod's reply, which may quote the payload and so is for nobody else.
    pub fn for_caller(&self) -> String {
        match clip(&String::from_utf8_lossy(&self.body), EXCERPT).as_str() {
            "" => self.message.clone(),
            excerpt => format!("{}: {excerpt}", self.message),
        }
    }
}

pub async fn deliver(pod: &Pod, hook: &Hook, lease: &str, payload: Bytes) -> Result<(), HookFailure> {
    let unsent = |message| HookFailure { message, body: Vec::new() };
    let Some((address, uid)) = pod.address(hook.port).zip(pod.uid()) else {
        return Err(unsent("the pod has no address".into()));
    };
    let payload = if pod.agent { payload.slice_ref(agent::bare(&payload)) } else { payload };
    let after = pod.previous_lease();
    let signature = pod.hook_key.as_ref().map(|key| hook_signature(key, lease, after, &payload)).transpose();
    let signature = signature.map_err(|failure| unsent(failure.to_string()))?;
    post(address, uid, pod.is_recycled(), hook, Message { lease, after, signature, payload }).await
}

fn request(hook: &Hook, message: Message) -> Result<Request<Full<Bytes>>, Failure> {
    let Message { lease, after, signature, payload } = message;
    let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(&payload).is_ok();
    let mut request = Request::post(&hook.path)
        .header(CONTENT_TYPE, if is_json { "application/json" } else { "application/octet-stream" })
        .header(CONTENT_LENGTH, payload.len())
        .header(LEASE_HEADER, lease)
        .header(telemetry::TRACEPARENT, telemetry::current());
    if let Some(after) = after {
        request = request.header(AFTER_HEADER, after);
    }
    if let Some(signature) = signature {
        request = request.header(SIGNATURE_HEADER, signature);
    }
    request.body(Full::new(payload)).map_err(Failure::of)
}

/// `must_name`: a reply counts only if it has the pod's UID.
pub(crate) async fn post(
    address: SocketAddr,
    uid: &str,
    must_name: bool,
    hook: &Hook,
    message: Message<'_>,
) -> Result<(), HookFailure> {
    // Outside the exchange, so that a body which stalls loses neither the status nor its own start.
    let (mut refusal, mut body) = (None, Vec::new());
    let (refused, start) = (&mut refusal, &mut body);
    let read = move |response: Response<Incoming>| async move {
        // What another pod says is not for this caller.
        identify(response.headers(), uid, must_name)?;
        if !response.status().is_success() {
            *refused = Some(Failure::Other(format!("status {}", response.status())));
            let _ = tokio::time::timeout(EXCERPT_WAIT, read_start(response.into_body(), start)).await;
        }
        Ok(())
    };
    let exchange = async {
        let request = request(hook, message)?;
        http1::send(connect(address).await?, address, request, read).await?
    };
    let outcome =
        tokio::time::timeout(hook.timeout, exchange).await.unwrap_or(Err(Failure::Timeout(hook.timeout)));
    // A query may hold a secret.
    let path = hook.path.split('?').next().unwrap_or_default();
    refusal.map_or(outcome, Err).map_err(|failure| HookFailure {
        message: clip(&format!("POST {path} on {address}: {failure}"), 300),
        body,
    })
}

async fn read_start(mut body: Incoming, start: &mut Vec<u8>) {
    // A character has four bytes at most, and one more shows that the text goes on.
    let enough = 4 * (EXCERPT + 1);
    while start.len() < enough
        && let Some(Ok(frame)) = body.frame().await
    {
        start.extend(frame.data_ref().into_iter().flatten().take(enough - start.len()));
    }
}
