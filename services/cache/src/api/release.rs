//! The calls that release leases.

use std::sync::Arc;

use futures::future::try_join_all;
use warmpod_api::{Error, Reason, v1};
use warmpod_auth::{Caller, Verb};
use warmpod_model::{Fact, Lease, is_name, time_of_lease};
use warmpod_runtime::{span, telemetry};
use warmpod_store::{NotChanged, PodFact};

use super::access::{Access, Each, find_each, lease_id, only};
use super::service::{Api, Call, traced};
use super::{check, render};
use crate::errors::store_error;

impl Api {
    pub(super) async fn release(&self, call: Call, request: v1::ReleaseRequest) -> Result<v1::Lease, Error> {
        traced(span!(call.traceparent(), "release", otel.kind = "server"), async {
            let (caller, id) = (self.enter(&call, &request.namespace).await?, lease_id(&request.id));
            // A shared lease that was granted here needs no read.
            if let Some(lease) = self.granter.recall(&request.namespace, &id).filter(|_| !request.discard) {
                self.authorize(&caller, &lease, Access::Write).await?;
                if let Some(ended) = self.free_slot(lease).await? {
                    return Ok(render::lease(ended));
                }
            }
            only(Box::pin(self.release_each(&caller, &request.namespace, &[id], request.discard)).await?)
                .map(render::lease)
        })
        .await
    }

    pub(super) async fn release_many(
        &self,
        call: Call,
        request: v1::ReleaseManyRequest,
    ) -> Result<v1::ReleaseManyResponse, Error> {
        traced(
            span!(call.traceparent(), "release many", otel.kind = "server", count = request.ids.len()),
            async {
                let caller = self.enter(&call, &request.namespace).await?;
                check::ids(&request.ids)?;
                let ids = Vec::from_iter(request.ids.iter().map(|id| lease_id(id)));
                let released = self.release_each(&caller, &request.namespace, &ids, request.discard).await?;
                Ok(v1::ReleaseManyResponse { results: render::results(request.ids, released) })
            },
        )
        .await
    }

    async fn release_each(
        &self,
        caller: &Caller,
        namespace: &str,
        ids: &[String],
        discard: bool,
    ) -> Result<Each, Error> {
        let mut leases = find_each(&self.state.store, namespace, ids).await?;
        self.give_up_pods_of_lost(caller, namespace, ids, &mut leases).await?;
        self.authorize_each(caller, &mut leases).await?;
        let shared =
            leases.iter_mut().flatten().filter(|lease| lease.shared && !discard && !lease.state.has_ended());
        try_join_all(shared.map(async |lease| {
            if let Some(ended) = self.free_slot(Arc::new(lease.clone())).await? {
                *lease = ended;
            }
            Ok::<_, Error>(())
        }))
        .await?;

        // The others end with a change of their pods.
        let is_live =
            |entry: &Result<Lease, Error>| entry.as_ref().is_ok_and(|lease| !lease.state.has_ended());
        let live = Vec::from_iter(leases.iter().filter(|entry| is_live(entry)).flatten());
        self.state.release(live.iter().copied(), discard).await.map_err(store_error)?;
        let ended = find_each(
            &self.state.store,
            namespace,
            &Vec::from_iter(live.iter().map(|lease| lease.id.clone())),
        )
        .await?;
        leases.iter_mut().filter(|entry| is_live(entry)).zip(ended).for_each(|(entry, ended)| *entry = ended);
        Ok(leases)
    }

    /// The shared lease once it has ended. `None` if something else is changing it.
    async fn free_slot(&self, lease: Arc<Lease>) -> Result<Option<Lease>, Error> {
        Ok(match self.granter.release(lease).await? {
            Ok(released) => Some(released),
            Err(NotChanged::Ended(ended)) => Some(*ended),
            Err(NotChanged::Locked | NotChanged::NotFound) => None,
        })
    }

    /// The release of a lease that the database has lost still says that its pod need not be kept.
    async fn give_up_pods_of_lost(
        &self,
        caller: &Caller,
        namespace: &str,
        ids: &[String],
        leases: &mut Each,
    ) -> Result<(), Error> {
        let lost = ids.iter().zip(&*leases).filter(|(id, lease)| lease.is_err() && is_lease_id(id));
        let lost = Vec::from_iter(lost.map(|(id, _)| id.as_str()));
        if lost.is_empty() {
            return Ok(());
        }
        let mut facts = Vec::new();
        for pod in self.state.lists.pods_of_lost_leases(namespace, &lost).await.map_err(store_error)? {
            match self
                .auth
                .require_any(caller, &[Verb::Create, Verb::Manage], namespace, Some(&pod.pool))
                .await
            {
                Ok(_) => {
                    facts.push(PodFact { pod: pod.key(), fact: Fact::Unclaimed, trace: telemetry::current() })
                }
                Err(error) if error.reason == Reason::Forbidden => {
                    let entries =
                        ids.iter().zip(&mut *leases).filter(|(id, _)| pod.lease_label() == Some(id));
                    entries.for_each(|(_, entry)| *entry = Err(error.clone()));
                }
                Err(error) => return Err(error),
            }
        }
        self.state.apply_news(&facts).await.map_err(store_error)
    }
}

/// Not just any name: many recycled pods have one and the same label.
fn is_lease_id(id: &str) -> bool {
    is_name(id) && time_of_lease(id).is_some()
}
