//! The calls that show a lease, and that report its pod.

use warmpod_api::{ANY_NAMESPACE, Error, v1};
use warmpod_model::{Cause, Fact, clip};
use warmpod_runtime::{span, telemetry};
use warmpod_store::PodFact;

use super::access::Access;
use super::render;
use super::service::{Api, Call, traced};
use crate::errors::{lease_ended, store_error};

impl Api {
    pub(super) async fn get(&self, call: Call, request: v1::GetRequest) -> Result<v1::Lease, Error> {
        let (caller, lease) = match request.namespace.as_str() {
            ANY_NAMESPACE => self.open_anywhere(&call, &request.id).await?,
            namespace => self.open(&call, namespace, &request.id, Access::Read).await?,
        };
        Ok(self.show(&caller, vec![lease]).await?.remove(0))
    }

    pub(super) async fn report(&self, call: Call, request: v1::ReportRequest) -> Result<v1::Lease, Error> {
        traced(span!(call.traceparent(), "report", otel.kind = "server"), async {
            let (caller, lease) = self.open(&call, &request.namespace, &request.id, Access::Write).await?;
            let pod = self.state.store.pod(&lease.pod_key()).await.map_err(store_error)?;
            // A recycled pod may have passed to its next lease since this one was read.
            let Some((pod, _)) = pod.filter(|(pod, _)| pod.holders.contains(&lease.id)) else {
                return Err(lease_ended(&self.find(&lease.namespace, &lease.id).await?));
            };
            let words = Some(clip(&request.message, 300)).filter(|words| !words.is_empty());
            let message =
                format!("{} says: {}", caller.name(), words.as_deref().unwrap_or("the pod did not answer"));
            let fact =
                Fact::Silent { incarnation: pod.incarnation(), cause: Cause::new("Reported", message) };
            let silence = PodFact { pod: pod.key(), fact, trace: telemetry::current() };
            self.state.apply_news(&[silence]).await.map_err(store_error)?;
            Ok(render::lease(self.find(&lease.namespace, &lease.id).await?))
        })
        .await
    }
}
