//! How many pods will be taken within a start time: a mixture of negative binomial distributions.
//!
//! Each guess of the rate is paired with each of a few spreads, and the pairs that foretold the calls best weigh most. So
//! steady calls come to be forecast from a long memory with no spread, and bursts from a short one with much.

use serde::{Deserialize, Serialize};

use super::demand::MEMORIES;

/// By what share of itself the rate may differ from a guess.
const SPREADS: [f64; 3] = [0.0, 0.25, 0.7];
/// The last guess is the rate within bursts.
const PARTS: usize = (MEMORIES.len() + 1) * SPREADS.len();
/// Beyond this mean, pods are counted in lots, which bounds the work of a forecast.
const LARGEST_MEAN: f64 = 500.0;
/// A chance that is too small to plan for.
const NEGLIGIBLE: f64 = 1e-8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Forecast {
    pub mood: Mood,
    pub guesses: Vec<Guess>,
}

/// Each has weights of its own, since what foretells the end of a silence says little of the end of a burst.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Mood {
    Asleep,
    Quiet,
    Active,
    Rising,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Guess {
    pub mean: f64,
    /// How many calls it rests on.
    pub calls: f64,
}

/// The chance of each number of lots.
pub(super) struct Distribution {
    pub chances: Vec<f64>,
    pub lot: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Weights {
    moods: [Mixture; 4],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Mixture {
    weights: [f32; PARTS],
    /// How many units of time it has learned from.
    age: f64,
}

impl Default for Mixture {
    fn default() -> Mixture {
        Mixture { weights: [1.0 / PARTS as f32; PARTS], age: 0.0 }
    }
}

impl Weights {
    /// Moves the weights towards each part's share in having foretold `count`, which held for so many `units` of time.
    pub fn learn(&mut self, forecast: &Forecast, count: f64, units: f64) {
        let mixture = &mut self.moods[forecast.mood as usize];
        let lot = forecast.lot();
        let fits = Vec::from_iter(forecast.parts().map(|part| part.ln_chance((count / lot).round())));
        let best = fits.iter().copied().fold(f64::MIN, f64::max);
        let share = |(fit, weight): (&f64, f32)| (fit - best).exp() * f64::from(weight);
        let shares = Vec::from_iter(fits.iter().zip(mixture.weights).map(share));
        let total: f64 = shares.iter().sum();
        mixture.age = (mixture.age + units).min(2000.0);
        let pace = 1.0 - (-units * 0.5 / (mixture.age + 1.0).powf(0.5)).exp();
        for (weight, share) in mixture.weights.iter_mut().zip(shares) {
            // None dies out, so that it can come back when the calls change.
            *weight = (f64::from(*weight) * (1.0 - pace) + pace * share / total).max(1e-5) as f32;
        }
    }

    pub fn distribution(&self, forecast: &Forecast) -> Distribution {
        let mut chances = Vec::new();
        for (part, weight) in forecast.parts().zip(self.moods[forecast.mood as usize].weights) {
            part.add_to(&mut chances, weight.into());
        }
        Distribution { chances, lot: forecast.lot() }
    }
}

impl Forecast {
    fn lot(&self) -> f64 {
        self.guesses.iter().map(|guess| (guess.mean / LARGEST_MEAN).ceil()).fold(1.0, f64::max)
    }

    fn parts(&self) -> impl Iterator<Item = Part> {
        let lot = self.lot();
        self.guesses.iter().flat_map(move |guess| {
            SPREADS.map(|spread| {
                let shape = 1.0 / (spread * spread + 1.0 / (guess.calls + 1.0) + 1e-6);
                let mean = guess.mean / lot;
                Part { mean, shape, odds: mean / (mean + shape) }
            })
        })
    }
}

/// A count of Poisson arrivals whose rate is itself uncertain, the more so the lower `shape` is.
struct Part {
    mean: f64,
    shape: f64,
    odds: f64,
}

impl Part {
    fn ln_chance(&self, count: f64) -> f64 {
        let of_none = self.shape * (-self.odds).ln_1p();
        if count == 0.0 {
            return of_none;
        }
        let ways = ln_gamma(count + self.shape) - ln_gamma(self.shape) - ln_gamma(count + 1.0);
        of_none + ways + count * self.odds.ln()
    }

    fn add_to(&self, chances: &mut Vec<f64>, weight: f64) {
        // With a mean of at most `LARGEST_MEAN`, even the chance of none is large enough for a float.
        let (mut count, mut chance) = (0, weight * self.ln_chance(0.0).exp());
        while chance > NEGLIGIBLE || (count as f64) < self.mean {
            if count == chances.len() {
                chances.push(0.0);
            }
            chances[count] += chance;
            chance *= self.odds * (count as f64 + self.shape) / (count as f64 + 1.0);
            count += 1;
        }
    }
}

/// Stirling's series, two steps up, where it is good to five digits. `f64::ln_gamma` is not stable.
fn ln_gamma(x: f64) -> f64 {
    let y = x + 2.0;
    (y - 0.5) * y.ln() - y + 0.5 * std::f64::consts::TAU.ln() + 1.0 / (12.0 * y) - (x * (x + 1.0)).ln()
}
