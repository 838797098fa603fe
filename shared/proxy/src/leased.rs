//! A lease that the caller holds itself.

use std::sync::Arc;

use warmpod_client::v1::lease::State;
use warmpod_client::{Lease, Reason};

use crate::Error;
use crate::tenancy::Tenancy;

/// Somebody else's lease. The proxy neither renews nor ends it.
#[derive(Clone)]
pub struct Leased(pub(crate) Arc<Tenancy>);

impl Leased {
    pub fn lease(&self) -> &Lease {
        &self.0.lease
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
