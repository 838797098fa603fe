//! Calls by one caller, one after another.

use std::ops::Range;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::samples::Samples;

/// The calls at the start of every series that are not counted.
pub const WARM_UP: usize = 2;
pub const PAUSE: Duration = Duration::from_millis(50);

pub struct Spacing {
    pub name: &'static str,
    pause: Duration,
    /// Which of a round's pods it calls.
    pub pods: Range<usize>,
}

impl Spacing {
    /// Each with how many calls it counts in a round.
    pub fn both(back_to_back: usize, apart: usize) -> [Spacing; 2] {
        let first = Spacing::back_to_back(back_to_back);
        let pods = first.pods.end..first.pods.end + WARM_UP + apart;
        [first, Spacing { name: "50 ms apart", pause: PAUSE, pods }]
    }

    pub fn back_to_back(count: usize) -> Spacing {
        Spacing { name: "back to back", pause: Duration::ZERO, pods: 0..WARM_UP + count }
    }

    pub async fn run(&self, samples: &mut Samples, mut call: impl AsyncFnMut(usize)) {
        for (calls_before, index) in self.pods.clone().enumerate() {
            let began = Instant::now();
            call(index).await;
            if calls_before >= WARM_UP {
                samples.add(began.elapsed());
            }
            // Even a sleep of nothing waits for the timer's next tick.
            if !self.pause.is_zero() {
                sleep(self.pause).await;
            }
        }
    }
}
