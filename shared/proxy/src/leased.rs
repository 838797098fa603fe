//! A lease that the caller holds itself.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use http::{HeaderMap, HeaderValue};
use warmpod_client::v1::lease::State;
use warmpod_client::{Lease, Reason};
use warmpod_model::agent;

use crate::Error;
use crate::tenancy::Tenancy;
use crate::way::{Way, agent_of};

/// Somebody else's lease. The proxy renews it while it carries its holder's calls, and never ends it.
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

    /// Whether a call to this port is answered by the agent itself.
    pub fn is_agent(&self, port: Option<&str>) -> bool {
        self.has_agent() && Way::to(self.lease(), port).is_ok_and(|way| way.ends_at_agent(self.lease()))
    }

    pub fn has_agent(&self) -> bool {
        self.lease().endpoints.contains_key(agent::PORT_NAME)
    }

    /// Fails unless the lease is active and its agent token is known. `need` says what needs that.
    pub fn check_agent(&self, need: &str) -> Result<(), Error> {
        self.check()?;
        agent_of(self.lease(), need)?;
        self.0.check_agent_token()
    }

    /// Fails unless a call brings the lease's agent token. `why` says why it must.
    pub fn require_token(&self, headers: &HeaderMap, why: &str) -> Result<(), Error> {
        self.check_agent("this call")?;
        let given = headers.get(agent::TOKEN_HEADER).map(HeaderValue::as_bytes).unwrap_or_default();
        verify_slices_are_equal(self.lease().agent_token.as_bytes(), given).map_err(|_| {
            let message = format!("{why}, so send the lease's agentToken as {}", agent::TOKEN_HEADER);
            Reason::Forbidden.because(message).into()
        })
    }

    /// Fails once the lease has ended.
    pub fn check(&self) -> Result<(), Error> {
        let lease = self.lease();
        if lease.state() != State::Active {
            let (id, state, why) = (&lease.id, lease.state().as_str_name(), &lease.message);
            return Err(Reason::LeaseEnded.because(format!("lease {id} has ended as {state}: {why}")).into());
        }
        if self.0.standing().ended { Err(self.0.end()) } else { Ok(()) }
    }
}
