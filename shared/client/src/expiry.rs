//! When a holder must stop believing in its lease, although the server has not said that it ended.
//!
//! warmpod does not count an outage of its own against a lease, so renewals that get no answer prove nothing. One
//! that it refuses is no outage: the lease will expire, and the same refusal keeps the holder from hearing of it.

use std::time::{Duration, Instant};

use pbjson_types::Timestamp;
use warmpod_api::v1::lease::State;

use crate::{Error, Lease, Reason};

/// After an outage of this long, the server gives every lease one whole ttl.
const OUTAGE: Duration = Duration::from_secs(3);

pub struct Expiry {
    lease: Lease,
    /// One moment on this machine's clock and on the server's, since the two need not agree.
    clocks: (Instant, Duration),
    /// Why the renewals fail, if they do. A refusal stays until one succeeds.
    failure: Option<Error>,
    /// When the first renewal that failed since the last success was sent.
    failing_since: Option<Instant>,
    /// On the server's clock: until when the outage before a refusal may have put the expiry off.
    put_off_until: Duration,
}

pub fn is_refusal(error: &Error) -> bool {
    matches!(error.reason, Reason::Unauthenticated | Reason::Forbidden | Reason::InvalidArgument)
}

pub fn ttl(lease: &Lease) -> Duration {
    lease.ttl.and_then(|ttl| Duration::try_from(ttl).ok()).unwrap_or(Duration::from_secs(1))
}

/// One of the API's times, as the span since the Unix epoch. An absent one is the epoch.
pub fn since_epoch(time: Option<Timestamp>) -> Duration {
    let Timestamp { seconds, nanos } = time.unwrap_or_default();
    Duration::new(seconds.max(0).unsigned_abs(), nanos.unsigned_abs())
}

/// The server's time at the grant or the last renewal, unless `maxDuration` cut that short.
fn renewed_at(lease: &Lease) -> Duration {
    since_epoch(lease.expires_at).saturating_sub(ttl(lease)).max(since_epoch(lease.created_at))
}

impl Expiry {
    pub fn new(lease: Lease, now: Instant) -> Expiry {
        let clocks = (now, renewed_at(&lease));
        Expiry { clocks, lease, failure: None, failing_since: None, put_off_until: Duration::ZERO }
    }

    pub fn renewed(&mut self, lease: &Lease, now: Instant) {
        if lease.expires_at != lease.max_expires_at {
            self.clocks = (now, renewed_at(lease));
        }
        (self.lease, self.failure, self.failing_since) = (lease.clone(), None, None);
    }

    pub fn failed(&mut self, error: &Error, sent: Instant, now: Instant) {
        let was_refused = self.failure.as_ref().is_some_and(is_refusal);
        let failing_for = now - *self.failing_since.get_or_insert(sent);
        if is_refusal(error) && !was_refused && failing_for >= OUTAGE {
            self.put_off_until = self.clocks.1 + (now - self.clocks.0) + ttl(&self.lease);
        }
        if is_refusal(error) || !was_refused {
            self.failure = Some(error.clone());
        }
    }

    /// As it was last seen.
    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// From a watch, which also shows the renewals of others who have the lease.
    pub fn saw(&mut self, lease: &Lease) {
        self.lease = lease.clone();
    }

    /// When the lease is over unless a renewal succeeds first, and what the holder is then told.
    pub fn loss(&self) -> Option<(Instant, Lease)> {
        let error = self.failure.as_ref()?;
        let last = since_epoch(self.lease.max_expires_at);
        let (end, reason, what) = if is_refusal(error) {
            let end = since_epoch(self.lease.expires_at).max(self.put_off_until).min(last);
            (end, "RenewalRefused", "its renewals were refused until it expired")
        } else {
            (last, "MaxDuration", "it reached its maxDuration while renewals failed")
        };
        let at = self.clocks.0.checked_add(end.saturating_sub(self.clocks.1))?;
        let end =
            Some(Timestamp { seconds: end.as_secs().cast_signed(), nanos: end.subsec_nanos().cast_signed() });
        let (state, reason, message) = (State::Lost.into(), reason.into(), format!("{what}: {error}"));
        Some((at, Lease { state, reason, message, ended_at: end, ..self.lease.clone() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            expiry.failed(&reason.because("no"), start, start);
            expiry.failed(&Reason::Unreachable.because("away"), start, start);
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
            expiry.failed(&reason.because("away"), start, start);
            assert_eq!(loss(&expiry, start), Some((100, "MaxDuration".into())));
        }
    }

    #[test]
    fn a_refusal_after_an_outage_leaves_the_whole_ttl_that_the_server_then_gives() {
        for (refused_at, lost_at) in [(6, 15), (11, 26), (40, 55), (90, 100)] {
            let (start, seconds) = (Instant::now(), Duration::from_secs);
            let mut expiry = Expiry::new(lease(1015), start);
            let (hung_up, refused) = (start + seconds(refused_at.min(10)), start + seconds(refused_at));
            expiry.failed(&Reason::Unreachable.because("away"), start + seconds(5), hung_up);
            for at in [refused, refused + seconds(5)] {
                expiry.failed(&Reason::Unauthenticated.because("no"), at, at);
            }
            assert_eq!(loss(&expiry, start), Some((lost_at, "RenewalRefused".into())));
        }
    }

    #[test]
    fn a_lease_that_is_shorter_than_its_ttl_is_timed_from_its_grant() {
        let (start, created_at) = (Instant::now(), Some(Timestamp { seconds: 1095, nanos: 0 }));
        let mut expiry = Expiry::new(Lease { created_at, ..lease(1100) }, start);
        expiry.failed(&Reason::Unreachable.because("away"), start, start);
        assert_eq!(loss(&expiry, start), Some((5, "MaxDuration".into())));
    }

    #[test]
    fn the_expiry_follows_the_renewals_of_others_and_one_that_was_cut_short() {
        let start = Instant::now();
        let mut expiry = Expiry::new(lease(1015), start);
        expiry.failed(&Reason::Forbidden.because("no"), start, start);
        expiry.saw(&lease(1040));
        assert_eq!(loss(&expiry, start), Some((40, "RenewalRefused".into())));
        expiry.renewed(&lease(1100), start + Duration::from_secs(95));
        expiry.failed(&Reason::Forbidden.because("no"), start, start);
        assert_eq!(loss(&expiry, start), Some((100, "RenewalRefused".into())));
    }
}
