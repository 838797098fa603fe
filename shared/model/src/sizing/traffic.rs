//! Generated times of calls, of the kinds that a size must cope with. The same seed gives the same calls.

use std::f64::consts::TAU;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// Independent calls, 5 a second.
    Steady,
    /// 10 a second for about 30 s, then none for about 90 s.
    OnOff,
    /// Bursts of about 20 s, a minute apart, whose rates differ widely around 6 a second.
    Bursts,
    /// From 0.5 to 9.5 a second and back, every hour.
    Wave,
    /// Each call brings on 0.9 others, about 3 s later.
    SelfExciting,
    /// 1 to 20 calls at once, about every 10 s.
    Batches,
    /// 1, 20, 4 and 10 a second, for 10 minutes each.
    Steps,
    /// About one a minute.
    Sparse,
}

impl Traffic {
    pub const ALL: [Traffic; 8] = {
        use Traffic::*;
        [Steady, OnOff, Bursts, Wave, SelfExciting, Batches, Steps, Sparse]
    };

    /// Sorted, in seconds.
    pub fn calls(self, seconds: f64, seed: u64) -> Vec<f64> {
        let mut dice = Dice(seed);
        let mut calls = match self {
            Traffic::Steady => dice.poisson(5.0, 0.0, seconds),
            Traffic::Sparse => dice.poisson(1.0 / 60.0, 0.0, seconds),
            Traffic::OnOff => dice.bursts(30.0, 90.0, seconds, |_| 10.0),
            Traffic::Bursts => dice.bursts(20.0, 60.0, seconds, |dice| 6.0 * (0.8 * dice.normal()).exp()),
            Traffic::Wave => dice.varying(seconds, |at| 5.0 - 4.5 * (TAU * at / 3600.0).cos()),
            Traffic::Steps => dice.varying(seconds, |at| [1.0, 20.0, 4.0, 10.0][(at / 600.0) as usize % 4]),
            Traffic::SelfExciting => {
                let (mut calls, mut parent) = (dice.poisson(0.3, 0.0, seconds), 0);
                while let Some(at) = calls.get(parent).copied() {
                    for _ in dice.poisson(0.9, 0.0, 1.0) {
                        calls.push(at + dice.wait(3.0));
                    }
                    parent += 1;
                }
                calls
            }
            Traffic::Batches => {
                let times = dice.poisson(0.1, 0.0, seconds).into_iter();
                times.flat_map(|at| vec![at; 1 + (20.0 * dice.uniform()) as usize]).collect()
            }
        };
        calls.retain(|at| *at < seconds);
        calls.sort_by(f64::total_cmp);
        calls
    }
}

/// SplitMix64, since the figures of a seed must not change with a library's version.
struct Dice(u64);

impl Dice {
    /// Strictly between 0 and 1.
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((bits ^ (bits >> 31)) >> 12) as f64 + 0.5) / (1_u64 << 52) as f64
    }

    fn wait(&mut self, mean: f64) -> f64 {
        -mean * self.uniform().ln()
    }

    fn normal(&mut self) -> f64 {
        self.wait(2.0).sqrt() * (TAU * self.uniform()).cos()
    }

    fn poisson(&mut self, rate: f64, from: f64, to: f64) -> Vec<f64> {
        let times = std::iter::successors(Some(from), |at| Some(at + self.wait(1.0 / rate)));
        times.skip(1).take_while(|at| *at < to).collect()
    }

    fn varying(&mut self, seconds: f64, rate: impl Fn(f64) -> f64) -> Vec<f64> {
        (0..seconds.ceil() as u32)
            .map(f64::from)
            .flat_map(|at| self.poisson(rate(at), at, at + 1.0))
            .collect()
    }

    fn bursts(&mut self, on: f64, off: f64, seconds: f64, rate: impl Fn(&mut Dice) -> f64) -> Vec<f64> {
        let (mut calls, mut at) = (Vec::new(), 0.0);
        while at < seconds {
            let (rate, end) = (rate(self), at + self.wait(on));
            calls.extend(self.poisson(rate, at, end));
            at = end + self.wait(off);
        }
        calls
    }
}
