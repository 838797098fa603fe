//! How long pods take to start and to come back, and the spans of time that follow from it. All are in seconds.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Seen;

/// From a grant to the plan that replaces its pod.
pub(super) const PLAN_LAG: Duration = Duration::from_millis(50);
/// Until a start has been timed.
const ASSUMED_START: f64 = 2.0;
const STARTS_KEPT: usize = 32;
const CYCLES_KEPT: f64 = 200.0;
/// Three misses undo a shortfall of about one pod.
const STRETCH_PACE: f64 = 0.3;
const MOST_STRETCH: f64 = 4.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Timing {
    /// The latest, in milliseconds.
    starts: VecDeque<u32>,
    start: Option<f64>,
    cycles: Option<Cycles>,
    /// By what share pods are in fact away for longer than their timings say, as when plans are slow.
    stretch: f64,
}

/// Means over the latest leases of a recycling pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Cycles {
    count: f64,
    length: f64,
    /// With each cut off at the lead, after which a new pod would have taken its place.
    within_lead: f64,
}

impl Timing {
    pub fn note(&mut self, seen: &Seen, recycles: bool) {
        // A wait for room in the cluster would raise the aim, and so lengthen the wait.
        if !seen.starts.is_empty() && (!seen.held_back || self.start.is_none()) {
            self.note_starts(seen.starts);
        }
        let lead = self.lead();
        for cycle in seen.cycles.iter().map(|cycle| cycle.as_secs_f64().max(0.001)) {
            let means = self.cycles.get_or_insert_default();
            means.count = (means.count + 1.0).min(CYCLES_KEPT);
            means.length += (cycle - means.length) / means.count;
            means.within_lead += (cycle.min(lead) - means.within_lead) / means.count;
        }
        self.cycles.take_if(|_| !recycles);
    }

    fn note_starts(&mut self, starts: &[Duration]) {
        let latest = &starts[starts.len().saturating_sub(STARTS_KEPT)..];
        self.starts.extend(latest.iter().map(|start| u32::try_from(start.as_millis()).unwrap_or(u32::MAX)));
        self.starts.drain(..self.starts.len().saturating_sub(STARTS_KEPT));
        let mut sorted = Vec::from_iter(self.starts.iter().copied());
        let median = f64::from(*sorted.select_nth_unstable((self.starts.len() - 1) / 2).1);
        // The mean decides how many pods are starting at once, but one that pulled an image must not count for all.
        let total: f64 = sorted.iter().map(|start| f64::from(*start).min(3.0 * median)).sum();
        self.start = Some(total / sorted.len() as f64 / 1e3);
    }

    /// There were so many more misses than the timings account for, or fewer, with `ahead` pods taken.
    pub fn note_unexplained(&mut self, misses: f64, ahead: f64) {
        self.stretch = (self.stretch + STRETCH_PACE * misses / (ahead + 10.0)).clamp(0.0, MOST_STRETCH);
    }

    pub fn start(&self) -> Option<Duration> {
        self.start.map(Duration::from_secs_f64)
    }

    /// From a change of the aim to its effect.
    pub fn lead(&self) -> f64 {
        self.start.unwrap_or(ASSUMED_START) + PLAN_LAG.as_secs_f64()
    }

    /// For how long a call leaves the pool one pod short: until its replacement is ready, or the pod is back.
    pub fn span(&self) -> f64 {
        self.cycles.map_or(self.lead(), |cycles| cycles.within_lead.min(self.lead())) * (1.0 + self.stretch)
    }

    /// The share of the pods in use that will be free again within the lead.
    pub fn share_returning(&self) -> f64 {
        self.cycles.map_or(0.0, |cycles| cycles.within_lead.min(self.lead()) / cycles.length)
    }

    /// What memories are measured in. Changes that are quicker than this cannot be followed.
    pub fn unit(&self) -> f64 {
        self.lead().max(1.0)
    }

    /// Between two forecasts.
    pub fn tick(&self) -> f64 {
        (self.lead() / 8.0).max(0.25)
    }

    /// The least time for which a pod is kept after it was last needed. One that is given up unused has cost its start,
    /// so it is worth about that long a wait. A recycling pool is there to avoid starts, and waits longer.
    pub fn patience(&self, recycles: bool) -> f64 {
        self.lead().max(if recycles { 15.0 } else { 3.0 })
    }
}
