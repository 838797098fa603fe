//! Who may call a lease's pod.

use http::HeaderMap;
use warmpod_auth::{Auth, Caller, Verb};
use warmpod_client::Reason;
use warmpod_proxy::{Error, Leased};

pub struct Access {
    pub auth: Auth,
    /// False with `--auth none`.
    pub knows_callers: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Its calls keep the lease alive.
    Holder,
    /// It has the verb `connect` on another's lease.
    Guest,
}

impl Access {
    /// To an agent pool's pod, it admits only those whom the lease API would give the agent token, or who bring it. The
    /// gateway has that token, and its NetworkPolicy admits the gateway. `is_for_agent`: the agent checks for itself.
    pub async fn admit(
        &self,
        caller: &Caller,
        leased: &Leased,
        headers: &HeaderMap,
        is_for_agent: bool,
    ) -> Result<Role, Error> {
        if !self.knows_callers {
            if leased.has_agent() && !is_for_agent {
                leased.require_token(headers, "this gateway checks no callers")?;
            }
            return Ok(Role::Holder);
        }
        let lease = leased.lease();
        let (namespace, pool) = (&lease.namespace, Some(lease.pool.as_str()));
        let not_held =
            || Reason::Forbidden.because(format!("{} does not hold lease {}", caller.name(), lease.id));
        let verbs: &[Verb] = match (lease.holder == caller.name(), leased.has_agent()) {
            (true, false) => &[Verb::Create],
            (true, true) => &[Verb::Create, Verb::Connect],
            (false, true) => &[Verb::Connect],
            (false, false) => return Err(not_held().into()),
        };
        match self.auth.require_any(caller, verbs, namespace, pool).await {
            Ok(Verb::Create) => Ok(Role::Holder),
            Ok(_) => Ok(Role::Guest),
            Err(error) if error.reason == Reason::Forbidden && lease.holder != caller.name() => {
                Err(not_held().into())
            }
            Err(error) => Err(error.into()),
        }
    }
}
