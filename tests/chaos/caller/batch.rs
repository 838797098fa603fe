//! Leases that are acquired, renewed and released together.

use std::time::Duration;

use futures::future::join_all;
use warmpod_client::v1::lease::State;
use warmpod_client::{Client, Error, Lease};

use super::{Caller, Held};
use crate::pools::Pool;
use crate::record::Batch;

/// It has one lease at least. Dropping it abandons them.
pub struct HeldBatch<'a> {
    caller: &'a Caller<'a>,
    leases: Vec<Held<'a>>,
    batch: Batch,
}

fn ids(leases: &[Lease]) -> Vec<String> {
    leases.iter().map(|lease| lease.id.clone()).collect()
}

impl<'a> Caller<'a> {
    pub async fn acquire_many(
        &'a self,
        pool: Pool,
        count: usize,
        min: usize,
        ttl: Duration,
    ) -> Option<HeldBatch<'a>> {
        let (options, asked) = (self.options(pool, ttl), self.bed.now());
        let acquire =
            async |client: &Client| client.acquire_many(pool.name, count, Some(min), options.clone()).await;
        let leases = self.call(acquire).await.ok()?;
        let (key, created) =
            (options.key.clone().unwrap_or_default(), leases.iter().all(|lease| lease.created));
        let batch = Batch { key, count, min, leases: ids(&leases), created, repeats: Vec::new() };
        let leases = leases.into_iter().map(|lease| self.hold(pool, options.clone(), lease, asked)).collect();
        // An empty one is dropped, and so goes on record for the checker.
        Some(HeldBatch { caller: self, leases, batch }).filter(|held| !held.leases.is_empty())
    }
}

impl HeldBatch<'_> {
    pub async fn visit(&mut self) {
        join_all(self.leases.iter_mut().map(Held::visit)).await;
    }

    pub async fn repeat(&mut self) {
        let (first, Batch { count, min, .. }) = (&self.leases[0], &self.batch);
        let options = first.options.clone().wait(Duration::ZERO);
        let acquire = async |client: &Client| {
            client.acquire_many(first.pool.name, *count, Some(*min), options.clone()).await
        };
        let Ok(leases) = self.caller.repeat(acquire).await.map(Option::unwrap_or_default) else { return };
        self.batch.repeats.push((self.caller.bed.now(), ids(&leases)));
        for lease in leases {
            match self.leases.iter_mut().find(|held| held.lease.id == lease.id) {
                Some(held) => held.note_reply(&Ok(lease)),
                None => self.leases[0].note_successor(&lease),
            }
        }
    }

    pub async fn renew(&mut self) {
        let replies = self.call_for_each(async |client, ids| client.renew_many(ids, None).await).await;
        self.leases.iter_mut().zip(replies).for_each(|(held, reply)| held.note_renewal(reply));
    }

    pub async fn release(mut self) {
        self.leases.iter_mut().for_each(Held::let_go);
        let replies = self.call_for_each(async |client, ids| client.release_many(ids).await).await;
        for (held, reply) in self.leases.iter_mut().zip(replies) {
            held.tenure.released = reply.is_ok_and(|lease| lease.state() == State::Released);
        }
    }

    /// One reply for each lease, or none if the whole call fails.
    async fn call_for_each(
        &self,
        request: impl AsyncFn(&Client, &[String]) -> Result<Vec<Result<Lease, Error>>, Error>,
    ) -> Vec<Result<Lease, Error>> {
        let (caller, ids) = (self.caller, &self.batch.leases);
        let Ok(replies) = caller.call(async |client| request(client, ids).await).await else {
            return Vec::new();
        };
        assert_eq!(replies.len(), ids.len(), "a call on many leases has one result for each");
        for error in replies.iter().filter_map(|reply| reply.as_ref().err()) {
            *caller.bed.record().errors.entry(error.reason.as_str()).or_default() += 1;
        }
        replies
    }
}

impl Drop for HeldBatch<'_> {
    fn drop(&mut self) {
        self.caller.bed.record().batches.push(std::mem::take(&mut self.batch));
    }
}
