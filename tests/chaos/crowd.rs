//! The callers that keep the pools busy.

use std::cell::Cell;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::time::sleep;
use warmpod_tests::seconds;

use crate::bed::Bed;
use crate::caller::{Caller, Held};
use crate::pools::{HOOKED, PLAIN, Pool, TIGHT, WIDE};

const TTL: Duration = seconds(4);
const RENEW_EVERY: Duration = seconds(1);

/// How some callers behave. The times are means, and the fractions are chances for each lease.
#[derive(Clone, Copy)]
struct Habit {
    pool: Pool,
    callers: usize,
    hold: Duration,
    pause: Duration,
    /// It hangs up on a slow replica.
    hasty: bool,
    /// It visits the pod, and repeats the acquire.
    checks: f64,
    /// It reports a pod that is well.
    slanders: f64,
    abandons: f64,
}

/// Single-use callers are slow, or starting their pods would take the whole machine.
fn habits(hurried: usize, interval: Duration) -> [Habit; 5] {
    let slow = Habit {
        pool: PLAIN,
        callers: 2,
        hold: seconds(2),
        pause: seconds(3),
        hasty: false,
        checks: 1.0,
        slanders: 0.2,
        abandons: 0.1,
    };
    let fast = Habit {
        pool: WIDE,
        callers: hurried,
        hold: Duration::ZERO,
        pause: interval,
        hasty: true,
        checks: 0.05,
        slanders: 0.0,
        abandons: 0.002,
    };
    [
        slow,
        Habit { pool: HOOKED, callers: 1, hasty: true, ..slow },
        Habit { pool: WIDE, hold: seconds(8), pause: interval, slanders: 0.0, ..slow },
        fast,
        Habit { pool: TIGHT, callers: 4, hold: interval * 2, abandons: 0.0, ..fast },
    ]
}

/// Runs until `stop` is set and each caller is done with its lease. `hurried` of them pause for only `interval`.
pub async fn run(bed: &Bed<'_>, seed: u64, hurried: usize, interval: Duration, stop: &Cell<bool>) {
    let mut rng = StdRng::seed_from_u64(seed);
    let habits =
        habits(hurried, interval).into_iter().flat_map(|habit| std::iter::repeat_n(habit, habit.callers));
    let callers = habits.map(|habit| live(bed, habit, StdRng::from_rng(&mut rng), stop));
    FuturesUnordered::from_iter(callers).count().await;
}

async fn live(bed: &Bed<'_>, habit: Habit, mut rng: StdRng, stop: &Cell<bool>) {
    let mut caller = Caller::patient(bed).persisting(seconds(5));
    caller.deadline = habit.hasty.then_some(Duration::from_millis(400));
    while !stop.get() {
        // Or all would end up on the replica that failed least recently.
        if rng.random_bool(0.2) {
            caller.replica.set(rng.random_range(0..2));
        }
        match caller.acquire(habit.pool, TTL).await {
            Some(held) => work(bed, held, habit, &mut rng, stop).await,
            None => sleep(RENEW_EVERY).await,
        }
        sleep(habit.pause.mul_f64(rng.random_range(0.5..1.5))).await;
    }
}

async fn work(bed: &Bed<'_>, mut held: Held<'_>, habit: Habit, rng: &mut StdRng, stop: &Cell<bool>) {
    let done = bed.now() + habit.hold.mul_f64(rng.random_range(0.5..1.5));
    if rng.random_bool(habit.checks) {
        held.visit().await;
        held.repeat().await;
    }
    if rng.random_bool(habit.slanders) {
        held.report().await;
    }
    while bed.now() + RENEW_EVERY < done && !stop.get() {
        sleep(RENEW_EVERY).await;
        held.renew().await;
    }
    if bed.now() < done && !stop.get() {
        sleep(done.saturating_sub(bed.now())).await;
    }
    if !rng.random_bool(habit.abandons) {
        held.release().await;
    }
}
