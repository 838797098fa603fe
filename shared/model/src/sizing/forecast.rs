//! How many pods will be taken within a start time: a mixture of negative binomial distributions.
//!
//! Its parts come from several guesses of the rate, and those that foretold the calls best weigh most. So steady calls
//! come to be forecast from a long memory, a burst from a short one, and the end of a silence from earlier bursts.

use serde::{Deserialize, Serialize};

/// The guess that follows those of the memories: the rate within bursts.
pub(super) const BUSY: usize = 6;
/// For each part: its guess, a factor on it, by what share the rate may differ from that, and its weight at first.
const PARTS: [(usize, f64, f64, f32); 17] = [
    // The rate stays as one of the memories has it,
    (0, 1.0, 0.0, 0.11),
    (1, 1.0, 0.0, 0.11),
    (2, 1.0, 0.0, 0.11),
    (3, 1.0, 0.0, 0.11),
    (4, 1.0, 0.0, 0.11),
    (5, 1.0, 0.0, 0.11),
    // or near that,
    (0, 1.0, 0.25, 0.03),
    (1, 1.0, 0.25, 0.03),
    (2, 1.0, 0.25, 0.03),
    (3, 1.0, 0.25, 0.03),
    (4, 1.0, 0.25, 0.03),
    // or a burst comes. Narrow parts, since the tail of a wide one would keep pods for bursts that never come.
    (BUSY, 0.2, 0.3, 0.05),
    (BUSY, 0.5, 0.3, 0.05),
    (BUSY, 1.0, 0.1, 0.05),
    (BUSY, 1.5, 0.1, 0.027),
    (BUSY, 2.2, 0.1, 0.01),
    (BUSY, 3.3, 0.1, 0.003),
];
/// No part dies out, so that it can come back when the calls change.
const LEAST_WEIGHT: f64 = 1e-5;
/// The weights rest on the later half of what they have seen, and on half of this many units of time at most.
const OLDEST: f64 = 2000.0;
/// Beyond this mean, pods are counted in lots, which bounds the work of a forecast.
const LARGEST_MEAN: f64 = 500.0;
/// A chance that is too small to plan for.
const NEGLIGIBLE: f64 = 1e-8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Forecast {
    pub mood: Mood,
    pub guesses: [Guess; BUSY + 1],
}

/// Each has weights of its own, since what foretells the end of a silence says little of the end of a burst.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Mood {
    Asleep,
    Quiet,
    Active,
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
    moods: [Mixture; 3],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Mixture {
    weights: [f32; PARTS.len()],
    /// How many units of time it has learned from.
    age: f64,
}

impl Default for Mixture {
    fn default() -> Mixture {
        Mixture { weights: PARTS.map(|(.., weight)| weight), age: 0.0 }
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
        mixture.age = (mixture.age + units).min(OLDEST);
        let pace = 1.0 - (-units / (mixture.age / 2.0 + 1.0)).exp();
        for (weight, share) in mixture.weights.iter_mut().zip(shares) {
            *weight = (f64::from(*weight) * (1.0 - pace) + pace * share / total).max(LEAST_WEIGHT) as f32;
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
        PARTS.into_iter().map(move |(guess, factor, spread, _)| {
            let Guess { mean, calls } = self.guesses[guess];
            // A higher shape makes no difference but to the rounding errors.
            let (mean, shape) =
                (factor * mean / lot, (1.0 / (spread * spread + 1.0 / (calls + 1.0))).min(1e6));
            Part { mean, shape, odds: mean / (mean + shape) }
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

/// Stirling's series, two steps up, where it is good to three digits. `f64::ln_gamma` is not stable.
fn ln_gamma(x: f64) -> f64 {
    let y = x + 2.0;
    (y - 0.5) * y.ln() - y + 0.5 * std::f64::consts::TAU.ln() + 1.0 / (12.0 * y) - (x * (x + 1.0)).ln()
}
