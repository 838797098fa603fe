//! How soon, and where, failed pods are replaced. It is all derived from the pods' rows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::{Ending, Pod, PodState, PoolSpec, PoolState, Time};

/// How long a failure slows its pool and keeps new pods away from its node.
pub const MEMORY: Duration = Duration::from_secs(300);
const LONGEST_DELAY: Duration = Duration::from_secs(15);
const MOST_AVOIDED_NODES: usize = 32;

/// Failures of one revision, with no success after them.
pub struct Streak<'a> {
    pub length: usize,
    pub latest: &'a Pod,
    pub latest_at: Time,
}

/// One failure is no streak: a kubelet may reject a pod while it still counts another as running.
pub fn streak<'a>(state: &'a PoolState, spec: &PoolSpec) -> Option<Streak<'a>> {
    let failures: Vec<(Time, &Pod)> = (state.failures.iter())
        .filter_map(|pod| Some((pod.failed_at()?, pod)))
        .filter(|(at, pod)| pod.revision == spec.revision && Some(*at) > state.proof_of(spec))
        .collect();
    let &(latest_at, latest) = failures.iter().max_by_key(|(at, _)| *at)?;
    (failures.len() > 1).then_some(Streak { length: failures.len(), latest, latest_at })
}

impl Streak<'_> {
    pub fn is_over_quota(&self) -> bool {
        self.latest.end.as_ref().is_some_and(|end| end.cause.is_over_quota())
    }

    pub fn next_try(&self) -> Time {
        self.latest_at + Duration::from_secs(1 << (self.length - 2).min(8)).min(LONGEST_DELAY)
    }

    /// While the streak lasts, pods are tried one at a time.
    pub fn allowance(&self, state: &PoolState) -> usize {
        // One that waits for a node proves nothing, and the autoscaler should see the whole demand.
        let on_trial = |pod: &Pod| {
            pod.is_starting()
                && pod.revision == self.latest.revision
                && pod.created_at >= self.latest_at
                && !pod.is_unschedulable()
        };
        usize::from(state.now >= self.next_try() && state.count(on_trial) == 0)
    }
}

/// Nodes that keep rejecting this pool's pods, or on which most of them are silent.
pub fn nodes_to_avoid(state: &PoolState) -> Vec<String> {
    let mut rejections = BTreeMap::<&str, usize>::new();
    for pod in
        state.failures.iter().filter(|pod| pod.end.as_ref().is_some_and(|end| end.how == Ending::Rejected))
    {
        *rejections.entry(pod.node().unwrap_or_default()).or_default() += 1;
    }
    let mut silence = BTreeMap::<&str, isize>::new();
    for pod in &state.pods {
        // A pod that was retired for its silence lingers on a dead node, and still speaks against it.
        let lingers =
            pod.end.as_ref().is_some_and(|end| end.how == Ending::Fault && state.now.since(end.at) < MEMORY)
                && pod.seen.as_ref().is_some_and(|seen| !seen.is_terminal());
        let vote = match pod.state {
            PodState::Suspect => 1,
            PodState::Ready | PodState::Resetting => -1,
            _ => isize::from(lingers),
        };
        *silence.entry(pod.node().unwrap_or_default()).or_default() += vote;
    }
    let rejecting = rejections.into_iter().filter(|(_, count)| *count > 1).map(|(node, _)| node);
    let counted = |node: &str| state.counted.by_node.get(node).map_or(0, |ready| *ready as isize);
    let silent = silence.into_iter().filter(|(node, votes)| *votes > counted(node)).map(|(node, _)| node);
    let nodes: BTreeSet<&str> = rejecting.chain(silent).filter(|node| !node.is_empty()).collect();
    nodes.into_iter().take(MOST_AVOIDED_NODES).map(String::from).collect()
}
