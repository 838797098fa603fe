//! One acquire, of a pod or of a batch, as a state machine: [`Acquire::next`] takes what happened, and says what to do.
//!
//! ```text
//! Read ─▶ Probe ─▶ AwaitProbe ─▶ Commit ─▶ (CallHooks) ─▶ Reply
//!  ▲ │ too few pods
//!  │ └─▶ LookUp ─▶ Join ─▶ AwaitStock, or Refuse when the wait is over
//!  └──────────────────────────┘        whatever loses or fails goes back to Read
//! ```

mod steps;

use std::time::Duration;

pub use steps::{Found, Freshness, Outcome, Outlook, Refusal, Setback, Start, Step};

use crate::grant::Progress;
use crate::queue::Share;
use crate::request::{Request, Size};

/// Beyond its wait, a call goes on for this long while there are free pods to try.
pub const OVERTIME: Duration = Duration::from_secs(3);
/// How often a call tries further pods beside those that are slow to answer.
const MOST_HEDGES: u32 = 5;
/// How many readings a call may use up, however late it is, to find its first pod to try. Each is about twice as long
/// as the one before.
const FIRST_POD_TRIES: u32 = 16;
const POLL: Duration = Duration::from_millis(250);
/// For what another call is in the middle of.
const SHORT_POLL: Duration = Duration::from_millis(20);
/// A payload that every pod refuses must not use up the pool.
const MOST_HOOK_FAILURES: usize = 3;
/// How long a batch keeps its prepared pods while it gets others for those whose hook failed.
const KEEPS_PREPARED: Duration = Duration::from_secs(30);
/// For the commits around a hook.
const RESERVATION_MARGIN: Duration = Duration::from_secs(5);
/// Longer than any reservation.
pub const AWAITS_RESERVATION: Duration = Duration::from_secs(100);

#[derive(Clone, Debug)]
pub struct Acquire {
    size: Size,
    wait: Duration,
    is_batch: bool,
    has_key: bool,
    /// How recent the next reading must be.
    freshness: Freshness,
    /// By the latest reading.
    outlook: Option<Outlook>,
    probes: Probes,
    hooks: Hooks,
    key: KeySearch,
    has_waited: bool,
    /// What is left of [`FIRST_POD_TRIES`]; none once it has tried a pod.
    first_pod_tries: u32,
    lost_races: u32,
    /// Spent on hooks, which does not count against the overtime.
    excused: Duration,
}

