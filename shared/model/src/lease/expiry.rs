//! When an overdue lease expires. It never does because warmpod could not carry out its renewal.

use std::time::Duration;

use crate::Time;

/// A heartbeat that is older shows that no cache can renew leases.
const LONGEST_GAP: Duration = Duration::from_secs(3);

/// The caches' heartbeat takes a renewal's way to Postgres, and is held up by whatever would hold that up.
#[derive(Clone, Copy, Debug)]
pub struct Heartbeat {
    pub beat_at: Time,
    /// When it last came back after a gap.
    pub resumed_at: Time,
}

/// The times of a live lease.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub ttl: Duration,
    pub expires_at: Time,
    pub max_expires_at: Time,
    /// When its renewal last failed through no fault of its holder's.
    pub excused_at: Option<Time>,
}

impl Term {
    pub fn has_run_out(self, heartbeat: Heartbeat, now: Time) -> bool {
        let beyond_renewing = self.expires_at >= self.max_expires_at;
        // A beat that came after the lease was due shows that no renewal of it is still held up.
        let renewals_work =
            now.since(heartbeat.beat_at) < LONGEST_GAP && heartbeat.beat_at >= self.expires_at;
        let had_a_whole_ttl = heartbeat.resumed_at.max(self.excused_at.unwrap_or_default()) + self.ttl <= now;
        self.expires_at <= now && (beyond_renewing || (renewals_work && had_a_whole_ttl))
    }
}
