//! Making a sandbox of a lease.

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::HEXLOWER;
use http::StatusCode;
use serde_json::Value;
use tracing::Span;
use warmpod_client::{Acquire, Client, Lease, Reason};
use warmpod_model::clip;

use crate::adapter::Adapter;
use crate::error::Error;
use crate::keys::Account;
use crate::options::NewSandbox;
use crate::sandbox::{METADATA, OWNER, PRIVATE, Sandbox};
use crate::timeouts;

impl Adapter {
    /// While the sandbox lives, a create with the same `idempotency_key` returns it.
    pub async fn create(
        &self,
        client: &Client,
        account: &Account,
        body: &[u8],
        idempotency_key: Option<&[u8]>,
    ) -> Result<Value, Error> {
        let new = NewSandbox::parse(body)?;
        let pool = &new.template;
        if !account.may_use(pool) {
            let message = format!("this API key may not use the template {:?}", clip(pool, 80));
            return Err(Error::new(StatusCode::FORBIDDEN, message));
        }
        let lease = client.acquire(pool, options(&new, account, idempotency_key)).await;
        let lease = lease.map_err(|error| explain(error, pool))?;
        Span::current().record("pool", pool).record("lease", &lease.id);
        let opened = self.open(&lease, &new);
        if opened.is_ok() {
            // The first command follows at once, and then finds the lease in memory.
            self.proxy.remember(lease);
        } else if lease.created
            && let Err(error) = client.release(&lease.id).await
        {
            tracing::warn!(%error, lease = lease.id, "leaving the lease of a refused sandbox to expire");
        }
        opened
    }

    /// Only a lease tells what its pool offers.
    fn open(&self, lease: &Lease, new: &NewSandbox) -> Result<Value, Error> {
        let sandbox = Sandbox::of(lease).ok_or_else(|| no_agent(&lease.pool))?;
        if let Some(timeout) = new.timeout {
            timeouts::check(lease, timeout, sandbox.started())?;
        }
        if new.is_private && !sandbox.is_private() {
            let message = "this Idempotency-Key has already made a sandbox whose ports are public";
            return Err(Error::new(StatusCode::CONFLICT, message));
        }
        Ok(sandbox.opened(&self.domain))
    }
}

fn options(new: &NewSandbox, account: &Account, idempotency_key: Option<&[u8]>) -> Acquire {
    let mut options = Acquire::default()
        .ttl(new.timeout.unwrap_or(timeouts::USUAL))
        .label(OWNER, &account.owner)
        .payload(new.payload.clone());
    options.annotations.extend(new.metadata.clone().map(|metadata| (METADATA.into(), metadata)));
    options.annotations.extend(new.is_private.then(|| (PRIVATE.into(), "true".into())));
    // Every owner's leases have the same holder, so their keys must not meet.
    options.key = idempotency_key
        .filter(|key| !key.is_empty())
        .map(|key| format!("e2b/{}/{}", account.owner, HEXLOWER.encode(digest(&SHA256, key).as_ref())));
    options
}

fn no_agent(pool: &str) -> Error {
    Error::invalid(format!("pool {pool} cannot be a template, since it has no spec.agent"))
}

fn explain(error: warmpod_client::Error, pool: &str) -> Error {
    match error.reason {
        Reason::PoolNotFound => {
            Error::new(StatusCode::NOT_FOUND, format!("a template is a WarmPool, and {}", error.message))
        }
        // Every pool with an agent allows this label.
        Reason::InvalidArgument if error.message.contains("spec.lease.metadataPrefixes") => no_agent(pool),
        _ => error.into(),
    }
}
