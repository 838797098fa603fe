//! Why a pool aims where it does, in words that seldom change, since each change is a write of its status.

use serde::{Deserialize, Serialize};

use super::demand::ABANDONED;

/// The figures that were last named. Each stays until the true one is well away from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stated {
    rate: f64,
    /// The pods that a burst takes, if calls come in bursts.
    burst: Option<f64>,
}

impl Stated {
    /// `rate` is in calls a second, and `burst` in calls within `span` seconds.
    pub fn follow(&mut self, rate: f64, burst: f64, span: f64) {
        let follow =
            |stated: f64, now: f64| if (stated / 1.5..=stated * 1.5).contains(&now) { stated } else { now };
        self.rate = follow(self.rate, rate);
        // An independent call meets the mean number of others, and itself.
        let is_bursty = burst > (rate * span + 1.0) * if self.burst.is_some() { 1.5 } else { 2.0 };
        self.burst = is_bursty.then(|| follow(self.burst.unwrap_or(burst), burst));
    }

    /// `quiet` is the seconds since the latest call.
    pub fn reason(&self, quiet: Option<f64>) -> String {
        let rate = show_rate(self.rate);
        match (quiet, self.burst.map(rounded)) {
            (None, _) => "no acquire has come yet".into(),
            (Some(ABANDONED..), _) => "no acquire has come for a day".into(),
            (Some(600.0..), _) => "no acquire has come for over 10 minutes".into(),
            (_, Some(pods)) => {
                format!("acquires come at about {rate}, in bursts that take about {pods} pods")
            }
            (_, None) => format!("acquires come at about {rate}"),
        }
    }
}

fn show_rate(per_second: f64) -> String {
    match per_second * 60.0 {
        60.0.. => format!("{} a second", rounded(per_second)),
        per_minute @ 1.0.. => format!("{} a minute", rounded(per_minute)),
        per_minute => format!("{} an hour", rounded(per_minute * 60.0)),
    }
}

/// To one significant digit, and at least 1.
fn rounded(figure: f64) -> f64 {
    let scale = 10_f64.powf(figure.max(1.0).log10().floor());
    (figure.max(1.0) / scale).round() * scale
}
