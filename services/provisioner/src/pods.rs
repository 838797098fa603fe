//! The provisioner's writes to pods.

use std::sync::{Arc, LazyLock};

use k8s_openapi::api::core::v1::Pod as KubePod;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::Value;
use tokio::sync::Semaphore;
use tracing::Instrument;
use warmpod_model::{Cause, Fact, Pod, PodKey};
use warmpod_runtime::kubernetes::{Error, call};
use warmpod_runtime::metrics::Counters;
use warmpod_runtime::{span, telemetry};
use warmpod_store::{Store, Told};

use crate::resource::ignore_absence;

pub const MANAGER: &str = "warmpod";
const CALLS_AT_ONCE: usize = 16;
/// Answers that a retry will not change: a bad template, a quota, a policy or a failing webhook.
/// Should the pod exist all the same, the watcher finds it and it is deleted.
pub const REFUSALS: [u16; 6] = [400, 403, 404, 413, 422, 500];

static CREATES: LazyLock<Counters> = LazyLock::new(|| {
    Counters::new("pod_creates", "Attempts to create a pod", "result", &["created", "refused", "unknown"])
});

#[derive(Clone)]
pub struct PodWriter {
    pub store: Store,
    pub client: Client,
    creates: Arc<Semaphore>,
    pub patches: Arc<Semaphore>,
}

impl PodWriter {
    pub fn new(store: Store, client: Client) -> PodWriter {
        LazyLock::force(&CREATES);
        let limit = || Arc::new(Semaphore::new(CALLS_AT_ONCE));
        PodWriter { store, client, creates: limit(), patches: limit() }
    }

    /// The row has the name, so repeating this cannot make a second pod.
    pub async fn create(self, pod: Pod, template: Arc<Value>, avoid: Vec<String>) {
        // Thousands may wait here, so the call's state is made only once it has its turn.
        let _permit = self.creates.acquire().await;
        Box::pin(self.create_now(&pod, &template, &avoid)).await;
    }

    async fn create_now(&self, pod: &Pod, template: &Value, avoid: &[String]) {
        let span = span!(&pod.trace, "create pod", pod = pod.name, pool = pod.pool);
        let work = async {
            let manifest = warmpod_crd::pod_manifest(pod, template, avoid, &telemetry::current());
            let fact = match self.post(&pod.namespace, &manifest).await {
                Ok(created) => {
                    CREATES.inc("created");
                    tracing::info!("created a pod");
                    Fact::Observed { seen: Box::new(warmpod_crd::observe(&created)), node: None }
                }
                Err(Error::Status { code, reason, message }) if REFUSALS.contains(&code) => {
                    CREATES.inc("refused");
                    // The message may quote the template, so it goes to the pool's status and not to the log.
                    tracing::warn!(code, reason, "the API server refused a pod");
                    telemetry::fail(&reason);
                    Fact::CreateRefused {
                        cause: Cause::new(if reason.is_empty() { "Refused" } else { &reason }, message),
                    }
                }
                Err(error) => {
                    CREATES.inc("unknown");
                    return tracing::warn!(%error, "a pod may not have been created; will try again");
                }
            };
            self.record(pod, fact).await;
        };
        work.instrument(span).await;
    }

    /// Strict validation turns a misspelt field into an error, where it would be dropped silently.
    async fn post(&self, namespace: &str, manifest: &Value) -> Result<KubePod, Error> {
        let url =
            format!("/api/v1/namespaces/{namespace}/pods?fieldValidation=Strict&fieldManager={MANAGER}");
        let request = http::Request::post(url)
            .header("content-type", "application/json")
            .body(manifest.to_string().into_bytes());
        let request = request.map_err(kube::Error::HttpError)?;
        call(self.client.request(request)).await
    }

    pub async fn record(&self, pod: &Pod, fact: Fact) {
        if let Err(error) =
            self.store.apply(&[Told { pod: pod.key(), fact, trace: telemetry::current() }]).await
        {
            tracing::warn!(%error, "cannot record a write's outcome");
        }
    }

    /// Returns false if it is too early, as the lease is only reserved.
    pub async fn label(self, pod: PodKey, uid: String, lease: String) -> bool {
        let _permit = self.patches.acquire().await;
        let labelled = Box::pin(async {
            let Some(metadata) = self.store.lease_metadata(&lease).await? else { return Ok(false) };
            match self.patch(&pod, warmpod_crd::lease_patch(&uid, &lease, &metadata)).await {
                // The message may quote the caller's values. The pod is at least kept from the autoscaler.
                Err(Error::Status { code, reason, .. })
                    if !metadata.is_empty() && REFUSALS.contains(&code) =>
                {
                    self.patch(&pod, warmpod_crd::keep_patch(&uid)).await?;
                    anyhow::bail!("the API server refused the lease's labels or annotations: {code} {reason}")
                }
                outcome => Ok(outcome.map(|()| true)?),
            }
        });
        labelled.await.unwrap_or_else(|error: anyhow::Error| {
            tracing::warn!(pod = pod.name, %error, "cannot label a leased pod; will try again");
            true
        })
    }

    async fn patch(&self, pod: &PodKey, patch: Value) -> Result<(), Error> {
        let api: Api<KubePod> = Api::namespaced(self.client.clone(), &pod.namespace);
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        ignore_absence(call(api.patch_metadata(&pod.name, &params, &Patch::Merge(patch))).await)
    }
}
