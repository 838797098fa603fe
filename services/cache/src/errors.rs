//! The API's errors that more than one call gives.

use warmpod_api::{ANY_NAMESPACE, Error, Reason};
use warmpod_model::{Lease, clip};

pub fn store_error(error: warmpod_store::Error) -> Error {
    match error {
        warmpod_store::Error::Unavailable(_) => Reason::StoreUnavailable.because(error.to_string()),
        _ => {
            tracing::error!(%error, "a call failed");
            Reason::Internal.because("the database refused the call; the cache's log has the cause")
        }
    }
}

pub fn pool_not_found(namespace: &str, pool: &str) -> Error {
    let place =
        if namespace == ANY_NAMESPACE { "any namespace".into() } else { format!("namespace {namespace}") };
    Reason::PoolNotFound.because(format!("there is no pool {:?} in {place}", clip(pool, 80)))
}

pub fn lease_not_found(namespace: &str, id: &str) -> Error {
    let place = if namespace == ANY_NAMESPACE {
        "that the caller may see".into()
    } else {
        format!("in namespace {namespace}")
    };
    Reason::LeaseNotFound.because(format!("there is no lease {:?} {place}", clip(id, 80)))
}

pub fn lease_ended(lease: &Lease) -> Error {
    Reason::LeaseEnded.because(format!(
        "lease {} has ended as {}: {}",
        lease.id,
        lease.state.as_str(),
        lease.cause
    ))
}
