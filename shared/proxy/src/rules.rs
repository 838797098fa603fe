//! When to keep a lease, when to ask for more, and when to try a call again.

use std::time::Duration;

use tokio::time::Instant;
use warmpod_client::{Ending, Reason};

use crate::Retry;

/// A lease that others want still serves this long from its grant, so that taking turns costs little.
const TURN: Duration = Duration::from_millis(500);
/// A lease that others want is idle after this, which is longer than the gap between a caller's calls.
pub const MOMENT: Duration = Duration::from_millis(25);
const MOST_ACQUIRES: usize = 512;
/// So that a call which crashes its pod does not go through the whole pool.
const DECLARED_REPEATS: u32 = 3;

/// What is known of a lease.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Standing {
    pub granted: Instant,
    pub ttl: Duration,
    pub ending: Option<Ending>,
    /// It may have expired after this, and its slot be another's.
    pub sure_until: Instant,
    /// It takes no new call, whatever is heard later.
    pub spent: bool,
    pub wanted: bool,
    pub silent: bool,
    pub ended: bool,
    /// When its pod last fell under suspicion. No older connection is used again.
    pub doubted: Option<Instant>,
}

impl Standing {
    pub fn new(now: Instant, ttl: Duration) -> Standing {
        let sure_until = now + ttl;
        Standing {
            granted: now,
            ttl,
            ending: None,
            sure_until,
            spent: false,
            wanted: false,
            silent: false,
            ended: false,
            doubted: None,
        }
    }

    pub fn is_usable(&self, now: Instant) -> bool {
        !self.spent && !self.ended && now < self.sure_until
    }

    /// Whether to keep a lease that has carried no call for `idle`.
    pub fn is_worth_keeping(&self, now: Instant, idle: Duration, idle_limit: Duration) -> bool {
        let yields = self.wanted && (idle >= MOMENT || now >= self.granted + TURN);
        self.is_usable(now) && self.doubted.is_none() && !yields && idle < idle_limit
    }

