//! The provisioner's writes to Services.

use k8s_openapi::api::core::v1::Service;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use tracing::Instrument;
use warmpod_crd::{POD_LABEL, POOL_LABEL};
use warmpod_model::{Cause, Fact, Pod, Pool};
use warmpod_runtime::kubernetes::{Error, call};
use warmpod_runtime::span;
use warmpod_store::FoundService;

use crate::pods::{MANAGER, PodWriter, REFUSALS};
use crate::resource::ignore_absence;

impl PodWriter {
    /// Makes the pod's Service, or turns the one that has passed to it.
    pub async fn write_service(self, pod: Pod) {
        let Some(service) = &pod.service else { return };
        let _permit = self.patches.acquire().await;
        let work = async {
            let (api, params) = (self.services(&pod.namespace), PatchParams::apply(MANAGER).force());
            let manifest = Patch::Apply(warmpod_crd::service_manifest(&pod, service));
            let fact = match call(api.patch(&service.name, &params, &manifest)).await {
                Ok(made) => Fact::ServiceMade { ip: cluster_ip(&made).and_then(|ip| ip.parse().ok()) },
                Err(Error::Status { code, message, .. }) if !service.made && REFUSALS.contains(&code) => {
                    let cause = Cause::new("ServiceRefused", format!("its Service was refused: {message}"));
                    Fact::Silent { incarnation: pod.incarnation(), cause }
                }
                Err(error) => return tracing::warn!(%error, "cannot write a Service; will try again"),
            };
            self.record(&pod, fact).await;
        };
        Box::pin(work.instrument(span!(&pod.trace, "write service", pod = pod.name, pool = pod.pool))).await;
    }

    pub async fn collect(self, namespace: String, pool_uid: String, name: String) {
        let _permit = self.patches.acquire().await;
        let collected = Box::pin(async {
            ignore_absence(call(self.services(&namespace).delete(&name, &DeleteParams::default())).await)?;
            anyhow::Ok(self.store.forget_service(&pool_uid, &name).await?)
        });
        if let Err(error) = collected.await {
            tracing::warn!(service = name, %error, "cannot delete an unused Service; will try again");
        }
    }

    /// Finds the Services of a shared pool that the database has lost.
    pub async fn adopt_services(&self, pool: &Pool) -> anyhow::Result<()> {
        let params = ListParams::default().labels(&format!("{POOL_LABEL}={}", pool.name));
        let services = call(self.services(&pool.namespace).list(&params)).await?;
        let own = services
            .iter()
            .filter(|service| service.owner_references().iter().any(|owner| owner.uid == pool.uid));
        let found = Vec::from_iter(own.filter_map(|service| {
            let pod = service.spec.as_ref()?.selector.as_ref()?.get(POD_LABEL)?.clone();
            Some(FoundService {
                name: service.name_any(),
                headless: cluster_ip(service) == Some("None"),
                pod,
            })
        }));
        Ok(self.store.adopt_services(&pool.uid, &found).await?)
    }

    fn services(&self, namespace: &str) -> Api<Service> {
        Api::namespaced(self.client.clone(), namespace)
    }
}

fn cluster_ip(service: &Service) -> Option<&str> {
    service.spec.as_ref()?.cluster_ip.as_deref()
}
