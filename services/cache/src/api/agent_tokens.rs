//! Who is told a lease's agent token.

use std::collections::HashMap;

use warmpod_api::{Error, Reason, v1};
use warmpod_auth::{Caller, Verb};
use warmpod_model::{Lease, LeaseState};

use super::render;
use super::service::Api;

/// For a caller who may use the lease's pod.
pub fn with_token(lease: Lease) -> v1::Lease {
    let key = lease.agent_key.as_ref().filter(|_| lease.state == LeaseState::Active);
    let agent_token = key.and_then(|key| warmpod_probe::agent_token(key, &lease.id)).unwrap_or_default();
    v1::Lease { agent_token, ..render::lease(lease) }
}

impl Api {
    /// The leases, with the tokens that the caller may have. `list` and `manage` do not open a pod.
    pub(super) async fn show(&self, caller: &Caller, leases: Vec<Lease>) -> Result<Vec<v1::Lease>, Error> {
        let (mut verdicts, mut shown) = (HashMap::new(), Vec::with_capacity(leases.len()));
        for lease in leases {
            if lease.agent_key.is_none() {
                shown.push(render::lease(lease));
                continue;
            }
            let case = (lease.namespace.clone(), lease.pool.clone(), lease.holder == caller.name());
            if !verdicts.contains_key(&case) {
                verdicts.insert(case.clone(), self.may_connect(caller, &lease).await?);
            }
            shown.push(if verdicts[&case] { with_token(lease) } else { render::lease(lease) });
        }
        Ok(shown)
    }

    async fn may_connect(&self, caller: &Caller, lease: &Lease) -> Result<bool, Error> {
        let verbs: &[Verb] =
            if lease.holder == caller.name() { &[Verb::Create, Verb::Connect] } else { &[Verb::Connect] };
        match self.auth.require_any(caller, verbs, &lease.namespace, Some(&lease.pool)).await {
            Err(error) if error.reason == Reason::Forbidden => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}
