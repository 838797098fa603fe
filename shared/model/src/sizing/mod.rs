//! `autoWarm`: how many free pods reach a hit rate at the least cost.
//!
//! A pod that is asked for now is ready one start later, so a call hits if the pool aimed, one start before it, at no
//! fewer pods than were taken since. `forecast` gives the chances of that number. `levels` picks the aim at which
//! one more pod costs as much as the misses that it saves, given the price of a miss. `price` finds the lowest price
//! that reaches the hit rate. One price for all times puts the pods where they save the most misses.

mod demand;
mod forecast;
mod levels;
mod peak;
mod price;
mod reason;
mod seen;
mod simulation;
#[cfg(test)]
mod tests;
mod timing;
mod trace;
mod traffic;
mod window;

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::demand::{ABANDONED, Demand};
use self::forecast::{Forecast, Weights};
use self::levels::Levels;
use self::peak::Peak;
use self::price::Price;
use self::reason::Stated;
pub use self::seen::{Arrivals, Seen};
pub use self::simulation::{Outcome, Setup, Size, best_fixed, simulate};
use self::timing::Timing;
pub use self::trace::{MOST_CALLS, parse_trace};
pub use self::traffic::Traffic;
use self::window::Window;
use crate::Time;

/// How long the caches may take to report a call, in seconds.
const REPORT_DELAY: f64 = 0.2;
/// For so many seconds, the pod that was started for a miss waits for a caller who gave up and tries again.
const RETRY: f64 = 15.0;
/// So many calls in a start time are all learned from, however low `max` is, since it may be raised.
const NO_FLOOD: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Goal {
    pub hit_rate: f64,
    pub warm: u32,
    pub max: u32,
    pub recycles: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Aim {
    /// How many pods should be free or starting.
    pub warm: u32,
    /// Free pods beyond this many go at once.
    pub keep: u32,
    /// When to take the next step, if nothing happens before.
    pub due: Time,
    pub start: Option<Duration>,
    /// Of the recent calls.
    pub hit_rate: Option<f64>,
    /// `max` leaves no room for all the pods that the hit rate needs.
    pub capped: bool,
    /// A clause that says how the calls come.
    pub reason: String,
}

/// All that the policy has learned of a pool. Its size is bounded, whatever the rate of calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sizer {
    stepped_at: Option<Time>,
    /// Seconds since the first step. All times below are by this clock, which never goes back.
    clock: f64,
    timing: Timing,
    window: Window,
    demand: Demand,
    weights: Weights,
    price: Price,
    /// Those of the last start time, whose outcome is not known yet. The newest is last.
    decisions: VecDeque<Decision>,
    /// Forecasts have been compared with the calls up to here.
    learned_until: f64,
    /// Misses before this are due to `max`, the cluster or an outage, and a higher aim would not have saved them.
    excused_until: f64,
    peak: Peak,
    /// One pod is kept until then.
    retry_until: f64,
    stated: Stated,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Decision {
    at: f64,
    forecast: Forecast,
    /// The level that each of [`price::PRICES`] prices would have chosen.
    choices: Vec<u32>,
    level: u32,
}

impl Sizer {
    /// With no news, and no new forecast due, it leaves the state as it is, so that an idle pool is seldom written.
    pub fn step(&mut self, goal: &Goal, seen: &Seen) -> Aim {
        let mut next = self.clone();
        let aim = next.aim(goal, seen);
        let span = next.timing.span();
        next.stated.follow(next.demand.usual_rate(), next.demand.burst(span).unwrap_or(0.0), span);
        let reason = next.stated.reason(aim.hit_rate.map(|_| next.quiet()));
        let has_news = !(seen.arrivals.is_empty() && seen.starts.is_empty() && seen.cycles.is_empty());
        if has_news || next.decisions.back() != self.decisions.back() || next.stepped_at < self.stepped_at {
            *self = next;
        }
        Aim { reason, ..aim }
    }

    /// A step without its reason, which a simulation has no use for.
    fn aim(&mut self, goal: &Goal, seen: &Seen) -> Aim {
        self.clock += self.stepped_at.map_or(0.0, |last| seen.now.since(last).as_secs_f64());
        self.stepped_at = Some(seen.now);
        self.timing.note(seen, goal.recycles);
        // Calls that are reported this late came while nobody planned.
        let is_overdue =
            |arrivals: &Arrivals| seen.now.since(arrivals.at).as_secs_f64() > self.timing.unit() + 1.0;
        if seen.held_back || seen.arrivals.iter().any(is_overdue) {
            self.excuse();
        }
        self.note_arrivals(goal, seen);
        self.learn_until(self.clock - REPORT_DELAY);
        let level = self.level(goal);

        // The share is that of leases which have ended, so it says nothing of those that are held for hours.
        let recent = self.window.count(self.clock, self.timing.span());
        let returning = (f64::from(seen.in_use) * self.timing.share_returning()).min(recent);
        let needed = if self.quiet() < ABANDONED { (f64::from(level) - returning).round() as u32 } else { 0 };
        let capped = needed > goal.max.saturating_sub(seen.in_use);
        if capped {
            self.excuse();
        }
        let warm = needed.max(goal.warm).min(goal.max);
        // A pod that comes back is no surplus just because it is free again.
        let lent = if goal.recycles { seen.in_use } else { 0 };
        let period = self.timing.patience(goal.recycles);
        let keep = self.peak.with(warm.saturating_add(lent), self.clock, period) - lent;
        let keep = keep.max((self.clock < self.retry_until).into());
        let pause = self.pause(self.clock).min(if keep > warm { period } else { ABANDONED });
        Aim {
            warm,
            keep,
            due: seen.now + Duration::from_secs_f64(pause),
            start: self.timing.start(),
            hit_rate: self.price.hit_rate(),
            capped,
            reason: String::new(),
        }
    }

    /// The pool takes a start time to catch up, and longer if callers wait.
    fn excuse(&mut self) {
        self.excused_until = self.clock + 2.0 * self.timing.unit();
    }

    /// The seconds since the latest call.
    fn quiet(&self) -> f64 {
        self.clock - self.window.latest()
    }

    /// For how long a forecast that is made then holds. The longer a silence has lasted, the less a second adds to it.
    fn pause(&self, at: f64) -> f64 {
        self.timing.tick().max((at - self.window.latest()) / 4.0)
    }

    fn note_arrivals(&mut self, goal: &Goal, seen: &Seen) {
        let mut arrivals = seen.arrivals.to_vec();
        arrivals.sort_by_key(|arrivals| arrivals.at);
        for Arrivals { at, hits, misses } in arrivals.into_iter().filter(|it| it.hits > 0 || it.misses > 0) {
            // One that is reported late counts as coming with the latest.
            let at = (self.clock - seen.now.since(at).as_secs_f64()).max(self.window.latest());
            let (calls, misses) = (f64::from(hits) + f64::from(misses), f64::from(misses));
            self.learn_until(at);
            self.price.forget(at - self.window.latest(), goal.hit_rate, self.timing.unit());
            // No size serves more than `max` calls at once, and a flood of refused ones would be remembered for hours.
            let ahead = self.window.count(at, self.timing.span());
            let room = f64::from(goal.max.max(NO_FLOOD)) - ahead;
            let servable = calls.min(room.max(f64::from(hits)));
            if servable < calls {
                self.excuse();
            }
            let is_excused = at < self.excused_until;
            if let Some(decision) = decision_at(&self.decisions, at - self.timing.lead()) {
                if servable == calls {
                    self.price.note_choices(&decision.choices, ahead, calls);
                }
                if !is_excused {
                    let unexplained = misses - price::misses_at(decision.level, ahead, calls);
                    self.timing.note_unexplained(unexplained, ahead + calls);
                }
            }
            if misses > 0.0 {
                self.retry_until = at + self.timing.lead() + RETRY;
            }
            self.price.note_outcome(calls, misses, goal.hit_rate, is_excused);
            self.window.add(at, servable, self.timing.span());
            self.demand.add(at, servable, self.timing.unit());
        }
    }

    /// Goes by even ticks, since steps come with the calls and would see more of them than there are.
    fn learn_until(&mut self, end: f64) {
        let span = self.timing.span();
        let tick = self.timing.tick().min(span.max(0.05));
        while self.learned_until + tick <= end {
            let at = self.learned_until + tick;
            let is_silent = at - span > self.window.latest();
            let passed =
                if is_silent { ((end - self.learned_until) / tick).floor().max(1.0) * tick } else { tick };
            let count = self.window.count(at, span);
            if let Some(decision) = decision_at(&self.decisions, at - self.timing.lead()) {
                self.weights.learn(&decision.forecast, count, passed / self.timing.unit());
            }
            self.demand.note_window(count, span, passed / self.timing.unit());
            self.learned_until += passed;
        }
    }

    /// How many pods should be ready for the calls of one start time from now.
    fn level(&mut self, goal: &Goal) -> u32 {
        // Plans do not come exactly when they are due.
        let is_current = |last: &&Decision| self.clock - last.at < 0.9 * self.pause(last.at);
        if let Some(last) = self.decisions.back().filter(is_current) {
            return last.level;
        }
        let forecast = self.demand.forecast(self.clock, self.quiet(), &self.timing);
        let levels = Levels::of(&self.weights.distribution(&forecast));
        let level = levels.at(self.price.current(goal.hit_rate));
        let choices = price::all().map(|price| levels.at(price)).collect();
        self.decisions.push_back(Decision { at: self.clock, forecast, choices, level });
        let oldest = self.clock - self.timing.lead() - self.timing.tick() - REPORT_DELAY;
        while self.decisions.get(1).is_some_and(|next| next.at <= oldest) || self.decisions.len() > 16 {
            self.decisions.pop_front();
        }
        level
    }
}

/// The one that was in force then.
fn decision_at(decisions: &VecDeque<Decision>, time: f64) -> Option<&Decision> {
    decisions.iter().rev().find(|decision| decision.at <= time)
}
