//! Warning a holder before its lease reaches `maxExpiresAt`, which no renewal moves.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use warmpod_api::v1::lease::State;

use crate::Lease;
use crate::expiry::since_epoch;

const LONGEST_WARNING: Duration = Duration::from_secs(300);

/// The last tenth of a lease's life, or its last five minutes if those are shorter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    pub from: SystemTime,
    pub until: SystemTime,
}

impl Ending {
    /// The key that a [`Hold`](crate::Hold) adds to the lease's `notice_messages` during that time.
    pub const NOTICE: &str = "ENDING";

    /// `None` for a lease that has ended.
    pub fn of(lease: &Lease) -> Option<Ending> {
        let end = since_epoch(Some(lease.max_expires_at.filter(|_| lease.state() == State::Active)?));
        let life = end.saturating_sub(since_epoch(lease.created_at));
        let until = UNIX_EPOCH.checked_add(end)?;
        Some(Ending { from: until - (life / 10).min(LONGEST_WARNING), until })
    }

    /// `None` until the warning is due.
    pub fn time_left(self, now: SystemTime) -> Option<Duration> {
        (now >= self.from).then(|| self.until.duration_since(now).unwrap_or_default())
    }
}

pub fn with_warning(mut lease: Lease, now: SystemTime) -> Lease {
    if let Some(ending) = Ending::of(&lease).filter(|ending| now >= ending.from) {
        let time = humantime::format_rfc3339_seconds(ending.until);
        let message = format!("the lease ends at {time}, its maxExpiresAt, and no renewal moves that");
        lease.notice_messages.entry(Ending::NOTICE.into()).or_insert(message);
    }
    lease
}

#[cfg(test)]
mod tests {
    use pbjson_types::Timestamp;

    use super::*;

    fn lease(life: i64) -> Lease {
        let time = |seconds| Some(Timestamp { seconds, nanos: 0 });
        let (created_at, max_expires_at) = (time(1000), time(1000 + life));
        Lease { state: State::Active.into(), created_at, max_expires_at, ..Lease::default() }
    }

    fn at(second: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(1000 + second)
    }

    #[test]
    fn the_warning_comes_for_the_last_tenth_and_for_five_minutes_at_most() {
        let left = |life, now| Ending::of(&lease(life)).unwrap().time_left(at(now)).map(|it| it.as_secs());
        assert_eq!([89, 90, 99, 101].map(|now| left(100, now)), [None, Some(10), Some(1), Some(0)]);
        assert_eq!([86_099, 86_100].map(|now| left(86_400, now)), [None, Some(300)]);
    }

    #[test]
    fn only_a_live_lease_in_its_last_stretch_gets_the_notice() {
        assert!(with_warning(lease(100), at(90)).notice_messages["ENDING"].contains("1970-01-01T00:18:20Z"));
        let ended = Lease { state: State::Expired.into(), ..lease(100) };
        for (lease, now) in [(lease(100), 89), (ended, 101)] {
            assert_eq!(with_warning(lease.clone(), at(now)), lease);
        }
    }
}
