mod policy;
mod replays;
mod simulation;
mod traces;

use std::time::Duration;

use super::*;

const START: Duration = Duration::from_secs(2);

const fn auto(hit_rate: f64) -> Size {
    Size::Auto { hit_rate, warm: 0 }
}
