//! How grant probes have lately fared, in any pool.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// By then, the pods of a dead node are suspects, and that speaks against it in every replica.
const SLOW_FOR: Duration = Duration::from_secs(30);
const HEDGE_AFTER: Duration = Duration::from_millis(20);
const LATEST_HEDGE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct ProbeTimes {
    /// Nodes whose latest probe was slow to answer.
    slow_nodes: Mutex<HashMap<String, Instant>>,
    /// A moving average.
    usual: Mutex<Duration>,
}

impl ProbeTimes {
    /// When a probe takes longer than this, another pod is tried meanwhile. In a burst they all take longer,
    /// as each waits for the others `in_flight`, and more probes would only add to it.
    pub fn patience(&self, in_flight: usize) -> Duration {
        (*self.usual.lock() * 4).max(Duration::from_millis(in_flight as u64)).clamp(HEDGE_AFTER, LATEST_HEDGE)
    }

    pub fn mark_slow(&self, node: &str) {
        self.slow_nodes.lock().insert(node.into(), Instant::now());
    }

    pub fn note_answer(&self, node: &str, took: Duration) {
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
