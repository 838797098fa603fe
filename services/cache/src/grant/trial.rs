//! The probe at grant time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::Instrument;
use warmpod_model::{Cause, Fact};
use warmpod_runtime::telemetry;
use warmpod_store::PodFact;

use super::shelf::Claim;
use crate::ledger::Ledger;

/// By then, the pods of a dead node are suspects, and that speaks against it in every replica.
const SLOW_FOR: Duration = Duration::from_secs(30);
const HEDGE_AFTER: Duration = Duration::from_millis(20);
const LATEST_HEDGE: Duration = Duration::from_millis(100);

/// How grant probes have lately fared, in any pool.
#[derive(Default)]
pub struct Pace {
    /// Nodes whose latest probe was slow to answer.
    slow_nodes: Mutex<HashMap<String, Instant>>,
    /// A moving average.
    usual: Mutex<Duration>,
}

impl Pace {
    /// When a probe takes longer than this, another pod is tried meanwhile. In a burst they all take longer,
    /// as each waits for the others `in_flight`, and more probes would only add to it.
    pub fn patience(&self, in_flight: usize) -> Duration {
        (*self.usual.lock() * 4).max(Duration::from_millis(in_flight as u64)).clamp(HEDGE_AFTER, LATEST_HEDGE)
    }

    pub fn mark_slow(&self, node: &str) {
        self.slow_nodes.lock().insert(node.into(), Instant::now());
    }

    fn note_answer(&self, node: &str, took: Duration) {
        self.slow_nodes.lock().remove(node);
        let mut usual = self.usual.lock();
        *usual = (*usual * 7 + took.min(LATEST_HEDGE)) / 8;
    }

    pub fn slow_nodes(&self) -> Vec<String> {
        let mut nodes = self.slow_nodes.lock();
        nodes.retain(|_, at| at.elapsed() < SLOW_FOR);
        nodes.keys().cloned().collect()
    }
}

/// Yields the claim if the pod answered. The probe runs to its end even when the caller has been served
/// by another pod, so that a dead one is reported.
pub fn start(
    mut claim: Claim,
    ledger: Arc<Ledger>,
    pace: Arc<Pace>,
) -> impl Future<Output = Option<Claim>> + use<> {
    let span = tracing::info_span!("grant probe", pod = claim.candidate.pod.name);
    let probe = async move {
        let (pod, began) = (&claim.candidate.pod, Instant::now());
        match warmpod_probe::probe_pod(pod, warmpod_probe::Urgency::CallerWaits).await {
            Ok(answer) => {
                pace.note_answer(pod.node().unwrap_or_default(), began.elapsed());
                claim.named = answer.named;
                Some(claim)
            }
            Err(silence) => {
                telemetry::fail(&silence.message);
                pass_over(claim, ledger, silence.message);
                None
            }
        }
    };
    let task = tokio::spawn(probe.instrument(span));
    async { task.await.ok().flatten() }
}

/// Makes the pod a suspect. The caller goes on to the next pod meanwhile.
pub fn pass_over(claim: Claim, ledger: Arc<Ledger>, why: String) {
    claim.bar();
    let pod = &claim.candidate.pod;
    let fact = Fact::Silent { incarnation: pod.incarnation(), cause: Cause::new("GrantProbeFailed", why) };
    let pod_fact = PodFact { pod: pod.key(), fact, trace: telemetry::current() };
    tokio::spawn(async move {
        if let Err(error) = Box::pin(ledger.apply(&[pod_fact])).await {
            tracing::warn!(%error, "cannot record a failed grant probe");
        }
        drop(claim);
    });
}