    pub fn trusts_connection(&self, opened: Instant) -> bool {
        !self.silent && !self.ended && self.doubted.is_none_or(|doubted| doubted < opened)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Shape {
    #[default]
    Unknown,
    SingleUse,
    /// With this many slots at its `max`.
    Shared(usize),
}

impl Shape {
    pub fn of(slots: u32, max: u32) -> Shape {
        match (slots, max) {
            // It is invalid or switched off, and an acquire will say which.
            (_, 0) => Shape::Unknown,
            (0, _) => Shape::SingleUse,
            _ => Shape::Shared((slots as usize).saturating_mul(max as usize)),
        }
    }

    /// How many more acquires to start. One whose caller has left serves the next, so no demand counts twice.
    /// None asks for a slot that cannot exist: it would only make the proxy's own leases wanted.
    pub fn missing(self, waiting: usize, held: usize, acquiring: usize) -> usize {
        let room = match self {
            Shape::Unknown => MOST_ACQUIRES,
            Shape::SingleUse => 0,
            Shape::Shared(slots) => slots.saturating_sub(held).min(MOST_ACQUIRES),
        };
        waiting.min(room).saturating_sub(acquiring)
    }
}

/// How many of the waiting callers get an acquire, after the latest refusal. One beyond `maxPerCaller` is refused at
/// once instead of waiting in the pool's queue, so a single acquire asks again for all of them.
pub fn demand(waiting: usize, refusal: Option<Reason>) -> usize {
    if refusal == Some(Reason::CallerAtMax) { waiting.min(1) } else { waiting }
}

/// Whether callers go on waiting after an acquire is refused. A lease that is held will come free.
pub fn is_worth_waiting(reason: Reason, held: usize) -> bool {
    let shortage = matches!(
        reason,
        Reason::PoolStarting
            | Reason::PoolAtMax
            | Reason::CallerAtMax
            | Reason::PoolUnhealthy
            | Reason::QueueFull
    );
    shortage || (held > 0 && reason.retry_after().is_some())
}

impl Retry {
    /// How often a call that may have reached its pod is sent again.
    pub(crate) fn repeats(self, declared_safe: bool) -> u32 {
        match self {
            Retry::AsDeclared if declared_safe => DECLARED_REPEATS,
            Retry::AsDeclared => 0,
            Retry::Repeat(times) => times,
        }
    }
}

/// The pause after so many tries have reached no pod, or `None` to give up. The pauses outlast the lag of a
/// node's rules for a new Service.
pub fn pause_after(misses: u32, can_fail_over: bool) -> Option<Duration> {
    let most = if can_fail_over { 10 } else { 4 };
    (misses < most).then(|| (MOMENT * ((1 << misses) - 2)).min(Duration::from_secs(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ZERO: Duration = Duration::ZERO;
    const LIMIT: Duration = Duration::from_secs(5);
    const TTL: Duration = Duration::from_secs(60);

    #[test]
    fn a_lease_is_kept_while_it_is_used_and_renewed() {
        let now = Instant::now();
        let lease = Standing::new(now, TTL);
        assert!(lease.is_worth_keeping(now + TTL / 2, LIMIT / 2, LIMIT));
        assert!(!lease.is_worth_keeping(now + TTL / 2, LIMIT, LIMIT));
        assert!(!lease.is_worth_keeping(now + TTL, ZERO, LIMIT));
        for unfit in [
            Standing { spent: true, ..lease },
            Standing { ended: true, ..lease },
            Standing { doubted: Some(now), ..lease },
        ] {
            assert!(!unfit.is_worth_keeping(now, ZERO, LIMIT));
        }
    }

    #[test]
    fn a_wanted_lease_goes_when_idle_or_after_its_turn() {
        let now = Instant::now();
        let lease = Standing { wanted: true, ..Standing::new(now, TTL) };
        assert!(lease.is_worth_keeping(now + TURN / 2, ZERO, LIMIT));
        assert!(!lease.is_worth_keeping(now + TURN / 2, MOMENT, LIMIT));
        assert!(!lease.is_worth_keeping(now + TURN, ZERO, LIMIT));
    }

    #[test]
    fn a_connection_from_before_a_suspicion_is_never_trusted_again() {
        let now = Instant::now();
        let cleared = Standing { doubted: Some(now + TURN), ..Standing::new(now, TTL) };
        assert!(!cleared.trusts_connection(now) && cleared.trusts_connection(now + LIMIT));
        assert!(!Standing { silent: true, ..cleared }.trusts_connection(now + LIMIT));
    }

    #[test]
    fn demand_counts_once_and_only_for_slots_that_can_exist() {
        let shape = Shape::of(4, 2);
        assert_eq!(shape.missing(5, 0, 0), 5);
        assert_eq!(shape.missing(1, 0, 1), 0);
        assert_eq!(shape.missing(50, 5, 1), 2);
        assert_eq!(shape.missing(50, 8, 0), 0);
        assert_eq!(Shape::of(0, 2).missing(5, 0, 0), 0);
        assert_eq!(Shape::of(0, 0).missing(5000, 0, 0), MOST_ACQUIRES);
    }

    #[test]
    fn at_max_per_caller_the_callers_wait_and_one_acquire_asks_for_all() {
        // Another replica, which has the same identity, may hold all of the leases.
        assert!(is_worth_waiting(Reason::CallerAtMax, 0));
        assert_eq!([0, 500].map(|waiting| demand(waiting, Some(Reason::CallerAtMax))), [0, 1]);
        assert_eq!([None, Some(Reason::PoolAtMax)].map(|refusal| demand(500, refusal)), [500, 500]);
    }

    #[test]
    fn an_outage_fails_only_the_callers_whom_no_held_lease_can_serve() {
        assert!(is_worth_waiting(Reason::PoolStarting, 0) && is_worth_waiting(Reason::Unreachable, 1));
        assert!(!is_worth_waiting(Reason::Unreachable, 0) && !is_worth_waiting(Reason::PoolDeleting, 1));
    }

    #[test]
    fn the_first_failover_is_immediate_and_the_tries_end() {
        assert_eq!(pause_after(1, true), Some(ZERO));
        assert_eq!(pause_after(9, true), Some(Duration::from_secs(1)));
        assert_eq!((pause_after(10, true), pause_after(4, false)), (None, None));
    }
}
