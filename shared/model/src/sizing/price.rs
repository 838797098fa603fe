//! The price of a miss: the lowest that would have reached the hit rate, corrected by the misses that really came.

use serde::{Deserialize, Serialize};

/// How many prices are tried in hindsight. Their logarithms go up from `LOWEST` by `STEP`.
pub(super) const PRICES: usize = 32;
const LOWEST: f64 = -4.0;
const STEP: f64 = 0.65;
/// Calls are remembered for this many units of time, and until they are allowed this many misses, since misses are rare
/// and come together.
const MEMORY: f64 = 1800.0;
const MISSES_REMEMBERED: f64 = 100.0;
/// How strongly the debt, as a share of the misses allowed, moves the price's logarithm.
const GAIN: f64 = 8.0;
/// It may lower that by more than it may raise it: misses that nothing foretold are not worth making up at any cost.
const CORRECTION: (f64, f64) = (-3.0, 1.0);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Price {
    /// The misses that each price would have had. They do not depend on what the pool could do, so they cannot wind up.
    hindsight: [f64; PRICES],
    calls: f64,
    misses: f64,
    /// Misses beyond those that the hit rate allows.
    debt: f64,
}

pub(super) fn all() -> impl Iterator<Item = f64> {
    (0..PRICES).map(|index| price_at(index as f64))
}

/// Of `calls` that come when `ahead` others have taken their pods from `level`.
pub(super) fn misses_at(level: u32, ahead: f64, calls: f64) -> f64 {
    (ahead + calls - f64::from(level)).clamp(0.0, calls)
}

fn price_at(index: f64) -> f64 {
    (LOWEST + STEP * index).exp()
}

impl Price {
    /// One long silence counts for little, so that a night does not wipe out the day.
    pub fn forget(&mut self, seconds: f64, hit_rate: f64, unit: f64) {
        if self.calls * (1.0 - hit_rate) > MISSES_REMEMBERED {
            let kept = (-(seconds / unit / MEMORY).min(0.5)).exp();
            let sums = [&mut self.calls, &mut self.misses, &mut self.debt];
            self.hindsight.iter_mut().chain(sums).for_each(|sum| *sum *= kept);
        }
    }

    pub fn note_choices(&mut self, choices: &[u32], ahead: f64, calls: f64) {
        for (misses, level) in self.hindsight.iter_mut().zip(choices) {
            *misses += misses_at(*level, ahead, calls);
        }
    }

    pub fn note_outcome(&mut self, calls: f64, misses: f64, hit_rate: f64, is_excused: bool) {
        self.calls += calls;
        self.misses += misses;
        if !is_excused {
            // Little is saved up, or a pool that had pods to spare would later be let miss many calls in a row.
            let most_saved = (self.calls * (1.0 - hit_rate) + 10.0) / 2.0;
            self.debt = (self.debt + misses - calls * (1.0 - hit_rate)).max(-most_saved);
        }
    }

    pub fn hit_rate(&self) -> Option<f64> {
        (self.calls > 0.0).then(|| 1.0 - self.misses / self.calls)
    }

    pub fn current(&self, hit_rate: f64) -> f64 {
        let allowed = (1.0 - hit_rate) * (self.calls + 10.0);
        // Misses that even the highest price would have had are left to the debt.
        let certain = self.hindsight[PRICES - 1];
        // With few calls, a price that has had no miss may just have been lucky.
        let misses = |index: usize| self.hindsight[index] - certain + 20.0 / price_at(index as f64);
        let enough = (1..PRICES).find(|index| misses(*index) <= allowed).unwrap_or(PRICES - 1);
        let (over, under) = (misses(enough - 1), misses(enough));
        let index = enough as f64 - ((allowed - under) / (over - under)).clamp(0.0, 1.0);
        // It aims one standard deviation inside the limit, or chance would put it outside half of the time.
        let correction = GAIN * (self.debt + allowed.sqrt()) / (allowed + 10.0);
        price_at(index) * correction.clamp(CORRECTION.0, CORRECTION.1).exp()
    }
}
