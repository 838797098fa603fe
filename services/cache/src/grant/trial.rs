//! The probe at grant time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::Instrument;
use warmpod_model::{Cause, Fact};
use warmpod_runtime::telemetry;
use warmpod_store::Told;

use super::shelf::Claim;
use crate::ledger::Ledger;

/// By then, the pods of a dead node are suspects, and that speaks against it in every replica.
const SLOW_FOR: Duration = Duration::from_secs(30);

/// Nodes whose latest grant probe, in any pool, was slow to answer.
#[derive(Default)]
pub struct SlowNodes(Mutex<HashMap<String, Instant>>);

impl SlowNodes {
    pub fn mark(&self, node: &str) {
        self.0.lock().insert(node.into(), Instant::now());
    }

    pub fn list(&self) -> Vec<String> {
        let mut nodes = self.0.lock();
        nodes.retain(|_, at| at.elapsed() < SLOW_FOR);
        nodes.keys().cloned().collect()
    }
}

/// Yields the claim if the pod answered. The probe runs to its end even when the caller has been served
/// by another pod, so that a dead one is reported.
pub fn start(
    claim: Claim,
    ledger: Arc<Ledger>,
    slow_nodes: Arc<SlowNodes>,
) -> impl Future<Output = Option<Claim>> + use<> {
    let span = tracing::info_span!("grant probe", pod = claim.candidate.pod.name);
    let probe = async move {
        let pod = &claim.candidate.pod;
        let Err(error) = warmpod_probe::probe_pod(pod).await else {
            slow_nodes.0.lock().remove(pod.node().unwrap_or_default());
            return Some(claim);
        };
        claim.spend();
        telemetry::fail(&error);
        let fact =
            Fact::Silent { incarnation: pod.incarnation(), cause: Cause::new("GrantProbeFailed", error) };
        let told = Told { pod: pod.key(), fact, trace: telemetry::current() };
        // The caller goes on to the next pod meanwhile.
        tokio::spawn(async move {
            if let Err(error) = ledger.apply(&[told]).await {
                tracing::warn!(%error, "cannot record a failed grant probe");
            }
            drop(claim);
        });
        None
    };
    let task = tokio::spawn(probe.instrument(span));
    async { task.await.ok().flatten() }
}
