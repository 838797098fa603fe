//! Asks a pod whether it answers, always on a fresh connection: an old one proves nothing of a new one.

mod ask;
mod grpc;
mod hook;
mod http1;
mod tls;

#[cfg(test)]
mod tests;

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use warmpod_model::{Check, Pod, Probe, clip, show_duration};
use warmpod_runtime::metrics::{self, Counters, Histogram};

pub use hook::{deliver, new_hook_key};

/// A reply that carries this header must name the pod that was asked.
pub const UID_HEADER: &str = "warmpod-pod-uid";
const USER_AGENT: &str = "warmpod-probe";
/// No more of a reply's headers is read.
const HEAD_LIMIT: usize = 32 * 1024;

static RESULTS: LazyLock<Counters> = LazyLock::new(|| {
    Counters::new("probes", "Probes by result", "result", &["answered", "timeout", "refused", "failed"])
});
static DURATION: LazyLock<Histogram> = LazyLock::new(|| {
    metrics::register("probe_duration_seconds", "How long probes took", metrics::histogram())
});

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("no answer within {}", show_duration(*.0))]
    Timeout(Duration),
    #[error("connection refused")]
    Refused,
    #[error("{0}")]
    Other(String),
}

impl Failure {
    fn of(error: impl std::error::Error) -> Failure {
        Failure::Other(warmpod_runtime::describe(&error))
    }
}

#[derive(Debug)]
pub struct Answer {
    /// The reply had the pod's UID, so it was that pod's.
    pub named: bool,
}

#[derive(Debug)]
pub struct NoAnswer {
    /// A sentence for the pod's history.
    pub message: String,
    /// Nothing listens on the port.
    pub refused: bool,
}

/// Who needs the verdict. A `tcpSocket` probe takes longer, and is surer, when no caller waits for it.
#[derive(Clone, Copy, Debug)]
pub enum Urgency {
    CallerWaits,
    Background,
}

/// Runs the probe that the pod was made with.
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
    let Some(address) = ip.and_then(|ip| pod.probe_address_at(ip)) else {
        return Err(NoAnswer {
            message: "it has no address, or its Service has not been made".into(),
            refused: false,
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
            Check::Tcp => "connecting to".into(),
        };
        let message = clip(&format!("{what} {address}: {failure}"), 300);
        NoAnswer { message, refused: matches!(failure, Failure::Refused) }
    })
}

fn identify(headers: &http::HeaderMap, uid: &str, must_name: bool) -> Result<Answer, Failure> {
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

/// Drives a connection for as long as its one exchange lasts, so that no task outlives the probe.
async fn exchange<T>(
    connection: impl Future<Output = hyper::Result<()>>,
    call: impl Future<Output = T>,
) -> T {
    let drive = async {
        // A broken connection shows as the call's own error.
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        reply = call => reply,
        never = drive => never,
    }
}
