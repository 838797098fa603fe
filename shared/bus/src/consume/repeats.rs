//! A replica that falls behind is sent again what it still holds, ahead of anything new. Were it to handle those
//! again, it would never catch up.

use std::collections::BTreeSet;
use std::time::SystemTime;

/// More than JetStream leaves unacknowledged, which is 1,000 by default.
const REMEMBERED: usize = 2048;

/// By when they were stored, since sequences start again in a stream that was lost.
#[derive(Default)]
pub struct Repeats(BTreeSet<(SystemTime, u64)>);

impl Repeats {
    pub fn is_new(&mut self, sequence: u64, stored_at: SystemTime) -> bool {
        if self.0.len() > REMEMBERED {
            self.0.pop_first();
        }
        self.0.insert((stored_at, sequence))
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn a_repeat_is_known_and_the_same_sequence_of_a_new_stream_is_not() {
        let (mut repeats, at) = (Repeats::default(), |second| UNIX_EPOCH + Duration::from_secs(second));
        assert!((0..5000).all(|sequence| repeats.is_new(sequence, at(sequence))));
        assert!((4000..5000).all(|sequence| !repeats.is_new(sequence, at(sequence))));
        assert!(repeats.is_new(4999, at(6000)) && repeats.0.len() <= REMEMBERED + 1);
    }
}
