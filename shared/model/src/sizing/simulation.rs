//! Replays the times of calls against a pool, with the policy that the real one has.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::timing::PLAN_LAG;
use super::{Arrivals, Goal, Seen, Sizer};
use crate::Time;

/// The pool that is simulated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setup {
    /// From the plan that asks for a pod until the pod is ready.
    pub start: Duration,
    /// From a change to the plan that sees it.
    pub lag: Duration,
    /// How long each lease is held.
    pub hold: Duration,
    /// How long a reset takes, if the pool recycles.
    pub reset: Option<Duration>,
    pub max_uses: u32,
    pub max: u32,
    pub idle_timeout: Duration,
}

impl Setup {
    pub fn new(start: Duration) -> Setup {
        let (hold, idle_timeout) = (Duration::ZERO, Duration::from_secs(300));
        Setup { start, lag: PLAN_LAG, hold, reset: None, max_uses: 100, max: 10_000, idle_timeout }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Size {
    Fixed(u32),
    Auto { hit_rate: f64, warm: u32 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outcome {
    /// The share of calls that found a free pod.
    pub hit_rate: f64,
    pub misses: usize,
    /// The pod-seconds spent free, and those spent starting pods that were never leased.
    pub cost: f64,
    pub pods_started: usize,
}

/// `calls` are in seconds, and sorted. The pool begins full, and an automatic size begins with no history.
pub fn simulate(calls: &[f64], setup: &Setup, size: Size) -> Outcome {
    let Some(first) = calls.first() else { return Outcome { hit_rate: 1.0, ..Outcome::default() } };
    let mut pool = Pool::full(setup, size);
    for call in calls {
        pool.run_until(call - first);
        pool.call();
    }
    let unused = pool.free.values().filter(|pod| pod.uses == 0).count() + pool.starting.len();
    let cost = pool.outcome.cost + unused as f64 * setup.start.as_secs_f64();
    Outcome { hit_rate: 1.0 - pool.outcome.misses as f64 / calls.len() as f64, cost, ..pool.outcome }
}

/// The smallest fixed `warm` that reaches the hit rate, if one within `max` does.
pub fn best_fixed(calls: &[f64], setup: &Setup, hit_rate: f64) -> Option<(u32, Outcome)> {
    let tried =
        |warm| Some((warm, simulate(calls, setup, Size::Fixed(warm)))).filter(|it| it.1.hit_rate >= hit_rate);
    let (mut low, mut high) = (0, setup.max.min(1));
    let mut best = loop {
        match tried(high) {
            Some(enough) => break enough,
            None if high == setup.max => return None,
            None => (low, high) = (high + 1, high.saturating_mul(2).min(setup.max)),
        }
    };
    while low < best.0 {
        let middle = low.midpoint(best.0);
        match tried(middle) {
            Some(enough) => best = enough,
            None => low = middle + 1,
        }
    }
    Some(best)
}

#[derive(Clone, Copy)]
struct Pod {
    /// In the order of their starts.
    number: usize,
    uses: u32,
    /// When it is, or was, free.
    free_at: f64,
}

struct Pool<'a> {
    setup: &'a Setup,
    size: Size,
    now: f64,
    next_plan: f64,
    starting: VecDeque<Pod>,
    /// By number, since a grant takes the pod that has been ready longest.
    free: BTreeMap<usize, Pod>,
    in_use: VecDeque<Pod>,
    waiting: usize,
    sizer: Sizer,
    /// What the next plan will tell the sizer.
    arrivals: Vec<Arrivals>,
    starts: Vec<Duration>,
    cycles: Vec<Duration>,
    outcome: Outcome,
}

impl Pool<'_> {
    fn full(setup: &Setup, size: Size) -> Pool<'_> {
        let mut pool = Pool {
            setup,
            size,
            now: 0.0,
            next_plan: 0.0,
            starting: VecDeque::new(),
            free: BTreeMap::new(),
            in_use: VecDeque::new(),
            waiting: 0,
            sizer: Sizer::default(),
            arrivals: Vec::new(),
            starts: Vec::new(),
            cycles: Vec::new(),
            outcome: Outcome::default(),
        };
        pool.plan();
        while let Some(pod) = pool.starting.pop_front() {
            pool.starts.push(setup.start);
            pool.offer(Pod { free_at: 0.0, ..pod });
        }
        pool
    }

    fn run_until(&mut self, end: f64) {
        loop {
            let next = |pods: &VecDeque<Pod>| pods.front().map_or(f64::INFINITY, |pod| pod.free_at);
            let time = next(&self.starting).min(next(&self.in_use)).min(self.next_plan);
            self.outcome.cost += self.free.len() as f64 * (time.min(end) - self.now);
            self.now = time.min(end);
            if time > end {
                return;
            } else if let Some(pod) = self.starting.pop_front_if(|pod| pod.free_at <= time) {
                self.starts.push(self.setup.start);
                self.offer(pod);
            } else if let Some(pod) = self.in_use.pop_front_if(|pod| pod.free_at <= time) {
                self.take_back(pod);
            } else {
                self.plan();
            }
        }
    }

    fn call(&mut self) {
        let pod = self.free.pop_first();
        let misses = u32::from(pod.is_none());
        self.arrivals.push(Arrivals { at: self.time(), hits: 1 - misses, misses });
        match pod {
            Some((_, pod)) => self.grant(pod),
            None => (self.waiting, self.outcome.misses) = (self.waiting + 1, self.outcome.misses + 1),
        }
        self.wake();
    }

    fn offer(&mut self, pod: Pod) {
        if self.waiting > 0 {
            self.waiting -= 1;
            self.grant(pod);
        } else {
            self.free.insert(pod.number, pod);
        }
        self.wake();
    }

    fn grant(&mut self, pod: Pod) {
        self.in_use.push_back(Pod {
            uses: pod.uses + 1,
            free_at: self.now + self.cycle().as_secs_f64(),
            ..pod
        });
    }

    fn take_back(&mut self, pod: Pod) {
        if self.setup.reset.is_some() && pod.uses < self.setup.max_uses {
            self.cycles.push(self.cycle());
            self.offer(pod);
        }
        self.wake();
    }

    fn cycle(&self) -> Duration {
        self.setup.hold + self.setup.reset.unwrap_or_default()
    }

    fn time(&self) -> Time {
        Time((self.now * 1e3).round() as i64)
    }

    fn wake(&mut self) {
        self.next_plan = self.next_plan.min(self.now + self.setup.lag.as_secs_f64());
    }

    fn plan(&mut self) {
        let (warm, keep, idle_timeout) = self.aim();
        let resetting = self.resetting();
        while self.free.len() + resetting > keep as usize
            && let Some(last) = self.free.last_entry()
        {
            if last.get().free_at + idle_timeout > self.now {
                self.next_plan = self.next_plan.min(last.get().free_at + idle_timeout);
                break;
            }
            if last.remove().uses == 0 {
                self.outcome.cost += self.setup.start.as_secs_f64();
            }
        }
        let supply = self.free.len() + self.starting.len();
        let room = (self.setup.max as usize).saturating_sub(supply + self.in_use.len());
        for _ in 0..(warm as usize + self.waiting).saturating_sub(supply + resetting).min(room) {
            let free_at = self.now + self.setup.start.as_secs_f64();
            self.starting.push_back(Pod { number: self.outcome.pods_started, uses: 0, free_at });
            self.outcome.pods_started += 1;
        }
        self.arrivals.clear();
        self.starts.clear();
        self.cycles.clear();
    }

    /// A fixed size counts these as free already. An automatic one has allowed for them in its aim.
    fn resetting(&self) -> usize {
        let (Size::Fixed(_), Some(reset)) = (self.size, self.setup.reset) else { return 0 };
        self.in_use.partition_point(|pod| pod.free_at <= self.now + reset.as_secs_f64())
    }

    /// How many pods to have, how many free ones to keep, and after how many idle seconds the others go.
    fn aim(&mut self) -> (u32, u32, f64) {
        match self.size {
            Size::Fixed(warm) => {
                self.next_plan = f64::INFINITY;
                (warm, warm, self.setup.idle_timeout.as_secs_f64())
            }
            Size::Auto { hit_rate, warm } => {
                let goal = Goal { hit_rate, warm, max: self.setup.max, recycles: self.setup.reset.is_some() };
                let seen = Seen {
                    now: self.time(),
                    arrivals: &self.arrivals,
                    starts: &self.starts,
                    cycles: &self.cycles,
                    in_use: self.in_use.len() as u32,
                    held_back: false,
                };
                let aim = self.sizer.aim(&goal, &seen);
                self.next_plan = self.now + aim.due.since(seen.now).as_secs_f64();
                (aim.warm, aim.keep, 0.0)
            }
        }
    }
}
