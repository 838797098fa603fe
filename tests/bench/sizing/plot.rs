//! Cost against hit rate, as an SVG with one panel for each trace.

use warmpod_model::sizing::{Outcome, Setup, Size, best_fixed, simulate};

use crate::plot::{COLOURS, LEFT, LEGEND_HEIGHT, RIGHT, document, grid, text};

const PANEL_HEIGHT: f64 = 250.0;
const PLOT_HEIGHT: f64 = 190.0;
const HIT_RATES: [f64; 6] = [0.8, 0.9, 0.95, 0.98, 0.99, 0.995];
/// The axis is logarithmic in the share that misses.
const AXIS: (f64, f64) = (0.75, 0.998);

pub fn draw(traces: &[(String, Vec<f64>)], setup: &Setup) -> String {
    let top = |index: usize| LEGEND_HEIGHT + PANEL_HEIGHT * index as f64;
    let panels =
        traces.iter().enumerate().flat_map(|(index, (name, calls))| panel(top(index), name, calls, setup));
    document(top(traces.len()), &["A fixed warm", "autoWarm, with its hitRate"], panels)
}

fn x(hit_rate: f64) -> f64 {
    let from_left = |hit_rate: f64| ((1.0 - AXIS.0) / (1.0 - hit_rate)).ln();
    LEFT + (RIGHT - LEFT) * from_left(hit_rate) / from_left(AXIS.1)
}

fn panel(top: f64, name: &str, calls: &[f64], setup: &Setup) -> Vec<String> {
    let is_shown = |outcome: &Outcome| (AXIS.0..=AXIS.1).contains(&outcome.hit_rate);
    let largest = best_fixed(calls, setup, AXIS.1).map_or(setup.max, |(warm, _)| warm);
    let sizes = (1..=largest).step_by(1 + largest as usize / 200);
    let fixed = Vec::from_iter(sizes.map(|warm| simulate(calls, setup, Size::Fixed(warm))).filter(is_shown));
    let auto = HIT_RATES.map(|hit_rate| (hit_rate, simulate(calls, setup, Size::Auto { hit_rate, warm: 0 })));
    let (goals, auto): (Vec<f64>, Vec<Outcome>) = auto.into_iter().filter(|(_, it)| is_shown(it)).unzip();

    let seconds = calls[calls.len() - 1] - calls[0];
    let highest = fixed.iter().chain(&auto).map(|it| it.cost / seconds).fold(1.0, f64::max);
    let mut steps = (0..5).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(power)));
    let step = steps.find(|step| highest <= 6.0 * step).unwrap_or(highest);
    let lines = (highest / step).ceil();
    let y = |pods: f64| top + 28.0 + PLOT_HEIGHT * (1.0 - pods / (lines * step));

    let name = name.replace('&', "&amp;").replace('<', "&lt;");
    let title = format!(
        "{name}: mean idle pods against the hit rate reached ({} calls, a start of {:?})",
        calls.len(),
        setup.start
    );
    let mut svg = vec![text(LEFT, top + 16.0, r#"font-weight="bold""#, &title)];
    for hit_rate in HIT_RATES {
        svg.push(grid(&format!("M{:.0} {}v{PLOT_HEIGHT}", x(hit_rate), top + 28.0)));
        svg.push(text(x(hit_rate), y(0.0) + 16.0, r#"text-anchor="middle""#, &hit_rate.to_string()));
    }
    for pods in (0..=lines as u32).map(|line| f64::from(line) * step) {
        svg.push(grid(&format!("M{LEFT} {:.0}H{RIGHT}", y(pods))));
        svg.push(text(LEFT - 6.0, y(pods) + 4.0, r#"text-anchor="end""#, &pods.to_string()));
    }
    let place = |outcome: &Outcome| (x(outcome.hit_rate), y(outcome.cost / seconds));
    for (outcomes, colour) in [&fixed, &auto].into_iter().zip(COLOURS) {
        let points = String::from_iter(outcomes.iter().map(place).map(|(x, y)| format!("{x:.1},{y:.1} ")));
        svg.push(format!(r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#));
    }
    for (goal, (x, y)) in goals.iter().zip(auto.iter().map(place)) {
        svg.push(format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3.5" fill="{}"/>"#, COLOURS[1]));
        svg.push(text(x + 4.0, y + 15.0, &format!(r#"fill="{}""#, COLOURS[1]), &goal.to_string()));
    }
    svg
}
