//! The cheapest number of pods for a forecast, at each price of a miss.

use super::forecast::Distribution;

/// The levels that are cheapest at some price, lowest first: the convex hull of idle pods against misses. It may skip many,
/// as when half the pods for a burst would save few of its misses.
pub(super) struct Levels(Vec<Level>);

struct Level {
    pods: u32,
    idle: f64,
    saved: f64,
    /// From this price on, it is cheaper than the one below.
    price: f64,
}

impl Levels {
    pub fn of(demand: &Distribution) -> Levels {
        let mut hull = vec![Level { pods: 0, idle: 0.0, saved: 0.0, price: 0.0 }];
        let (mut fewer, mut idle, mut saved) = (0.0, 0.0, 0.0);
        for (lots, pair) in (1_u32..).zip(demand.chances.windows(2)) {
            // The nth pod is idle while fewer than n are taken, and saves the calls that come as the nth.
            fewer += pair[0];
            idle += fewer;
            saved += f64::from(lots) * pair[1];
            let price_over = |below: &Level| (idle - below.idle) / (saved - below.saved);
            while hull.len() > 1 && hull.last().is_some_and(|top| price_over(top) <= top.price) {
                hull.pop();
            }
            let price = price_over(&hull[hull.len() - 1]);
            hull.push(Level { pods: (f64::from(lots) * demand.lot) as u32, idle, saved, price });
        }
        Levels(hull)
    }

    /// `price` is for how many start times one would keep a pod idle to save a miss.
    pub fn at(&self, price: f64) -> u32 {
        self.0[self.0[1..].partition_point(|level| level.price <= price)].pods
    }
}
