//! The calls on leases that exist.

use std::time::Duration;

use futures::{Stream, TryStreamExt};
use warmpod_api::v1::*;

use crate::retry::Timing;
use crate::{BATCH_LIMIT, Client, Error, Reason};

/// The server refuses what is out of range, and says what the range is.
pub fn wire(span: Duration) -> pbjson_types::Duration {
    span.min(Duration::from_secs(u32::MAX.into())).into()
}

impl Client {
    /// For each second without a reply, it also tries on a new connection, which may reach another replica.
    pub async fn renew(&self, id: &str, ttl: Option<Duration>) -> Result<Lease, Error> {
        self.renew_with(Timing::RENEWAL, id, ttl).await
    }

    pub(crate) async fn renew_with(
        &self,
        timing: Timing,
        id: &str,
        ttl: Option<Duration>,
    ) -> Result<Lease, Error> {
        let message =
            || RenewRequest { namespace: self.namespace().into(), id: id.into(), ttl: ttl.map(wire) };
        self.call(timing, message, async |mut rpc, request| rpc.renew(request).await).await.map(known)
    }

    pub async fn release(&self, id: &str) -> Result<Lease, Error> {
        self.end(id, false).await
    }

    /// Releases the lease, and has a shared or recycled pod replaced.
    pub async fn discard(&self, id: &str) -> Result<Lease, Error> {
        self.end(id, true).await
    }

    async fn end(&self, id: &str, discard: bool) -> Result<Lease, Error> {
        let message = || ReleaseRequest { namespace: self.namespace().into(), id: id.into(), discard };
        self.call(Timing::PLAIN, message, async |mut rpc, request| rpc.release(request).await)
            .await
            .map(known)
    }

    /// Gives one result for each ID, in their order, and makes one call for each [`BATCH_LIMIT`] of them.
    /// An outage or a bad token fails the whole, and repeating it is safe.
    pub async fn renew_many(
        &self,
        ids: &[String],
        ttl: Option<Duration>,
    ) -> Result<Vec<Result<Lease, Error>>, Error> {
        let mut results = Vec::with_capacity(ids.len());
        for ids in ids.chunks(BATCH_LIMIT) {
            let message = || RenewManyRequest {
                namespace: self.namespace().into(),
                ids: ids.into(),
                ttl: ttl.map(wire),
            };
            let reply =
                self.call(Timing::RENEWAL, message, async |mut rpc, request| rpc.renew_many(request).await);
            results.extend(reply.await?.results.into_iter().map(outcome));
        }
        Ok(results)
    }

    /// Releases each lease, with results as [`Client::renew_many`] gives them.
    pub async fn release_many(&self, ids: &[String]) -> Result<Vec<Result<Lease, Error>>, Error> {
        self.end_many(ids, false).await
    }

    /// Releases each lease, and has their shared pods replaced.
    pub async fn discard_many(&self, ids: &[String]) -> Result<Vec<Result<Lease, Error>>, Error> {
        self.end_many(ids, true).await
    }

    async fn end_many(&self, ids: &[String], discard: bool) -> Result<Vec<Result<Lease, Error>>, Error> {
        let mut results = Vec::with_capacity(ids.len());
        for ids in ids.chunks(BATCH_LIMIT) {
            let message =
                || ReleaseManyRequest { namespace: self.namespace().into(), ids: ids.into(), discard };
            let reply =
                self.call(Timing::PLAIN, message, async |mut rpc, request| rpc.release_many(request).await);
            results.extend(reply.await?.results.into_iter().map(outcome));
        }
        Ok(results)
    }

    /// Says that the lease's pod did not answer.
    pub async fn report(&self, id: &str, what_happened: &str) -> Result<Lease, Error> {
        let message = || ReportRequest {
            namespace: self.namespace().into(),
            id: id.into(),
            message: what_happened.into(),
        };
        self.call(Timing::PLAIN, message, async |mut rpc, request| rpc.report(request).await).await.map(known)
    }

    pub async fn get(&self, id: &str) -> Result<Lease, Error> {
        let message = || GetRequest { namespace: self.namespace().into(), id: id.into() };
        self.call(Timing::PLAIN, message, async |mut rpc, request| rpc.get(request).await).await.map(known)
    }

    /// The lease now and after each change, until it ends or the connection does.
    pub async fn watch(
        &self,
        id: &str,
    ) -> Result<impl Stream<Item = Result<Lease, Error>> + Unpin + use<>, Error> {
        let message = || WatchRequest { namespace: self.namespace().into(), id: id.into() };
        Ok(self
            .call(Timing::PLAIN, message, async |mut rpc, request| rpc.watch(request).await)
            .await?
            .map_ok(known)
            .map_err(Error::from))
    }
}

fn outcome(result: LeaseResult) -> Result<Lease, Error> {
    match result.outcome {
        Some(lease_result::Outcome::Lease(lease)) => Ok(known(lease)),
        Some(lease_result::Outcome::Error(error)) => Err(error.into()),
        None => {
            Err(Reason::Unknown.because(format!("this release cannot read the result for {}", result.id)))
        }
    }
}

/// Drops the notices that a newer server has added, since the lease would have no JSON form with them.
/// `notice_messages` still has them by name.
pub fn known(mut lease: Lease) -> Lease {
    lease.notices.retain(|notice| lease::Notice::try_from(*notice).is_ok());
    lease
}
