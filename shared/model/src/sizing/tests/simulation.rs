//! The simulated pool, against figures that can be worked out without it.

use super::*;

fn prompt() -> Setup {
    Setup { lag: Duration::ZERO, ..Setup::new(START) }
}

#[test]
fn a_miss_waits_for_the_next_pod_and_the_pool_refills_behind_it() {
    // The pods that the first two calls cause are ready at 2 and 3. The waiter takes one, and the other idles until 10.
    let outcome = simulate(&[0.0, 1.0, 10.0], &prompt(), Size::Fixed(1));
    assert_eq!((outcome.misses, outcome.cost, outcome.pods_started), (1, 7.0, 3));
}

#[test]
fn a_fixed_size_hits_as_often_as_queueing_theory_says() {
    let calls = Traffic::Steady.calls(4000.0, 1);
    let outcome = simulate(&calls, &prompt(), Size::Fixed(14));
    // A Poisson count with a mean of 10 is below 14 with a chance of 0.8645, and below it by 4.187 on average.
    assert!((outcome.hit_rate - 0.8645).abs() < 0.015, "{outcome:?}");
    assert!((outcome.cost / 4000.0 - 4.187).abs() < 0.2, "{outcome:?}");
}

#[test]
fn the_best_fixed_size_is_the_smallest_that_reaches_the_hit_rate() {
    let calls = Vec::from_iter((0..130).map(|call| f64::from(call / 13) * 60.0));
    let best = |setup: &Setup, hit_rate| best_fixed(&calls, setup, hit_rate).map(|(warm, _)| warm);
    assert_eq!(best(&prompt(), 0.99), Some(13));
    assert_eq!(best(&prompt(), 0.5), Some(7));
    assert_eq!(best(&Setup { max: 12, ..prompt() }, 0.99), None);
}

#[test]
fn held_pods_count_against_max() {
    let setup = Setup { hold: Duration::from_secs(100), max: 2, ..prompt() };
    assert_eq!(simulate(&[0.0, 10.0, 20.0, 300.0], &setup, Size::Fixed(1)).misses, 1);
}

#[test]
fn a_recycled_pod_is_replaced_after_its_last_use() {
    let calls = Vec::from_iter((0..100).map(|call| f64::from(call) * 5.0));
    let setup = Setup { reset: Some(Duration::from_millis(20)), max_uses: 10, ..prompt() };
    let outcome = simulate(&calls, &setup, Size::Fixed(1));
    assert_eq!((outcome.misses, outcome.pods_started), (0, 10));
}
