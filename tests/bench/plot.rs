//! Cumulative distributions of latency, as an SVG with one panel for each pace.

use std::time::Duration;

use crate::samples::Samples;

pub const COLOURS: [&str; 3] = ["#777777", "#0072b2", "#d55e00"];
const WIDTH: f64 = 720.0;
pub const LEFT: f64 = 56.0;
pub const RIGHT: f64 = WIDTH - 28.0;
pub const LEGEND_HEIGHT: f64 = 36.0;
const PANEL_HEIGHT: f64 = 190.0;
const PLOT_HEIGHT: f64 = 130.0;

/// A logarithmic axis, between two round numbers of milliseconds.
struct Axis {
    ticks: Vec<f64>,
}

impl Axis {
    fn spanning(low: f64, high: f64) -> Axis {
        // In microseconds first, so that each prints as a short decimal.
        let round =
            (1..8).flat_map(|power| [1, 2, 5].map(|digit| f64::from(digit * 10_u32.pow(power)) / 1e3));
        let mut ticks: Vec<f64> = round.collect();
        let first = ticks.iter().rposition(|tick| *tick < low).unwrap_or(0);
        ticks.truncate(ticks.iter().position(|tick| *tick > high).map_or(ticks.len(), |last| last + 1));
        Axis { ticks: ticks.split_off(first) }
    }

    fn x(&self, millis: f64) -> f64 {
        let (low, high) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        LEFT + (RIGHT - LEFT) * (millis / low).ln() / (high / low).ln()
    }
}

fn millis(span: Duration) -> f64 {
    span.as_secs_f64() * 1e3
}

pub fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" {attributes}>{words}</text>"#)
}

pub fn grid(path: &str) -> String {
    format!(r##"<path d="{path}" stroke="#e2e2e2"/>"##)
}

pub fn draw(names: [&str; 3], panels: &[(&str, [&Samples; 3])]) -> String {
    let at =
        |percent| panels.iter().flat_map(|(_, series)| series).map(move |it| millis(it.percentile(percent)));
    let axis = Axis::spanning(at(0).fold(f64::MAX, f64::min), at(100).fold(0.0, f64::max));
    let top = |index: usize| LEGEND_HEIGHT + PANEL_HEIGHT * index as f64;
    let drawn = panels
        .iter()
        .enumerate()
        .flat_map(|(index, (title, series))| panel(&axis, top(index), title, series));
    document(top(panels.len()), &names, drawn)
}

/// With a legend that gives each name one of the [`COLOURS`].
pub fn document(height: f64, names: &[&str], panels: impl Iterator<Item = String>) -> String {
    let mut svg = vec![
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#222222">"##
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
    ];
    for (index, (name, colour)) in names.iter().zip(COLOURS).enumerate() {
        let x = LEFT + (RIGHT - LEFT) * index as f64 / 3.0;
        svg.push(format!(r#"<path d="M{x:.0} 18h20" stroke="{colour}" stroke-width="3"/>"#));
        svg.push(text(x + 26.0, 22.0, r#"text-anchor="start""#, name));
    }
    svg.extend(panels);
    svg.join("\n") + "\n</svg>\n"
}

fn panel(axis: &Axis, top: f64, title: &str, series: &[&Samples; 3]) -> Vec<String> {
    let y = |share: f64| top + 28.0 + PLOT_HEIGHT * (1.0 - share);
    let title = format!("Share of calls done within a time, {title} ({} calls each)", series[0].count());
    let mut svg = vec![text(LEFT, top + 16.0, r#"font-weight="bold""#, &title)];
    for tick in &axis.ticks {
        svg.push(grid(&format!("M{:.0} {}v{PLOT_HEIGHT}", axis.x(*tick), y(1.0))));
        svg.push(text(axis.x(*tick), y(0.0) + 16.0, r#"text-anchor="middle""#, &format!("{tick} ms")));
    }
    for share in [0.0, 0.5, 1.0] {
        svg.push(grid(&format!("M{LEFT} {}H{RIGHT}", y(share))));
        svg.push(text(LEFT - 6.0, y(share) + 4.0, r#"text-anchor="end""#, &format!("{}%", share * 100.0)));
    }
    // Each median is written on a line of its own, since two may be close.
    for ((samples, colour), below) in series.iter().zip(COLOURS).zip([43.0, 29.0, 15.0]) {
        let mut path = format!("M{:.1} {}", axis.x(millis(samples.percentile(0))), y(0.0));
        for (index, took) in samples.sorted().into_iter().enumerate() {
            path += &format!(
                "H{:.1}V{:.1}",
                axis.x(millis(took)),
                y((index + 1) as f64 / samples.count() as f64)
            );
        }
        svg.push(format!(r#"<path d="{path}" fill="none" stroke="{colour}" stroke-width="2"/>"#));
        let median = millis(samples.percentile(50));
        let (x, y) = (axis.x(median), y(0.5));
        svg.push(format!(r#"<circle cx="{x:.1}" cy="{y}" r="3.5" fill="{colour}"/>"#));
        svg.push(text(x + 6.0, y + below, &format!(r#"fill="{colour}""#), &format!("{median:.2} ms")));
    }
    svg
}
