//! The calls on one lease.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::SinkExt;
use futures::channel::mpsc;
use tracing::field::Empty;
use tracing::{Instrument, Span};
use warmpod_api::{Error, Reason, v1};
use warmpod_model::{Cause, Fact, Lease, LeaseState, PodKey, clip, is_name};
use warmpod_runtime::{span, telemetry};
use warmpod_store::Told;

use super::{Api, Call, MOST_WATCHES, check, render, store_error};
use crate::grant::{self, Granted, Wish};
use warmpod_auth::{Caller, Verb};

/// For what no event announces: a renewal, WANTED, and whatever NATS lost.
const WATCH_POLL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Access {
    Read,
    Write,
}

/// Runs a call in its span, and marks the span if the call fails.
async fn traced<T>(span: Span, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    async { call.await.inspect_err(|error| telemetry::fail(error.reason.as_str())) }.instrument(span).await
}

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
            let outcome = self.grant(&call, &request).await;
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

    async fn grant(&self, call: &Call, request: &v1::AcquireRequest) -> Result<Granted, Error> {
        let namespace = &request.namespace;
        let caller = self.enter(call, namespace).await?;
        let pool =
            check::pool(namespace, &request.pool)?.ok_or_else(|| check::invalid("pool is required"))?;
        let (key, wait, ttl) =
            (check::key(&request.key)?, check::wait(request.wait)?, check::ttl(request.ttl)?);
        self.auth.require(&caller, Verb::Create, namespace, Some(pool)).await?;
        self.granter.acquire(Wish { namespace, pool, holder: caller.name(), key, wait, ttl }).await
    }

    pub(super) async fn renew(&self, call: Call, request: v1::RenewRequest) -> Result<v1::Lease, Error> {
        traced(span!(call.traceparent(), "renew", otel.kind = "server"), async {
            let opened = self.open(&call, &request.namespace, &request.id, Access::Write).await;
            if opened.as_ref().is_err_and(|error| error.reason == Reason::AuthUnavailable) {
                self.ledger.note_failed_renewal();
            }
            let (_, lease) = opened?;
            let ttl = check::ttl(request.ttl)?
                .unwrap_or(lease.ttl)
                .min(lease.max_expires_at.since(lease.created_at));
            match self.ledger.store.renew(&lease.id, ttl).await.map_err(store_error)? {
                Some(renewed) => Ok(render::lease(renewed)),
                None => Err(ended(&self.find(&lease.namespace, &lease.id).await?)),
            }
        })
        .await
    }

    pub(super) async fn release(&self, call: Call, request: v1::ReleaseRequest) -> Result<v1::Lease, Error> {
        traced(span!(call.traceparent(), "release", otel.kind = "server"), async {
            let (_, lease) = self.open(&call, &request.namespace, &request.id, Access::Write).await?;
            self.tell(&lease, Fact::LeaseEnded { lease: lease.id.clone(), state: LeaseState::Released }).await
        })
        .await
    }

    pub(super) async fn report(&self, call: Call, request: v1::ReportRequest) -> Result<v1::Lease, Error> {
        traced(span!(call.traceparent(), "report", otel.kind = "server"), async {
            let (caller, lease) = self.open(&call, &request.namespace, &request.id, Access::Write).await?;
            let pod = self.ledger.store.pod(&pod_of(&lease)).await.map_err(store_error)?;
            let Some((pod, _)) = pod.filter(|_| lease.state == LeaseState::Active) else {
                return Err(ended(&lease));
            };
            let words = Some(clip(&request.message, 300)).filter(|words| !words.is_empty());
            let message =
                format!("{} says: {}", caller.name(), words.as_deref().unwrap_or("the pod did not answer"));
            self.tell(
                &lease,
                Fact::Silent { incarnation: pod.incarnation(), cause: Cause::new("Reported", message) },
            )
            .await
        })
        .await
    }

    pub(super) async fn get(&self, call: Call, request: v1::GetRequest) -> Result<v1::Lease, Error> {
        Ok(render::lease(self.open(&call, &request.namespace, &request.id, Access::Read).await?.1))
    }

    pub(super) async fn watch(
        self: Arc<Self>,
        call: Call,
        request: v1::WatchRequest,
    ) -> Result<mpsc::Receiver<Result<v1::Lease, Error>>, Error> {
        let (_, lease) = self.open(&call, &request.namespace, &request.id, Access::Read).await?;
        let Ok(place) = self.watches.clone().try_acquire_owned() else {
            return Err(Reason::QueueFull
                .because(format!("{MOST_WATCHES} leases are already watched on this replica")));
        };
        let (mut sender, receiver) = mpsc::channel(0);
        tokio::spawn(async move {
            let followed = self.closing.run_until_cancelled(self.follow(lease, &mut sender)).await;
            if let Err(error) =
                followed.unwrap_or(Err(Reason::ShuttingDown.because("this replica is stopping; watch again")))
            {
                // The watcher may have left.
                let _ = tokio::time::timeout(WATCH_POLL, sender.send(Err(error))).await;
            }
            drop(place);
        });
        Ok(receiver)
    }

    async fn follow(
        &self,
        lease: Lease,
        sender: &mut mpsc::Sender<Result<v1::Lease, Error>>,
    ) -> Result<(), Error> {
        let mut changed = self.ledger.changed.listen(&lease.namespace, &lease.pod);
        let mut sent = None;
        while !sender.is_closed() {
            let current = self.find(&lease.namespace, &lease.id).await?;
            if sent.as_ref() != Some(&current) {
                let delivered = sender.send(Ok(render::lease(current.clone()))).await.is_ok();
                if !delivered || current.state != LeaseState::Active {
                    break;
                }
                sent = Some(current);
            }
            let _ = tokio::time::timeout(WATCH_POLL, changed.raised()).await;
        }
        Ok(())
    }

    /// Applies a fact to the lease's pod, and returns the lease as it then is.
    async fn tell(&self, lease: &Lease, fact: Fact) -> Result<v1::Lease, Error> {
        self.ledger
            .apply(&[Told { pod: pod_of(lease), fact, trace: telemetry::current() }])
            .await
            .map_err(store_error)?;
        Ok(render::lease(self.find(&lease.namespace, &lease.id).await?))
    }

    /// The lease, if the caller may have this access to it.
    async fn open(
        &self,
        call: &Call,
        namespace: &str,
        id: &str,
        access: Access,
    ) -> Result<(Caller, Lease), Error> {
        let caller = self.enter(call, namespace).await?;
        let lease = self.find(namespace, id).await?;
        let verbs: &[Verb] = match (lease.holder == caller.name(), access) {
            (true, Access::Read) => &[Verb::Create, Verb::List, Verb::Manage],
            (true, Access::Write) => &[Verb::Create, Verb::Manage],
            (false, Access::Read) => &[Verb::List, Verb::Manage],
            (false, Access::Write) => &[Verb::Manage],
        };
        self.auth.require_any(&caller, verbs, namespace, Some(&lease.pool)).await?;
        Ok((caller, lease))
    }

    async fn find(&self, namespace: &str, id: &str) -> Result<Lease, Error> {
        let id = id.trim().to_ascii_lowercase();
        let lease = if is_name(&id) {
            self.ledger.store.lease(namespace, &id).await.map_err(store_error)?
        } else {
            None
        };
        lease.ok_or_else(|| {
            Reason::LeaseNotFound
                .because(format!("there is no lease {:?} in namespace {namespace}", clip(&id, 80)))
        })
    }
}

fn pod_of(lease: &Lease) -> PodKey {
    PodKey { namespace: lease.namespace.clone(), name: lease.pod.clone() }
}

fn ended(lease: &Lease) -> Error {
    Reason::LeaseEnded.because(format!(
        "lease {} has ended as {}: {}",
        lease.id,
        lease.state.as_str(),
        lease.cause
    ))
}
