//! The calls on one lease.

use std::sync::Arc;

use tracing::{Instrument, Span};
use warmpod_api::{Error, Reason, v1};
use warmpod_auth::{Caller, Verb};
use warmpod_model::{Cause, Fact, Lease, LeaseState, PodKey, clip, is_name};
use warmpod_runtime::{span, telemetry};
use warmpod_store::{PodFact, Store};

use super::{Api, Call, check, render, store_error};

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

/// Runs a call in its span, and marks the span if the call fails.
pub async fn traced<T>(span: Span, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    async { call.await.inspect_err(|error| telemetry::fail(error.reason.as_str())) }.instrument(span).await
}

impl Api {
    pub(super) async fn renew(&self, call: Call, request: v1::RenewRequest) -> Result<v1::Lease, Error> {
        let (store, renewal) = (&self.ledger.renewals, self.ledger.excuses.watch(lease_id(&request.id)));
        let outcome = traced(span!(call.traceparent(), "renew", otel.kind = "server"), async {
            let caller = self.enter(&call, &request.namespace).await?;
            let lease = find_in(store, &request.namespace, &request.id).await?;
            self.authorize(&caller, &lease, Access::Write).await?;
            let ttl = check::ttl(request.ttl)?
                .unwrap_or(lease.ttl)
                .min(lease.max_expires_at.since(lease.created_at));
            match store.renew(&lease.id, ttl).await.map_err(store_error)? {
                Some(renewed) => Ok(render::lease(renewed)),
                None => Err(ended(&find_in(store, &lease.namespace, &lease.id).await?)),
            }
        })
        .await;
        renewal.end(outcome.as_ref().err());
        outcome
    }

    pub(super) async fn release(&self, call: Call, request: v1::ReleaseRequest) -> Result<v1::Lease, Error> {
        traced(span!(call.traceparent(), "release", otel.kind = "server"), async {
            let caller = self.enter(&call, &request.namespace).await?;
            let lease = match self.granter.recall(&request.namespace, &request.id) {
                Some(lease) => lease,
                None => Arc::new(Box::pin(self.find_to_release(&caller, &request)).await?),
            };
            self.authorize(&caller, &lease, Access::Write).await?;
            if lease.state != LeaseState::Active {
                return Ok(render::lease(Arc::unwrap_or_clone(lease)));
            }
            if lease.shared
                && !request.discard
                && let Some(released) = self.granter.release(lease.clone()).await?
            {
                return Ok(render::lease(released));
            }
            let (state, discard) = (LeaseState::Released, request.discard);
            Box::pin(self.tell(&lease, Fact::LeaseEnded { lease: lease.id.clone(), state, discard })).await
        })
        .await
    }

    /// The release of a lease that the database has lost still says that its pod need not be kept.
    async fn find_to_release(&self, caller: &Caller, request: &v1::ReleaseRequest) -> Result<Lease, Error> {
        let (found, id) = (self.find(&request.namespace, &request.id).await, lease_id(&request.id));
        if found.as_ref().is_err_and(|error| error.reason == Reason::LeaseNotFound)
            && is_name(&id)
            && let Some(pod) =
                self.ledger.lists.pod_of_lost_lease(&request.namespace, &id).await.map_err(store_error)?
        {
            self.auth
                .require_any(caller, &[Verb::Create, Verb::Manage], &pod.namespace, Some(&pod.pool))
                .await?;
            let pod_fact = PodFact { pod: pod.key(), fact: Fact::Unclaimed, trace: telemetry::current() };
            self.ledger.apply_news(&pod_fact).await.map_err(store_error)?;
        }
        found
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

    /// Applies a fact to the lease's pod, and returns the lease as it then is.
    pub(super) async fn tell(&self, lease: &Lease, fact: Fact) -> Result<v1::Lease, Error> {
        self.ledger
            .apply_news(&PodFact { pod: pod_of(lease), fact, trace: telemetry::current() })
            .await
            .map_err(store_error)?;
        Ok(render::lease(self.find(&lease.namespace, &lease.id).await?))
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

    async fn authorize(&self, caller: &Caller, lease: &Lease, access: Access) -> Result<(), Error> {
        let verbs: &[Verb] = match (lease.holder == caller.name(), access) {
            (true, Access::Read) => &[Verb::Create, Verb::List, Verb::Manage],
            (true, Access::Write) => &[Verb::Create, Verb::Manage],
            (false, Access::Read) => &[Verb::List, Verb::Manage],
            (false, Access::Write) => &[Verb::Manage],
        };
        self.auth.require_any(caller, verbs, &lease.namespace, Some(&lease.pool)).await.map(drop)
    }

    pub(super) async fn find(&self, namespace: &str, id: &str) -> Result<Lease, Error> {
        find_in(&self.ledger.store, namespace, id).await
    }
}

fn lease_id(typed: &str) -> String {
    typed.trim().to_ascii_lowercase()
}

async fn find_in(store: &Store, namespace: &str, id: &str) -> Result<Lease, Error> {
    let id = lease_id(id);
    let lease = if is_name(&id) { store.lease(namespace, &id).await.map_err(store_error)? } else { None };
    lease.ok_or_else(|| {
        Reason::LeaseNotFound
            .because(format!("there is no lease {:?} in namespace {namespace}", clip(&id, 80)))
    })
}

pub fn pod_of(lease: &Lease) -> PodKey {
    PodKey { namespace: lease.namespace.clone(), name: lease.pod.clone() }
}

pub fn ended(lease: &Lease) -> Error {
    Reason::LeaseEnded.because(format!(
        "lease {} has ended as {}: {}",
        lease.id,
        lease.state.as_str(),
        lease.cause
    ))
}
