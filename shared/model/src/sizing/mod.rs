//! `autoWarm`: how many free pods reach a hit rate at the least cost.
//!
//! A pod that is asked for now is ready one start later, so a call hits if the pool aimed, one start before it, at no
//! fewer pods than were taken since. [`demand`] forecasts that number as a distribution. [`levels`] picks the aim at which
//! one more pod costs as much as the misses that it saves, given the price of a miss. [`price`] finds the lowest price
//! that reaches the hit rate. One price for all times puts the pods where they save the most misses.

mod demand;
mod forecast;
mod levels;
mod price;
mod simulation;
mod timing;
mod trace;
mod traffic;
mod window;

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::demand::Demand;
use self::forecast::{Forecast, Weights};
use self::levels::Levels;
use self::price::Price;
pub use self::simulation::{Outcome, Setup, Size, best_fixed, simulate};
use self::timing::Timing;
pub use self::trace::{MOST_CALLS, parse_trace};
pub use self::traffic::Traffic;
use self::window::Window;
use crate::{Time, show_duration};

/// How long the caches may take to report a call, in seconds.
const REPORT_DELAY: f64 = 0.2;
/// After this many seconds without a call, the pool goes back to its `warm`.
const ABANDONED: f64 = 86_400.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Goal {
    pub hit_rate: f64,
    pub warm: u32,
    pub max: u32,
    pub recycles: bool,
}

/// Pods that were asked for at one time. A hit found a free pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrivals {
    pub at: Time,
    pub hits: u32,
    pub misses: u32,
}

/// What has happened since the last step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen<'a> {
    pub now: Time,
    /// In any order.
    pub arrivals: &'a [Arrivals],
    /// How long new pods took from being planned to being ready.
    pub starts: &'a [Duration],
    /// How long recycled pods took from a grant to being free again.
    pub cycles: &'a [Duration],
    /// Pods that are leased or being reset.
    pub in_use: u32,
    /// The cluster keeps the pool short.
    pub held_back: bool,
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
    /// Misses before this are due to `max` or the cluster, and a higher aim would not have saved them.
    excused_until: f64,
    peak: Peak,
    /// The calls a second that the reason names.
    stated_rate: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Decision {
    at: f64,
    forecast: Forecast,
    /// The level that each of [`price::PRICES`] prices would have chosen.
    choices: Vec<u32>,
    level: u32,
}

/// The highest value of the current period and of the one before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Peak {
    since: f64,
    current: u32,
    before: u32,
}

impl Peak {
    fn with(&mut self, value: u32, now: f64, period: f64) -> u32 {
        if now - self.since >= period {
            let before = if now - self.since < 2.0 * period { self.current } else { 0 };
            *self = Peak { since: now, current: 0, before };
        }
        self.current = self.current.max(value);
        self.current.max(self.before)
    }
}

impl Sizer {
    pub fn step(&mut self, goal: &Goal, seen: &Seen) -> Aim {
        let aim = self.aim(goal, seen);
        Aim { reason: self.reason(goal, seen, aim.capped), ..aim }
    }

    /// A step without its reason, which a simulation has no use for.
    fn aim(&mut self, goal: &Goal, seen: &Seen) -> Aim {
        self.clock += self.stepped_at.map_or(0.0, |last| seen.now.since(last).as_secs_f64());
        self.stepped_at = Some(seen.now);
        self.timing.note(seen, goal.recycles);
        self.note_arrivals(goal, seen);
        self.learn_until(self.clock - REPORT_DELAY);
        let level = self.level(goal);

        let quiet = self.clock - self.window.latest();
        let returning = f64::from(seen.in_use) * self.timing.share_returning();
        let needed = if quiet < ABANDONED { (f64::from(level) - returning).round() as u32 } else { 0 };
        let capped = needed > goal.max.saturating_sub(seen.in_use);
        if capped || seen.held_back {
            self.excused_until = self.clock + self.timing.lead() + self.timing.tick();
        }
        let warm = needed.max(goal.warm).min(goal.max);
        // A pod that comes back is no surplus just because it is free again.
        let lent = if goal.recycles { seen.in_use } else { 0 };
        let period = self.timing.patience(goal.recycles);
        let keep = self.peak.with(warm.saturating_add(lent), self.clock, period) - lent;
        Aim {
            warm,
            keep,
            due: seen.now + Duration::from_secs_f64(self.timing.tick().max(quiet / 4.0)),
            start: self.timing.start(),
            hit_rate: self.price.hit_rate(),
            capped,
            reason: String::new(),
        }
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
            if let Some(decision) = decision_at(&self.decisions, at - self.timing.lead()) {
                let ahead = self.window.count(at, self.timing.span());
                self.price.note_choices(&decision.choices, ahead, calls);
            }
            self.price.note_outcome(calls, misses, goal.hit_rate, at < self.excused_until);
            self.window.add(at, calls, self.timing.span());
            self.demand.add(at, calls, self.timing.unit());
        }
    }

    /// Goes by even ticks, since steps come with the calls and would see more of them than there are.
    fn learn_until(&mut self, end: f64) {
        let (tick, span) = (self.timing.tick(), self.timing.span());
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
        let is_current = |last: &&Decision| self.clock - last.at < 0.9 * self.timing.tick();
        if let Some(last) = self.decisions.back().filter(is_current) {
            return last.level;
        }
        let quiet = self.clock - self.window.latest();
        let forecast = self.demand.forecast(self.clock, quiet, &self.timing);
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

    fn reason(&mut self, goal: &Goal, seen: &Seen, capped: bool) -> String {
        let rate = self.demand.usual_rate();
        if !(self.stated_rate / 1.5..=self.stated_rate * 1.5).contains(&rate) {
            self.stated_rate = rate;
        }
        let calls = match self.clock - self.window.latest() {
            _ if self.price.hit_rate().is_none() => "no call has come yet".into(),
            quiet if quiet >= ABANDONED => "no call has come for a day".into(),
            quiet if quiet >= 600.0 => "no call has come for over 10 minutes".into(),
            _ => format!("calls come at about {}", show_rate(self.stated_rate)),
        };
        let start = match self.timing.stated_start() {
            Some(start) => format!("a pod starts in about {}", show_duration(start)),
            None => "no pod's start has been timed".into(),
        };
        let limit = match (seen.held_back, capped) {
            (true, _) => ", but the cluster does not start the pods that this needs".into(),
            (_, true) => format!(", but max ({}) leaves no room for the pods that this needs", goal.max),
            _ => String::new(),
        };
        format!("aiming at a hit rate of {}{limit}; {calls}, and {start}", goal.hit_rate)
    }
}

/// The one that was in force then.
fn decision_at(decisions: &VecDeque<Decision>, time: f64) -> Option<&Decision> {
    decisions.iter().rev().find(|decision| decision.at <= time)
}

/// To one significant digit.
fn show_rate(per_second: f64) -> String {
    let units = [(1.0, "a second"), (60.0, "a minute"), (3600.0, "an hour")];
    let (seconds, unit) =
        units.into_iter().find(|(seconds, _)| per_second * seconds >= 0.95).unwrap_or(units[2]);
    let rate = (per_second * seconds).max(1.0);
    let scale = 10_f64.powf(rate.log10().floor());
    format!("{} {unit}", (rate / scale).round() * scale)
}
