//! The highest value of late, which keeps a size from flapping.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Peak {
    since: f64,
    current: u32,
    before: u32,
}

impl Peak {
    /// The highest of the current period and of the one before.
    pub fn with(&mut self, value: u32, now: f64, period: f64) -> u32 {
        if now - self.since >= period {
            let before = if now - self.since < 2.0 * period { self.current } else { 0 };
            *self = Peak { since: now, current: 0, before };
        }
        self.current = self.current.max(value);
        self.current.max(self.before)
    }
}
