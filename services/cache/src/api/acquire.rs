//! The calls that make leases.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tracing::field::Empty;
use warmpod_api::{Error, Reason, v1};
use warmpod_auth::Verb;
use warmpod_model::acquire::Start;
use warmpod_model::request::{Request, Size};
use warmpod_model::{Metadata, clip};
use warmpod_runtime::metrics::{Counters, Timings};
use warmpod_runtime::span;

use super::agent_tokens::with_token;
use super::check;
use super::service::{Api, Call, traced};
use crate::grant::Acquired;

/// The least time that the labels are given, however little is left of the call's wait.
const LABELLING: Duration = Duration::from_secs(10);

pub static DURATION: LazyLock<Timings> = LazyLock::new(|| {
    Timings::new("acquire_duration_seconds", "Successful acquires", "start", &["warm", "cold", "repeat"])
});
pub static REFUSALS: LazyLock<Counters> = LazyLock::new(|| {
    use Reason::{CallerAtMax, PoolAtMax, PoolStarting, PoolUnhealthy, QueueFull, ViewStale};
    let expected = [PoolAtMax, CallerAtMax, PoolStarting, PoolUnhealthy, QueueFull, ViewStale];
    Counters::new("acquire_refusals", "Refused acquires", "reason", &expected.map(Reason::as_str))
});

/// A batch's `count` and `min`, as they were sent.
type Batch = (u32, Option<u32>);

impl Api {
    pub(super) async fn acquire(&self, call: Call, request: v1::AcquireRequest) -> Result<v1::Lease, Error> {
        Ok(self.serve(call, request, None).await?.pop().expect("an acquire that succeeds has a lease"))
    }

    pub(super) async fn acquire_many(
        &self,
        call: Call,
        many: v1::AcquireManyRequest,
    ) -> Result<v1::AcquireManyResponse, Error> {
        let v1::AcquireManyRequest {
            namespace,
            pool,
            key,
            wait,
            ttl,
            labels,
            annotations,
            payload,
            wait_for_metadata,
            priority,
            count,
            min,
        } = many;
        let each = v1::AcquireRequest {
            namespace,
            pool,
            key,
            wait,
            ttl,
            labels,
            annotations,
            payload,
            wait_for_metadata,
            priority,
        };
        Ok(v1::AcquireManyResponse { leases: self.serve(call, each, Some((count, min))).await? })
    }

    async fn serve(
        &self,
        call: Call,
        request: v1::AcquireRequest,
        batch: Option<Batch>,
    ) -> Result<Vec<v1::Lease>, Error> {
        let began = Instant::now();
        let (namespace, pool) = (clip(&request.namespace, 63), clip(&request.pool, 63));
        let count = batch.map(|(count, _)| count);
        let span = span!(
            call.traceparent(),
            "acquire",
            otel.kind = "server",
            namespace,
            pool,
            count,
            pod = Empty,
            start = Empty
        );
        traced(span.clone(), async {
            let Acquired { leases, start } =
                self.grant(&call, request, batch).await.inspect_err(|error| {
                    REFUSALS.inc(error.reason.as_str());
                    tracing::info!(reason = error.reason.as_str(), "refused an acquire");
                })?;
            let (first, created) = (&leases[0], start != Start::Repeat);
            DURATION.observe(start.as_str(), began.elapsed());
            span.record("start", start.as_str());
            if batch.is_some() {
                tracing::info!(leases = leases.len(), holder = first.holder, created, "granted a batch");
            } else {
                span.record("pod", &first.pod);
                tracing::info!(lease = first.id, holder = first.holder, created, "granted a lease");
            }
            Ok(leases.into_iter().map(|lease| v1::Lease { created, ..with_token(lease) }).collect())
        })
        .await
    }

    async fn grant(
        &self,
        call: &Call,
        sent: v1::AcquireRequest,
        batch: Option<Batch>,
    ) -> Result<Acquired, Error> {
        let began = Instant::now();
        let caller = self.enter(call, &sent.namespace).await?;
        check::pool(&sent.namespace, &sent.pool)?.ok_or_else(|| check::invalid("pool is required"))?;
        let request = Request {
            key: check::key(&sent.key)?.map(String::from),
            wait: check::wait(sent.wait)?,
            ttl: check::ttl(sent.ttl)?,
            payload: check::payload(sent.payload)?,
            priority: check::priority(sent.priority)?,
            size: batch.map_or(Ok(Size::ONE), |(count, min)| check::size(count, min))?,
            batch: batch.is_some(),
            metadata: Metadata { labels: sent.labels, annotations: sent.annotations },
            holder: caller.name().into(),
            namespace: sent.namespace,
            pool: sent.pool,
        };
        check::metadata(&request.metadata, request.size.count)?;
        self.auth.require(&caller, Verb::Create, &request.namespace, Some(&request.pool)).await?;
        let (wait, min) = (request.wait, request.size.min);
        let mut acquired = self.granter.acquire(request).await?;
        if sent.wait_for_metadata && !acquired.leases[0].shared {
            let patience = wait.saturating_sub(began.elapsed()).max(LABELLING);
            // The leases of a repeat are in use, so the end of one must not have the others given back.
            let min = if acquired.start == Start::Repeat { 1 } else { min };
            acquired.leases = Box::pin(self.labelled(acquired.leases, min, patience)).await?;
        }
        Ok(acquired)
    }
}