/// The slots that the call has claimed.
#[derive(Clone, Copy, Debug, Default)]
struct Probes {
    running: usize,
    answered: usize,
    /// How many the latest `Step::Probe` asked for.
    asked: usize,
    hedges: u32,
    /// The running ones are slow, and the next reading is to find others.
    hedging: bool,
    /// A batch that has lost pods to others probes more than it needs, or they might take another each time.
    spare: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Hooks {
    failed_rounds: usize,
    failed_pods: usize,
    prepared: usize,
    /// When the first of those was.
    prepared_at: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
struct KeySearch {
    looked_at: Option<Duration>,
    /// Since when it has found only a reservation.
    reserved_since: Option<Duration>,
    /// The look-up is the last thing to do before waiting or refusing.
    is_short: bool,
}

/// How long a reservation lasts. One whose replica has died then expires, and so retires its pod.
pub fn reservation(hook_timeout: Duration, is_batch: bool) -> Duration {
    let for_replacements = if is_batch { KEEPS_PREPARED + hook_timeout } else { Duration::ZERO };
    hook_timeout + for_replacements + RESERVATION_MARGIN
}

impl Acquire {
    pub fn begin(request: &Request) -> (Acquire, Step) {
        // An old reading could cut a batch short of what the pool has.
        let freshness = if request.batch { Freshness::Since(Duration::ZERO) } else { Freshness::Recent };
        let acquire = Acquire {
            size: request.size,
            wait: request.wait,
            is_batch: request.batch,
            has_key: request.key.is_some(),
            freshness,
            outlook: None,
            probes: Probes::default(),
            hooks: Hooks::default(),
            key: KeySearch::default(),
            has_waited: false,
            first_pod_tries: FIRST_POD_TRIES,
            lost_races: 0,
            excused: Duration::ZERO,
        };
        (acquire, Step::Read(freshness))
    }

    /// Whether the call still has its claims. Once it has not, those who act for it let go of them.
    pub fn has_claims(&self) -> bool {
        self.probes.running + self.probes.answered > 0
    }

    pub fn progress(&self) -> Progress {
        Progress { prepared: self.hooks.prepared, resumed: self.hooks.failed_rounds > 0 }
    }

    /// How many slots it still wants.
    pub fn wanted(&self) -> Size {
        self.size.less(self.hooks.prepared)
    }

    /// `now` counts from the beginning of the call.
    pub fn next(&mut self, outcome: Outcome, now: Duration) -> Step {
        match outcome {
            Outcome::Read(outlook) => {
                self.outlook = Some(outlook);
                self.after_reading(now)
            }
            Outcome::Probing(started) => {
                self.probes.running += started;
                self.first_pod_tries = if started > 0 { 0 } else { self.first_pod_tries.saturating_sub(1) };
                if started < self.probes.asked && self.outlook().is_partial {
                    self.probes.hedging &= started == 0;
                    return Step::Read(Freshness::Longer);
                }
                self.probes.hedging = false;
                if self.probes.running + self.probes.answered < self.target() && !self.outlook().is_fresh {
                    self.read_since(Duration::ZERO)
                } else {
                    self.with_claims(now)
                }
            }
            Outcome::Answered => {
                self.probes.running -= 1;
                self.probes.answered += 1;
                self.with_claims(now)
            }
            Outcome::Silent => {
                self.probes.running -= 1;
                Step::Read(self.freshness)
            }
            Outcome::Slow => {
                self.probes.hedging = self.probes.hedges < MOST_HEDGES;
                self.probes.hedges += u32::from(self.probes.hedging);
                Step::Read(self.freshness)
            }
            Outcome::Granted => Step::Reply(if self.has_waited { Start::Cold } else { Start::Warm }),
            Outcome::Reserved => {
                self.probes = Probes::default();
                Step::CallHooks
            }
            Outcome::LostPods(count) => {
                self.probes.answered -= count;
                self.probes.spare = if self.is_batch { self.probes.spare.max(2 * count) } else { 0 };
                self.after_race(now)
            }
            Outcome::Lost(setback) => self.after_setback(setback, now),
            Outcome::HooksFailed { pods, prepared, took } => self.after_hooks(pods, prepared, took, now),
            Outcome::LookedUp(found) => self.after_look_up(found, now),
            Outcome::Woke(at) => self.read_since(at),
            Outcome::Done if self.key.reserved_since.is_some() => Step::LookUp,
            Outcome::Done => self.read_since(now),
        }
    }

    fn outlook(&self) -> &Outlook {
        self.outlook.as_ref().expect("the first step is a reading")
    }

    /// How many slots the latest reading lets it take.
    fn target(&self) -> usize {
        if let Ok(Share::Slots(slots)) = self.outlook().share { slots.min(self.wanted().count) } else { 0 }
    }

    fn is_in_time(&self, now: Duration) -> bool {
        now < self.wait + OVERTIME + self.excused
    }

    fn read_since(&mut self, at: Duration) -> Step {
        self.freshness = Freshness::Since(at);
        Step::Read(self.freshness)
    }

    fn after_reading(&mut self, now: Duration) -> Step {
        if self.hooks.prepared > 0 && now >= self.hooks.prepared_at + KEEPS_PREPARED {
            (self.hooks.prepared, self.probes) = (0, Probes::default());
            return Step::Abandon;
        }
        let (target, min) = (self.target(), self.wanted().min);
        if target < min {
            return self.without_pods(now);
        }
        // One query is cheap beside the probes that the repeat of a batch would waste.
        if self.is_batch && self.has_key && self.key.looked_at.is_none() {
            return Step::LookUp;
        }
        let Probes { running, answered, spare, .. } = self.probes;
        let count = match self.probes.hedging {
            true => target.saturating_sub(answered),
            false => (target + spare).saturating_sub(answered + running),
        };
        // However slow the reading was, a call is not told that a pool has no free pod before it has tried one.
        if count == 0 || (self.first_pod_tries == 0 && !self.is_in_time(now)) {
            return self.with_claims(now);
        }
        self.probes.asked = count;
        Step::Probe(Size { count, min: min.saturating_sub(answered + running).clamp(1, count) })
    }

    fn with_claims(&mut self, now: Duration) -> Step {
        let Probes { running, answered, spare, .. } = self.probes;
        let min = self.wanted().min;
        if answered >= self.target() + spare || (running == 0 && answered >= min) {
            Step::Commit
        } else if running + answered >= min {
            Step::AwaitProbe
        } else {
            self.without_pods(now)
        }
    }

    /// The call cannot be served now. It holds no claim while it waits, and is refused only on a fresh reading.
    fn without_pods(&mut self, now: Duration) -> Step {
        self.probes = Probes { spare: self.probes.spare, ..Probes::default() };
        let outlook = self.outlook();
        if !outlook.is_fresh {
            return self.read_since(Duration::ZERO);
        }
        // Another call with its key takes its place in the queue with it when it is served.
        let is_due = now >= self.wait
            || !outlook.is_queued
            || !matches!(outlook.share, Ok(Share::Slots(_) | Share::Wait))
            || self.key.looked_at.is_none_or(|at| now >= at + at.max(Duration::from_secs(1)));
        if is_due && (self.has_key || outlook.is_limited) && self.hooks.prepared == 0 {
            self.key.is_short = true;
            return Step::LookUp;
        }
        self.wait_or_refuse(now)
    }

    fn wait_or_refuse(&mut self, now: Duration) -> Step {
        let (outlook, left) = (self.outlook(), self.wait.saturating_sub(now));
        let may_get_one_back = outlook.others_probe && self.target() > 0 && self.is_in_time(now);
        match &outlook.share {
            Err(denial) => Step::Refuse(Refusal::Denied(denial.clone())),
            Ok(Share::OverLimit) => Step::Refuse(Refusal::OverLimit),
            _ if left.is_zero() && !may_get_one_back => Step::Refuse(Refusal::Shortage),
            _ if !left.is_zero() && !outlook.is_queued => {
                self.has_waited = true;
                Step::Join
            }
            _ => Step::AwaitStock(if may_get_one_back { SHORT_POLL } else { left.min(POLL) }),
        }
    }

    fn after_look_up(&mut self, found: Found, now: Duration) -> Step {
        self.key.looked_at = Some(now);
        let (since, is_short) = (self.key.reserved_since.take(), std::mem::take(&mut self.key.is_short));
        match found {
            Found::Leases => Step::Reply(Start::Repeat),
            Found::Reservation => {
                let waited = now - *self.key.reserved_since.insert(since.unwrap_or(now));
                if waited > AWAITS_RESERVATION {
                    return Step::Refuse(Refusal::StillPreparing);
                }
                let pause = (waited / 4).clamp(SHORT_POLL, POLL);
                self.excused += pause;
                Step::Pause(pause)
            }
            Found::Nothing { room } if room < self.wanted().min && self.outlook().share.is_ok() => {
                Step::Refuse(Refusal::OverLimit)
            }
            Found::Nothing { .. } if is_short => self.wait_or_refuse(now),
            Found::Nothing { .. } if since.is_some() => self.read_since(now),
            Found::Nothing { .. } => Step::Read(self.freshness),
        }
    }

    fn after_setback(&mut self, setback: Setback, now: Duration) -> Step {
        self.probes = Probes::default();
        self.freshness = Freshness::Since(now);
        let outlook = self.outlook.as_mut().expect("a commit follows a reading");
        match setback {
            Setback::OverLimit => Step::Refuse(Refusal::OverLimit),
            Setback::KeyTaken => Step::LookUp,
            // A reading does not know when an identity that has no place was last served. The commit's word stands.
            Setback::NotItsTurn if !outlook.is_queued => {
                (outlook.share, outlook.is_fresh) = (Ok(Share::Wait), true);
                self.without_pods(now)
            }
            Setback::NotItsTurn | Setback::Outdated => self.after_race(now),
        }
    }

    fn after_race(&mut self, now: Duration) -> Step {
        self.lost_races += 1;
        // The pod's row may be locked by a process that is paused.
        match self.lost_races {
            0..=3 => self.read_since(now),
            races => Step::Pause(Duration::from_millis(races.into()).min(SHORT_POLL)),
        }
    }

    fn after_hooks(&mut self, pods: usize, prepared: usize, took: Duration, now: Duration) -> Step {
        let hooks = &mut self.hooks;
        if hooks.prepared == 0 {
            hooks.prepared_at = now;
        }
        (hooks.failed_rounds, hooks.failed_pods) = (hooks.failed_rounds + 1, hooks.failed_pods + pods);
        hooks.prepared = prepared;
        self.excused += took;
        let none_takes_it = prepared == 0 && hooks.failed_pods >= MOST_HOOK_FAILURES;
        if none_takes_it || hooks.failed_rounds >= MOST_HOOK_FAILURES {
            return Step::Refuse(Refusal::HookFailed(hooks.failed_pods));
        }
        self.read_since(now)
    }
}
