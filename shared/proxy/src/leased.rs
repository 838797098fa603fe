//! A lease that the caller holds itself.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use warmpod_client::v1::lease::State;
use warmpod_client::{Lease, Reason};

use crate::Error;
use crate::tenancy::Tenancy;

/// Somebody else's lease. The proxy renews it while it carries calls, and never ends it.
#[derive(Clone)]
pub struct Leased(pub(crate) Arc<Tenancy>);

impl Leased {
    pub fn lease(&self) -> &Lease {
        &self.0.lease
    }

    /// Renewals are made with the holder's token, so that the proxy needs no right over other people's leases, and a
    /// holder who has lost its own cannot keep one. Without any, they are made as the proxy.
    pub fn renew_with(&self, token: Option<&str>) {
        self.0.usage.set_token(token);
    }

    /// The time until its `maxExpiresAt`, once that is near.
    pub fn ends_in(&self) -> Option<Duration> {
        self.0.standing().ending?.time_left(SystemTime::now())
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let lease = self.lease();
        if lease.state() != State::Active {
            let (id, state, why) = (&lease.id, lease.state().as_str_name(), &lease.message);
            return Err(Reason::LeaseEnded.because(format!("lease {id} has ended as {state}: {why}")).into());
        }
        if self.0.standing().ended { Err(self.0.end()) } else { Ok(()) }
    }
}
