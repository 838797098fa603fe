//! The sizes that are compared, each as a row.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde::Serialize;
use warmpod_model::sizing::{Outcome, Setup, Size, best_fixed, simulate};

use crate::rows::Row;

/// The fixed sizes that are shown, as multiples of the best.
const AROUND_BEST: [f64; 5] = [0.25, 0.5, 0.75, 1.0, 1.5];

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Tried {
    auto_warm: bool,
    warm: u32,
    hit_rate: f64,
    misses: usize,
    /// In pod-seconds.
    cost: f64,
    pods_started: usize,
    /// It is the smallest fixed size that reaches the hit rate.
    best_fixed: bool,
    note: String,
}

/// From the first call to the last, in seconds.
pub(super) fn length(calls: &[f64]) -> f64 {
    calls.last().zip(calls.first()).map_or(0.0, |(last, first)| last - first)
}

/// `floor` is autoWarm's `warm`, and `current` the size that the pool has.
pub(super) fn compare(
    calls: &[f64],
    setup: &Setup,
    hit_rate: f64,
    floor: u32,
    current: Option<u32>,
) -> Vec<Tried> {
    let best = best_fixed(calls, setup, hit_rate);
    let middle = best.map_or(setup.max, |(warm, _)| warm);
    let around = AROUND_BEST.map(|share| (share * f64::from(middle)).ceil() as u32);
    let named = current.into_iter().chain((floor > 0).then_some(floor));
    let fixed = BTreeSet::from_iter(around.into_iter().chain(named).map(|warm| warm.min(setup.max)));
    let row = |auto_warm, warm, outcome: Outcome, note| Tried {
        auto_warm,
        warm,
        hit_rate: outcome.hit_rate,
        misses: outcome.misses,
        cost: (outcome.cost * 1e3).round() / 1e3,
        pods_started: outcome.pods_started,
        best_fixed: !auto_warm && best.is_some_and(|(best, _)| best == warm),
        note,
    };
    let mut rows = Vec::from_iter(fixed.into_iter().map(|warm| {
        let note = match best {
            Some(_) if warm == middle => format!("the smallest fixed size that reaches {hit_rate}"),
            None if warm == middle => format!("no fixed size within max reaches {hit_rate}"),
            _ if current == Some(warm) => "the pool's warm".into(),
            _ => String::new(),
        };
        row(false, warm, simulate(calls, setup, Size::Fixed(warm)), note)
    }));
    let auto = simulate(calls, setup, Size::Auto { hit_rate, warm: floor });
    let short = (auto.hit_rate < hit_rate).then(|| format!("short of {hit_rate}"));
    let share = best
        .filter(|(_, best)| best.cost > 0.0)
        .map(|(warm, best)| format!("{:.2} times the cost of warm={warm}", auto.cost / best.cost));
    rows.push(row(true, floor, auto, Vec::from_iter(short.into_iter().chain(share)).join(", at ")));
    rows
}

impl Row for Tried {
    const PLURAL: &str = "sizes";
    const HEADER: &[&str] = &["SIZE", "HIT-RATE", "MISSES", "POD-SECONDS", "PODS-STARTED", "NOTE"];

    fn name(&self) -> String {
        if self.auto_warm { "autoWarm".into() } else { format!("warm={}", self.warm) }
    }

    fn cells(&self, _: SystemTime) -> Vec<String> {
        let (hit_rate, cost) = (format!("{:.4}", self.hit_rate), format!("{:.0}", self.cost));
        vec![
            self.name(),
            hit_rate,
            self.misses.to_string(),
            cost,
            self.pods_started.to_string(),
            self.note.clone(),
        ]
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Eight at once, every minute.
    fn batches() -> Vec<f64> {
        (0..80).map(|call| f64::from(call / 8) * 60.0).collect()
    }

    #[test]
    fn the_sizes_around_the_best_are_shown_with_those_that_were_named() {
        let rows = compare(&batches(), &Setup::new(Duration::from_secs(2)), 0.99, 9, Some(3));
        let names = Vec::from_iter(rows.iter().map(Row::name)).join(" ");
        assert_eq!(names, "warm=2 warm=3 warm=4 warm=6 warm=8 warm=9 warm=12 autoWarm");
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row.misses)), [60, 50, 40, 20, 0, 0, 0, 0]);
        assert_eq!(rows.iter().position(|row| row.best_fixed), Some(4));
    }

    #[test]
    fn a_hit_rate_that_max_rules_out_is_said_to_be_missed() {
        let rows =
            compare(&batches(), &Setup { max: 4, ..Setup::new(Duration::from_secs(2)) }, 0.99, 0, None);
        let notes = Vec::from_iter(rows.iter().map(|row| row.note.as_str()));
        assert_eq!(notes, ["", "", "", "no fixed size within max reaches 0.99", "short of 0.99"]);
    }
}
