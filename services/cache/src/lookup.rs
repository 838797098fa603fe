//! The cache's few questions to the API server about pods. An ordinary grant asks none.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod as KubePod;
use kube::api::{ListParams, PartialObjectMeta};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use warmpod_crd::{KIND, LEASE_LABEL};
use warmpod_model::PodKey;
use warmpod_model::address::LookUp;
use warmpod_model::continuity::Labels;
use warmpod_runtime::kubernetes::{self, call_within, list_all};

/// Callers wait for these answers.
const DEADLINE: Duration = Duration::from_secs(2);
/// After a failure, grants go without an answer for this long, so that they do not each wait for one.
const REST: Duration = Duration::from_secs(3);

pub struct Lookup {
    /// With `--auth none`, a cache may have no Kubernetes to talk to.
    client: Option<Client>,
    failed_at: Mutex<Option<Instant>>,
}

impl Lookup {
    pub async fn new() -> Lookup {
        let client = kubernetes::client().await;
        let client =
            client.inspect_err(|error| tracing::warn!(%error, "this cache cannot look pods up")).ok();
        Lookup { client, failed_at: Mutex::default() }
    }

    pub async fn pod(&self, key: &PodKey) -> LookUp {
        let resting = self.failed_at.lock().is_some_and(|at| at.elapsed() < REST);
        let Some(api) = self.pods(&key.namespace).filter(|_| !resting) else { return LookUp::NoAnswer };
        match call_within(DEADLINE, api.get_opt(&key.name)).await {
            Ok(Some(pod)) => LookUp::Found(Box::new(warmpod_crd::observe(&pod))),
            Ok(None) => LookUp::NotFound,
            Err(error) => {
                tracing::warn!(%error, "cannot confirm a pod's address");
                *self.failed_at.lock() = Some(Instant::now());
                LookUp::NoAnswer
            }
        }
    }

    /// The pods with a lease label, each with its pool's UID and that lease.
    pub async fn labelled_pods(&self, namespace: &str) -> Result<Vec<(PodKey, String, String)>, Labels> {
        let api = &self.pods(namespace).ok_or(Labels::Forbidden)?;
        let fetch = |params| async move { api.list_metadata(&params).await };
        let digest = |pod: PartialObjectMeta<KubePod>| {
            let pool = pod.owner_references().iter().find(|owner| owner.kind == KIND)?;
            let key = PodKey { namespace: namespace.into(), name: pod.name_any() };
            Some((key, pool.uid.clone(), pod.labels().get(LEASE_LABEL)?.clone()))
        };
        let listed = list_all(ListParams::default().labels(LEASE_LABEL), DEADLINE * 2, fetch, digest).await;
        let listed = listed.map_err(|error| {
            tracing::warn!(%error, "cannot list pods to check the database");
            if error.code() == Some(403) { Labels::Forbidden } else { Labels::Unavailable }
        })?;
        Ok(listed.items.into_iter().flatten().collect())
    }

    fn pods(&self, namespace: &str) -> Option<Api<KubePod>> {
        Some(Api::namespaced(self.client.clone()?, namespace))
    }
}
