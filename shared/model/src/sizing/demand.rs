//! The rate of calls, as memories of several lengths have it.

use serde::{Deserialize, Serialize};

use super::forecast::{BUSY, Forecast, Guess, Mood};
use super::timing::Timing;

/// After this many seconds without a call, the pool goes back to its `warm`.
pub(super) const ABANDONED: f64 = 86_400.0;
/// In units of [`Timing::unit`].
const MEMORIES: [f64; BUSY] = [0.5, 2.0, 8.0, 32.0, 256.0, 4096.0];
const BUSY_MEMORY: f64 = 1024.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Demand {
    at: f64,
    rates: [Rate; MEMORIES.len()],
    /// The rate as the calls themselves meet it, which says how high a burst goes however rare bursts are.
    busy: Rate,
}

/// Both fade alike, so a young memory is not taken for a quiet one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Rate {
    calls: f64,
    seconds: f64,
}

impl Demand {
    pub fn add(&mut self, at: f64, calls: f64, unit: f64) {
        self.advance(at, unit);
        self.rates.iter_mut().for_each(|rate| rate.calls += calls);
    }

    /// A window of `span` seconds held `count` calls, and stands for so many `units` of time.
    pub fn note_window(&mut self, count: f64, span: f64, units: f64) {
        if count > 0.0 {
            let kept = (-units / BUSY_MEMORY).exp();
            self.busy.calls = self.busy.calls * kept + count * count;
            self.busy.seconds = self.busy.seconds * kept + count * span;
        }
    }

    fn advance(&mut self, to: f64, unit: f64) {
        if to > self.at {
            for (rate, memory) in self.rates.iter_mut().zip(MEMORIES.map(|memory| memory * unit)) {
                let kept = ((self.at - to) / memory).exp();
                *rate =
                    Rate { calls: rate.calls * kept, seconds: rate.seconds * kept + memory * (1.0 - kept) };
            }
            self.at = to;
        }
    }

    /// Calls a second, over some minutes.
    pub fn usual_rate(&self) -> f64 {
        self.rates[4].calls / self.rates[4].seconds.max(1.0)
    }

    /// How many calls come within `span` in a burst.
    pub fn burst(&self, span: f64) -> Option<f64> {
        (self.busy.seconds > 0.0).then(|| span * self.busy.calls / self.busy.seconds)
    }

    /// `quiet` is the time since the latest call.
    pub fn forecast(&mut self, now: f64, quiet: f64, timing: &Timing) -> Forecast {
        let (unit, span) = (timing.unit(), timing.span());
        self.advance(now, unit);
        // Half a call is added, since having seen none does not mean that none will come.
        let guess = |rate: Rate| Guess {
            mean: span * (rate.calls + 0.5) / rate.seconds.max(unit / 4.0),
            calls: rate.calls + 0.5,
        };
        let busy =
            self.burst(span).map_or(guess(self.rates[0]), |mean| Guess { mean, calls: self.busy.calls });
        let guesses = std::array::from_fn(|index| self.rates.get(index).copied().map_or(busy, guess));
        let mood = match quiet / unit {
            ..0.5 => Mood::Active,
            0.5..32.0 => Mood::Quiet,
            _ => Mood::Asleep,
        };
        Forecast { mood, guesses }
    }
}
