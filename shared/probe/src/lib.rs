//! Asks a pod whether it answers, always on a fresh connection: an old one proves nothing of a new one.

mod ask;
mod grpc;
mod hook;
mod http1;
mod tls;

#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use warmpod_model::{Check, Pod, Probe, clip, show_duration};
use warmpod_runtime::metrics::{self, Counters, Histogram};

pub use hook::deliver;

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

/// Runs the probe that the pod was made with. The error is a sentence for its history.
pub async fn probe_pod(pod: &Pod) -> Result<(), String> {
    let (address, uid) = pod.probe_address().zip(pod.uid()).ok_or("the pod has no address")?;
    probe(&pod.probe, address, uid).await
}

pub async fn probe(probe: &Probe, address: SocketAddr, uid: &str) -> Result<(), String> {
    let began = Instant::now();
    let result = tokio::time::timeout(probe.timeout, ask::ask(&probe.check, address)).await;
    let result = result.unwrap_or(Err(Failure::Timeout(probe.timeout)));
    let result = result.and_then(|headers| identify(&headers, uid));
    DURATION.observe(began.elapsed().as_secs_f64());
    RESULTS.inc(match result {
        Ok(()) => "answered",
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
        clip(&format!("{what} {address}: {failure}"), 300)
    })
}

fn identify(headers: &http::HeaderMap, uid: &str) -> Result<(), Failure> {
    match headers.get(UID_HEADER) {
        Some(claimed) if claimed != uid => {
            Err(Failure::Other(format!("another pod answered: its {UID_HEADER} differs")))
        }
        _ => Ok(()),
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
