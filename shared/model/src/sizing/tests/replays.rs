//! What the policy reaches and costs on generated calls.

use super::*;

/// Asserts that at most a quarter more calls miss than may, and returns the cost as a share of the best fixed size's.
#[track_caller]
fn reaches(calls: &[f64], setup: &Setup, hit_rate: f64) -> f64 {
    let outcome = simulate(calls, setup, auto(hit_rate));
    assert!(1.0 - outcome.hit_rate < 1.25 * (1.0 - hit_rate), "{outcome:?}");
    outcome.cost / best_fixed(calls, setup, hit_rate).unwrap().1.cost
}

#[test]
fn steady_calls_cost_little_more_than_the_best_fixed_size() {
    let cost = reaches(&Traffic::Steady.calls(2400.0, 7), &Setup::new(START), 0.99);
    assert!(cost < 1.15, "{cost}");
}

#[test]
fn calls_that_change_cost_much_less_than_the_best_fixed_size() {
    for (traffic, hit_rate) in [(Traffic::Steps, 0.99), (Traffic::OnOff, 0.9)] {
        let cost = reaches(&traffic.calls(2400.0, 7), &Setup::new(START), hit_rate);
        assert!(cost < 0.7, "{traffic:?}: {cost}");
    }
}

#[test]
fn batches_and_rare_calls_reach_the_hit_rate() {
    for (traffic, seconds) in [(Traffic::Batches, 2400.0), (Traffic::Sparse, 20_000.0)] {
        let cost = reaches(&traffic.calls(seconds, 7), &Setup::new(START), 0.95);
        assert!(cost < 1.5, "{traffic:?}: {cost}");
    }
}

#[test]
fn start_times_from_milliseconds_to_minutes_are_learned() {
    for (start, seconds, slower) in [(0.01, 600.0, 1.0), (120.0, 1200.0, 60.0)] {
        let calls = Vec::from_iter(Traffic::Steady.calls(seconds, 7).iter().map(|at| at * slower));
        let cost = reaches(&calls, &Setup::new(Duration::from_secs_f64(start)), 0.95);
        assert!(cost < 1.3, "{start}: {cost}");
    }
}

#[test]
fn plans_that_are_slower_than_it_assumes_are_made_up_for() {
    let setup = Setup { lag: Duration::from_secs(1), ..Setup::new(Duration::from_millis(200)) };
    reaches(&Traffic::Steps.calls(1800.0, 7), &setup, 0.99);
}

#[test]
fn a_recycling_pool_counts_on_the_pods_that_come_back() {
    let calls = Traffic::Steady.calls(1200.0, 7);
    let (hold, reset) = (Duration::from_millis(200), Some(Duration::from_millis(20)));
    let setup = Setup { hold, reset, max_uses: 1_000_000, ..Setup::new(Duration::from_secs(10)) };
    let outcome = simulate(&calls, &setup, auto(0.95));
    assert!(outcome.hit_rate > 0.94, "{outcome:?}");
    // Without them it would keep about 12 pods free, and start one for each call.
    assert!(outcome.cost / 1200.0 < 6.0 && outcome.pods_started < calls.len() / 20, "{outcome:?}");
}
