//! When a holder must stop believing in its lease, although the server has not said that it ended.
//!
//! warmpod does not count an outage of its own against a lease, so renewals that get no answer prove nothing. One
//! that it refuses is no outage: the lease will expire, and the same refusal keeps the holder from hearing of it.

use std::time::{Duration, Instant};

use pbjson_types::Timestamp;
use warmpod_api::v1::lease::State;

use crate::{Error, Hold, Lease};

pub struct Expiry {
    lease: Lease,
    /// One moment on this machine's clock and on the server's, since the two need not agree.
    clocks: (Instant, Duration),
    /// Why the renewals fail, if they do. A refusal stays until one succeeds.
    failure: Option<Error>,
}

pub fn ttl(lease: &Lease) -> Duration {
    lease.ttl.and_then(|ttl| Duration::try_from(ttl).ok()).unwrap_or(Duration::from_secs(1))
}

fn since_epoch(time: Option<Timestamp>) -> Duration {
    let Timestamp { seconds, nanos } = time.unwrap_or_default();
    Duration::new(seconds.max(0).unsigned_abs(), nanos.unsigned_abs())
}

/// The server's time at the grant or the last renewal, unless `maxDuration` cut that short.
fn renewed_at(lease: &Lease) -> Duration {
    since_epoch(lease.expires_at).saturating_sub(ttl(lease))
}

impl Expiry {
    pub fn new(lease: Lease, now: Instant) -> Expiry {
        Expiry { clocks: (now, renewed_at(&lease)), lease, failure: None }
    }

    pub fn renewed(&mut self, lease: &Lease, now: Instant) {
        if lease.expires_at != lease.max_expires_at {
            self.clocks = (now, renewed_at(lease));
        }
        (self.lease, self.failure) = (lease.clone(), None);
    }

    pub fn failed(&mut self, error: &Error) {
        if Hold::is_refusal(error) || !self.failure.as_ref().is_some_and(Hold::is_refusal) {
            self.failure = Some(error.clone());
        }
    }

    /// From a watch, which also shows the renewals of others who have the lease.
    pub fn saw(&mut self, lease: &Lease) {
        self.lease = lease.clone();
    }

    /// When the lease is over unless a renewal succeeds first, and what the holder is then told.
    pub fn loss(&self) -> Option<(Instant, Lease)> {
        let error = self.failure.as_ref()?;
        let (end, reason, what) = if Hold::is_refusal(error) {
            (self.lease.expires_at, "RenewalRefused", "its renewals were refused until it expired")
        } else {
            (self.lease.max_expires_at, "MaxDuration", "it reached its maxDuration while renewals failed")
        };
        let at = self.clocks.0.checked_add(since_epoch(end).saturating_sub(self.clocks.1))?;
        let (state, reason, message) = (State::Lost.into(), reason.into(), format!("{what}: {error}"));
        Some((at, Lease { state, reason, message, ended_at: end, ..self.lease.clone() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reason;

    /// Granted at second 1,000 of the server's clock, with a ttl of 15 s and at most 100 s.
    fn lease(expires_at: i64) -> Lease {
        let time = |seconds| Some(Timestamp { seconds, nanos: 0 });
        let ttl = Some(Duration::from_secs(15).into());
        Lease { ttl, expires_at: time(expires_at), max_expires_at: time(1100), ..Lease::default() }
    }

    fn loss(expiry: &Expiry, start: Instant) -> Option<(u64, String)> {
        expiry.loss().map(|(at, lease)| ((at - start).as_secs(), lease.reason))
    }

    #[test]
    fn a_refusal_ends_the_lease_at_its_expiry_even_if_an_outage_follows() {
        for reason in [Reason::Unauthenticated, Reason::Forbidden, Reason::InvalidArgument] {
            let start = Instant::now();
            let mut expiry = Expiry::new(lease(1015), start);
            expiry.failed(&reason.because("no"));
            expiry.failed(&Reason::Unreachable.because("away"));
            assert_eq!(loss(&expiry, start), Some((15, "RenewalRefused".into())));
            expiry.renewed(&lease(1025), start + Duration::from_secs(10));
            assert_eq!(loss(&expiry, start), None);
        }
    }

    #[test]
    fn an_outage_ends_the_lease_only_at_its_max_duration() {
        for reason in
            [Reason::Unreachable, Reason::StoreUnavailable, Reason::AuthUnavailable, Reason::Internal]
        {
            let start = Instant::now();
            let mut expiry = Expiry::new(lease(1015), start);
            expiry.failed(&reason.because("away"));
            assert_eq!(loss(&expiry, start), Some((100, "MaxDuration".into())));
        }
    }

    #[test]
    fn the_expiry_follows_the_renewals_of_others_and_one_that_was_cut_short() {
        let start = Instant::now();
        let mut expiry = Expiry::new(lease(1015), start);
        expiry.failed(&Reason::Forbidden.because("no"));
        expiry.saw(&lease(1040));
        assert_eq!(loss(&expiry, start), Some((40, "RenewalRefused".into())));
        expiry.renewed(&lease(1100), start + Duration::from_secs(95));
        expiry.failed(&Reason::Forbidden.because("no"));
        assert_eq!(loss(&expiry, start), Some((100, "RenewalRefused".into())));
    }
}
