//! The calls that renew leases.

use warmpod_api::{Error, v1};
use warmpod_model::Lease;
use warmpod_runtime::span;
use warmpod_store::NotChanged;

use super::access::{Each, find_each, lease_id, only};
use super::service::{Api, Call, traced};
use super::{check, render};
use crate::errors::{lease_ended, lease_not_found, store_error};

impl Api {
    pub(super) async fn renew(&self, call: Call, request: v1::RenewRequest) -> Result<v1::Lease, Error> {
        traced(span!(call.traceparent(), "renew", otel.kind = "server"), async {
            only(self.renew_each(&call, &request.namespace, &[request.id], request.ttl).await?)
                .map(render::lease)
        })
        .await
    }

    pub(super) async fn renew_many(
        &self,
        call: Call,
        request: v1::RenewManyRequest,
    ) -> Result<v1::RenewManyResponse, Error> {
        traced(
            span!(call.traceparent(), "renew many", otel.kind = "server", count = request.ids.len()),
            async {
                check::ids(&request.ids)?;
                let renewed = self.renew_each(&call, &request.namespace, &request.ids, request.ttl).await?;
                Ok(v1::RenewManyResponse { results: render::results(request.ids, renewed) })
            },
        )
        .await
    }

    /// A renewal that fails on warmpod's side is excused.
    async fn renew_each(
        &self,
        call: &Call,
        namespace: &str,
        ids: &[String],
        ttl: Option<pbjson_types::Duration>,
    ) -> Result<Each, Error> {
        let ids = Vec::from_iter(ids.iter().map(|id| lease_id(id)));
        let renewal = self.state.excuses.watch(&ids);
        let outcome = self.try_to_renew(call, namespace, &ids, ttl).await;
        renewal.end(outcome.as_ref().err());
        outcome
    }

    async fn try_to_renew(
        &self,
        call: &Call,
        namespace: &str,
        ids: &[String],
        ttl: Option<pbjson_types::Duration>,
    ) -> Result<Each, Error> {
        let (caller, store) = (self.enter(call, namespace).await?, &self.state.renewals);
        let ttl = check::ttl(ttl)?;
        let mut leases = find_each(store, namespace, ids).await?;
        self.authorize_each(&caller, &mut leases).await?;
        let renewed =
            store.renew(&Vec::from_iter(leases.iter().flatten()), ttl).await.map_err(store_error)?;
        let mut renewed = renewed.into_iter();
        let mut outcome = |lease: Lease| match renewed.next().expect("there is an outcome for each lease") {
            Ok(renewed) => {
                self.state.watches.note_renewal(&lease.id);
                Ok(renewed)
            }
            Err(NotChanged::Ended(ended)) => Err(lease_ended(&ended)),
            Err(NotChanged::Locked | NotChanged::NotFound) => Err(lease_not_found(namespace, &lease.id)),
        };
        Ok(leases.into_iter().map(|lease| lease.and_then(&mut outcome)).collect())
    }
}
