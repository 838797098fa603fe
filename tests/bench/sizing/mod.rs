//! `autoWarm` against the best fixed size, in the simulator.

mod plot;

use std::path::Path;
use std::time::Duration;

use warmpod_model::sizing::{Outcome, Setup, Size, Traffic, best_fixed, parse_trace, simulate};

use crate::{ARGS, figure, size, target};

const HIT_RATE: f64 = 0.99;
const TOLERANCE: f64 = 0.005;
const START: Duration = Duration::from_secs(2);
/// The most that a trace of this name may cost, as a share of the best fixed size.
const COST_TARGETS: [(&str, f64); 2] = [("bursty", 0.7), ("steady", 1.1)];

pub fn measure() -> bool {
    generated();
    let mut traces = Vec::from_iter(ARGS.trace.iter().map(|file| read(file)));
    if traces.is_empty() {
        println!(
            "  the targets for bursty.txt and steady.txt are not measured; give those files with --trace"
        );
    }
    let missed = traces.iter().filter(|(name, calls)| !judge(name, calls)).count();
    if let Some(file) = &ARGS.sizing_plot {
        if traces.is_empty() {
            traces
                .extend([Traffic::Bursts, Traffic::Wave].map(|it| (format!("{it:?}"), it.calls(3600.0, 1))));
        }
        std::fs::write(file, plot::draw(&traces, &Setup::new(START))).expect("the plot can be written");
    }
    missed == 0
}

fn read(file: &Path) -> (String, Vec<f64>) {
    let text = std::fs::read_to_string(file).map_err(|error| error.to_string());
    let calls = text.and_then(|text| parse_trace(&text));
    let calls = calls.unwrap_or_else(|error| panic!("cannot read {}: {error}", file.display()));
    (file.file_stem().unwrap_or_default().display().to_string(), calls)
}

/// The automatic size's outcome, and the best fixed size with its own.
fn compare(calls: &[f64], setup: &Setup, hit_rate: f64) -> (Outcome, (u32, Outcome)) {
    let best = best_fixed(calls, setup, hit_rate).expect("some fixed size reaches the hit rate");
    (simulate(calls, setup, Size::Auto { hit_rate, warm: 0 }), best)
}

fn judge(name: &str, calls: &[f64]) -> bool {
    println!("{name}: {} calls, a start of {START:?}, a hitRate of {HIT_RATE}", calls.len());
    let (auto, (warm, fixed)) = compare(calls, &Setup::new(START), HIT_RATE);
    figure(&format!("the best fixed size, {warm}: hit rate"), format!("{:.4}", fixed.hit_rate));
    figure("its cost, in pod-seconds", format!("{:.0}", fixed.cost));
    figure("autoWarm's cost, in pod-seconds", format!("{:.0}", auto.cost));
    let (within, is_near) =
        (format!("{HIT_RATE} within {TOLERANCE}"), (auto.hit_rate - HIT_RATE).abs() <= TOLERANCE);
    let reached = target("autoWarm's hit rate", format!("{:.4}", auto.hit_rate), &within, is_near);
    let (what, share) = ("its cost, as a share of the best fixed size's", auto.cost / fixed.cost);
    match COST_TARGETS.iter().find(|(trace, _)| *trace == name) {
        Some((_, most)) => {
            target(what, format!("{share:.2}"), &format!("at most {most}"), share <= *most) && reached
        }
        None => {
            figure(what, format!("{share:.2}"));
            reached
        }
    }
}

/// Seeds from 101, since the policy was developed on the first few.
fn generated() {
    let (seeds, hour) = (size(5, 1), size(3600.0, 120.0));
    let start = |millis| Setup::new(Duration::from_millis(millis));
    let recycling =
        Setup { hold: Duration::from_secs(1), reset: Some(Duration::from_millis(20)), ..start(2000) };
    let cases = [
        ("2s, 0.99", start(2000), 0.99, hour),
        ("8 hours", start(2000), 0.99, 8.0 * hour),
        ("0.9", start(2000), 0.9, hour),
        ("0.999", start(2000), 0.999, hour),
        ("100ms", start(100), 0.99, hour),
        ("20s", start(20_000), 0.99, hour),
        ("20s, 8 hours", start(20_000), 0.99, 8.0 * hour),
        ("recycling", recycling, 0.99, hour),
    ];
    println!(
        "Generated calls: autoWarm's hit rate, and its cost as a share of the best fixed size's; means of {seeds} seeds."
    );
    println!(
        "An hour, a start of 2s and a hitRate of 0.99, but for what a column names. Recycled leases are held for 1s."
    );
    println!("  {:<14}{}", "", String::from_iter(cases.map(|(name, ..)| format!("{name:>15}"))));
    for traffic in Traffic::ALL {
        let cells = cases.map(|(_, setup, hit_rate, seconds)| {
            let (mut reached, mut share) = (0.0, 0.0);
            for seed in 101..101 + seeds {
                let (auto, (_, fixed)) = compare(&traffic.calls(seconds, seed), &setup, hit_rate);
                reached += auto.hit_rate / seeds as f64;
                share += auto.cost / fixed.cost / seeds as f64;
            }
            format!("{reached:>10.4} {share:.2}")
        });
        println!("  {:<14}{}", format!("{traffic:?}"), String::from_iter(cells));
    }
}
