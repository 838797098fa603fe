//! Asks a pod whether it answers, always on a fresh connection: an old one proves nothing of a new one.

mod ask;
mod connection;
mod failure;
mod grpc;
mod hook;
mod http1;
mod identity;
mod reset;
mod signing;
mod tls;
mod urgency;

#[cfg(test)]
mod tests;

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::Instant;

use warmpod_model::{CauseKind, Check, Pod, Probe, clip};
use warmpod_runtime::metrics::{self, Counters, Histogram};

pub use hook::{HookFailure, deliver};
pub use identity::{Answer, UID_HEADER};
pub use reset::reset;
pub use signing::{agent_token, new_hook_key};
pub use urgency::Urgency;

use crate::failure::Failure;
use crate::identity::identify;

static RESULTS: LazyLock<Counters> = LazyLock::new(|| {
    Counters::new("probes", "Probes by result", "result", &["answered", "timeout", "refused", "failed"])
});
static DURATION: LazyLock<Histogram> = LazyLock::new(|| {
    metrics::register("probe_duration_seconds", "How long probes took", metrics::histogram())
});

#[derive(Debug)]
pub struct NoAnswer {
    /// A sentence for the pod's history.
    pub message: String,
    /// `ProbeRefused` if nothing listens on the port, `ProbeTimeout`, or else `ProbeFailed`.
    pub kind: CauseKind,
}

/// Runs the probe that the pod was made with. One that dials nothing passes: the caller weighs Kubernetes' word.
pub async fn probe_pod(pod: &Pod, urgency: Urgency) -> Result<Answer, NoAnswer> {
    probe_pod_at(pod, pod.ip(), pod.uid().unwrap_or_default(), urgency).await
}

/// The same, by a newer word on its address than its row's.
pub async fn probe_pod_at(
    pod: &Pod,
    ip: Option<IpAddr>,
    uid: &str,
    urgency: Urgency,
) -> Result<Answer, NoAnswer> {
    if !pod.probe.dials() && ip.and_then(|ip| pod.host(ip)).is_some() {
        return Ok(Answer { named: false });
    }
    let Some(address) = ip.and_then(|ip| pod.probe_address_at(ip)) else {
        return Err(NoAnswer {
            message: "it has no address, or its Service has not been made".into(),
            kind: CauseKind::ProbeFailed,
        });
    };
    run(&pod.probe, address, uid, pod.names_itself, urgency).await
}

pub async fn probe(probe: &Probe, address: SocketAddr, uid: &str) -> Result<(), String> {
    run(probe, address, uid, false, Urgency::CallerWaits).await.map(drop).map_err(|silence| silence.message)
}

async fn run(
    probe: &Probe,
    address: SocketAddr,
    uid: &str,
    must_name: bool,
    urgency: Urgency,
) -> Result<Answer, NoAnswer> {
    let began = Instant::now();
    let result = tokio::time::timeout(probe.timeout, ask::ask(probe, address, urgency)).await;
    let result = result.unwrap_or(Err(Failure::Timeout(probe.timeout)));
    let result = result.and_then(|headers| identify(&headers, uid, must_name));
    DURATION.observe(began.elapsed().as_secs_f64());
    RESULTS.inc(match result {
        Ok(_) => "answered",
        Err(Failure::Timeout(_)) => "timeout",
        Err(Failure::Refused) => "refused",
        Err(Failure::Other(_)) => "failed",
    });
    result.map_err(|failure| {
        let what = match &probe.check {
            // A query may hold a secret.
            Check::Http { path, .. } => format!("GET {} on", path.split('?').next().unwrap_or_default()),
            Check::Grpc { .. } => "the gRPC health check on".into(),
            Check::Tcp | Check::Kubelet => "connecting to".into(),
        };
        let message = clip(&format!("{what} {address}: {failure}"), 300);
        let kind = match failure {
            Failure::Refused => CauseKind::ProbeRefused,
            Failure::Timeout(_) => CauseKind::ProbeTimeout,
            Failure::Other(_) => CauseKind::ProbeFailed,
        };
        NoAnswer { message, kind }
    })
}
