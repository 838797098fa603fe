//! The call that makes a lease.

use std::time::{Duration, Instant};

use tracing::field::Empty;
use warmpod_api::{Error, Reason, v1};
use warmpod_auth::Verb;
use warmpod_model::{Fact, Lease, LeaseState, Metadata, clip, mark};
use warmpod_runtime::span;

use super::leases::{ended, pod_of, traced};
use super::{Api, Call, check, render, store_error};
use crate::grant::{self, Granted, Wish};

/// The least time that the labels are given, however little is left of the call's wait.
const LABELLING: Duration = Duration::from_secs(10);

impl Api {
    pub(super) async fn acquire(&self, call: Call, request: v1::AcquireRequest) -> Result<v1::Lease, Error> {
        let began = Instant::now();
        let (namespace, pool) = (clip(&request.namespace, 63), clip(&request.pool, 63));
        let span = span!(
            call.traceparent(),
            "acquire",
            otel.kind = "server",
            namespace,
            pool,
            pod = Empty,
            start = Empty
        );
        traced(span.clone(), async {
            let outcome = self.grant(&call, request).await;
            span.record("start", grant::record(&outcome, began));
            let Granted { lease, created, .. } = outcome.inspect_err(|error| {
                tracing::info!(reason = error.reason.as_str(), "refused an acquire");
            })?;
            span.record("pod", &lease.pod);
            tracing::info!(lease = lease.id, holder = lease.holder, created, "granted a lease");
            Ok(v1::Lease { created, ..render::lease(lease) })
        })
        .await
    }

    async fn grant(&self, call: &Call, request: v1::AcquireRequest) -> Result<Granted, Error> {
        let (namespace, began) = (&request.namespace, Instant::now());
        let caller = self.enter(call, namespace).await?;
        let pool =
            check::pool(namespace, &request.pool)?.ok_or_else(|| check::invalid("pool is required"))?;
        let (key, wait, ttl) =
            (check::key(&request.key)?, check::wait(request.wait)?, check::ttl(request.ttl)?);
        let payload = check::payload(request.payload)?;
        let metadata = &Metadata { labels: request.labels, annotations: request.annotations };
        metadata.check().map_err(check::invalid)?;
        self.auth.require(&caller, Verb::Create, namespace, Some(pool)).await?;
        let wish = Wish { namespace, pool, holder: caller.name(), key, wait, ttl, metadata, payload };
        let mut granted = self.granter.acquire(wish).await?;
        if request.wait_for_metadata && !granted.lease.shared {
            let patience = wait.saturating_sub(began.elapsed()).max(LABELLING);
            granted.lease = Box::pin(self.labelled(&granted.lease, patience)).await?;
        }
        Ok(granted)
    }

    /// Returns the lease once Kubernetes has reported its label, which comes in one write with the rest.
    async fn labelled(&self, lease: &Lease, patience: Duration) -> Result<Lease, Error> {
        let began = Instant::now();
        self.ledger.outbox.flush();
        while began.elapsed() < patience && !self.closing.is_cancelled() {
            let pod = self.ledger.store.pod(&pod_of(lease)).await.map_err(store_error)?;
            let Some((pod, _)) = pod.filter(|(pod, _)| pod.holders.contains(&lease.id)) else {
                return Err(ended(&self.find(&lease.namespace, &lease.id).await?));
            };
            if let Some(refusal) = pod.metadata_refusal.as_ref().filter(|refusal| !mark::may_pass(refusal)) {
                self.give_back(lease).await?;
                return Err(check::invalid(format!(
                    "Kubernetes refused the lease's labels or annotations, so it was given back: {refusal}"
                )));
            }
            let labelled = pod.lease_label() == Some(&lease.id) && pod.metadata_refusal.is_none();
            // The caller cannot renew a lease that it has yet to be given.
            let current = if began.elapsed() > lease.ttl / 4 {
                self.ledger.renewals.renew(&lease.id, lease.ttl).await.map_err(store_error)?
            } else {
                Some(lease.clone())
            };
            if let Some(current) = current.filter(|_| labelled) {
                return Ok(current);
            }
            tokio::time::sleep(
                (began.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(200)),
            )
            .await;
        }
        let next = if lease.key.is_some() {
            "try again with the same key"
        } else {
            self.give_back(lease).await?;
            "the lease had no key, so it was given back"
        };
        Err(Reason::MetadataPending.because(format!(
            "pod {} does not carry the lease's labels yet, so check the provisioner; {next}",
            lease.pod
        )))
    }

    async fn give_back(&self, lease: &Lease) -> Result<(), Error> {
        let fact = Fact::LeaseEnded { lease: lease.id.clone(), state: LeaseState::Released, discard: false };
        self.tell(lease, fact).await.map(drop)
    }
}
