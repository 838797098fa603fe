//! Finds the leases that a call names, and checks that its caller may act on them.

use std::collections::HashMap;

use warmpod_api::{ANY_NAMESPACE, Error, Reason};
use warmpod_auth::{Caller, Verb};
use warmpod_model::{Lease, is_name};
use warmpod_store::Store;

use super::service::{Api, Call};
use crate::errors::{lease_not_found, store_error};

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

/// For each lease of a call, in their order, the lease or what keeps the call from it.
pub type Each<T = Lease> = Vec<Result<T, Error>>;

/// An ID as it is stored.
pub fn lease_id(typed: &str) -> String {
    typed.trim().to_ascii_lowercase()
}

pub async fn find_each(store: &Store, namespace: &str, ids: &[String]) -> Result<Each, Error> {
    let possible = Vec::from_iter(ids.iter().map(String::as_str).filter(|id| is_name(id)));
    let found = store.leases(&possible).await.map_err(store_error)?;
    let find = |id: &String| {
        found.get(id).filter(|lease| [&lease.namespace, ANY_NAMESPACE].contains(&namespace)).cloned()
    };
    Ok(ids.iter().map(|id| find(id).ok_or_else(|| lease_not_found(namespace, id))).collect())
}

/// The outcome of a call on one lease.
pub fn only<T>(mut each: Each<T>) -> Result<T, Error> {
    each.pop().expect("there is an outcome for each lease")
}

impl Api {
    pub(super) async fn find(&self, namespace: &str, id: &str) -> Result<Lease, Error> {
        only(find_each(&self.state.store, namespace, &[lease_id(id)]).await?)
    }

    /// The lease, if the caller may have this access to it.
    pub(super) async fn open(
        &self,
        call: &Call,
        namespace: &str,
        id: &str,
        access: Access,
    ) -> Result<(Caller, Lease), Error> {
        let caller = self.enter(call, namespace).await?;
        let lease = self.find(namespace, id).await?;
        self.authorize(&caller, &lease, access).await?;
        Ok((caller, lease))
    }

    /// A lease that the caller may not read is not found, since a refusal would name its namespace and pool.
    pub(super) async fn open_anywhere(&self, call: &Call, id: &str) -> Result<(Caller, Lease), Error> {
        let caller = self.identify(call).await?;
        let lease = self.find(ANY_NAMESPACE, id).await?;
        match self.authorize(&caller, &lease, Access::Read).await {
            Err(error) if error.reason == Reason::Forbidden => Err(lease_not_found(ANY_NAMESPACE, &lease.id)),
            outcome => outcome.map(|()| (caller, lease)),
        }
    }

    /// Puts its refusal in the place of each lease that the caller may not change. If that cannot be told, the whole
    /// call fails.
    pub(super) async fn authorize_each(&self, caller: &Caller, leases: &mut Each) -> Result<(), Error> {
        let mut verdicts = HashMap::new();
        for entry in leases {
            let Ok(lease) = entry else { continue };
            let case = (lease.pool.clone(), lease.holder == caller.name());
            if !verdicts.contains_key(&case) {
                verdicts.insert(case.clone(), self.authorize(caller, lease, Access::Write).await);
            }
            match &verdicts[&case] {
                Ok(()) => {}
                Err(error) if error.reason == Reason::Forbidden => *entry = Err(error.clone()),
                Err(error) => return Err(error.clone()),
            }
        }
        Ok(())
    }

    pub(super) async fn authorize(
        &self,
        caller: &Caller,
        lease: &Lease,
        access: Access,
    ) -> Result<(), Error> {
        let verbs: &[Verb] = match (lease.holder == caller.name(), access) {
            (true, Access::Read) => &[Verb::Create, Verb::List, Verb::Manage],
            (true, Access::Write) => &[Verb::Create, Verb::Manage],
            (false, Access::Read) => &[Verb::List, Verb::Manage],
            (false, Access::Write) => &[Verb::Manage],
        };
        self.auth.require_any(caller, verbs, &lease.namespace, Some(&lease.pool)).await.map(drop)
    }
}
