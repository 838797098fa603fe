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
use crate::caller::{Caller, Held, HeldBatch};
use crate::habits::Habit;

const TTL: Duration = seconds(4);
const RENEW_EVERY: Duration = seconds(1);

/// Runs until `stop` is set and each caller is done with its leases.
pub async fn run(bed: &Bed<'_>, seed: u64, habits: &[Habit], stop: &Cell<bool>) {
    let mut rng = StdRng::seed_from_u64(seed);
    let habits = habits.iter().flat_map(|habit| std::iter::repeat_n(*habit, habit.callers));
    let callers = habits.map(|habit| live(bed, habit, StdRng::from_rng(&mut rng), stop));
    FuturesUnordered::from_iter(callers).count().await;
}

async fn live(bed: &Bed<'_>, habit: Habit, mut rng: StdRng, stop: &Cell<bool>) {
    let mut caller = Caller::patient(bed).persisting(seconds(5));
    caller.deadline = habit.hasty.then_some(Duration::from_millis(400));
    (caller.identity, caller.priority) = (bed.identity(habit.identity), habit.priority);
    caller.labels = habit.labels;
    while !stop.get() {
        // Or all would end up on the replica that failed least recently.
        if rng.random_bool(0.2) {
            caller.replica.set(rng.random_range(0..2));
        }
        match habit.batch {
            None => match caller.acquire(habit.pool, TTL).await {
                Some(held) => work(bed, held, habit, &mut rng, stop).await,
                None => sleep(RENEW_EVERY).await,
            },
            Some(most) => {
                let count = rng.random_range(1..=most);
                match caller.acquire_many(habit.pool, count, rng.random_range(1..=count), TTL).await {
                    Some(held) => work_on_batch(bed, held, habit, &mut rng, stop).await,
                    None => sleep(RENEW_EVERY).await,
                }
            }
        }
        sleep(habit.pause.mul_f64(rng.random_range(0.5..1.5))).await;
    }
}

async fn work(bed: &Bed<'_>, mut held: Held<'_>, habit: Habit, rng: &mut StdRng, stop: &Cell<bool>) {
    let done = bed.now() + habit.hold.mul_f64(rng.random_range(0.5..1.5));
    if habit.pool.recycles() {
        held.move_in().await;
    }
    if rng.random_bool(habit.checks) {
        held.visit().await;
        held.repeat().await;
    }
    if rng.random_bool(habit.slanders) {
        held.report().await;
    }
    keep_until(bed, done, stop, async || held.renew().await).await;
    if rng.random_bool(habit.discards) {
        held.discard().await;
    } else if !rng.random_bool(habit.abandons) {
        held.release().await;
    }
}

async fn work_on_batch(
    bed: &Bed<'_>,
    mut held: HeldBatch<'_>,
    habit: Habit,
    rng: &mut StdRng,
    stop: &Cell<bool>,
) {
    let done = bed.now() + habit.hold.mul_f64(rng.random_range(0.5..1.5));
    if rng.random_bool(habit.checks) {
        held.visit().await;
        held.repeat().await;
        held.renew().await;
    }
    keep_until(bed, done, stop, async || held.renew().await).await;
    if !rng.random_bool(habit.abandons) {
        held.release().await;
    }
}

async fn keep_until(bed: &Bed<'_>, done: Duration, stop: &Cell<bool>, mut renew: impl AsyncFnMut()) {
    while bed.now() + RENEW_EVERY < done && !stop.get() {
        sleep(RENEW_EVERY).await;
        renew().await;
    }
    if bed.now() < done && !stop.get() {
        sleep(done.saturating_sub(bed.now())).await;
    }
}
