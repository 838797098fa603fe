//! The provisioner's creation of pods.

use std::sync::{Arc, LazyLock};

use k8s_openapi::api::core::v1::Pod as KubePod;
use kube::Client;
use serde_json::Value;
use tokio::sync::Semaphore;
use tracing::Instrument;
use warmpod_model::{Cause, Fact, Pod, Pool, PoolSpec, Time, pod_name};
use warmpod_runtime::kubernetes::{Error, call};
use warmpod_runtime::metrics::Counters;
use warmpod_runtime::{span, telemetry};
use warmpod_store::{PodFact, Store};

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
    agent_image: Option<Arc<str>>,
    creates: Arc<Semaphore>,
    pub patches: Arc<Semaphore>,
}

impl PodWriter {
    pub fn new(store: Store, client: Client, agent_image: Option<String>) -> PodWriter {
        LazyLock::force(&CREATES);
        let limit = || Arc::new(Semaphore::new(CALLS_AT_ONCE));
        PodWriter {
            store,
            client,
            agent_image: agent_image.map(Arc::from),
            creates: limit(),
            patches: limit(),
        }
    }

    /// The row has the name, so repeating this cannot make a second pod.
    pub async fn create(self, pod: Pod, template: Arc<Value>, avoid: Arc<[String]>) {
        // Thousands may wait here, so the call's state is made only once it has its turn.
        let _permit = self.creates.acquire().await;
        Box::pin(self.create_now(&pod, &template, &avoid)).await;
    }

    async fn create_now(&self, pod: &Pod, template: &Value, avoid: &[String]) {
        let span = span!(&pod.trace, "create pod", pod = pod.name, pool = pod.pool);
        let work = async {
            let manifest = match self.manifest(pod, template, avoid, &telemetry::current()) {
                Ok(manifest) => manifest,
                Err(cause) => return self.record(pod, Fact::CreateRefused { cause }).await,
            };
            let fact = match self.post(&pod.namespace, &manifest, "").await {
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

    pub fn manifest(
        &self,
        pod: &Pod,
        template: &Value,
        avoid: &[String],
        trace: &str,
    ) -> Result<Value, Cause> {
        let mut manifest = warmpod_crd::pod_manifest(pod, template, avoid, trace);
        if pod.agent {
            let why = "the pool has an agent, and the provisioner has no --agent-image to copy it from";
            let image = self.agent_image.as_deref().ok_or_else(|| Cause::new("NoAgentImage", why))?;
            warmpod_crd::add_agent(&mut manifest, image);
        }
        Ok(manifest)
    }

    /// Strict validation turns a misspelt field into an error, where it would be dropped silently.
    pub async fn post(&self, namespace: &str, manifest: &Value, options: &str) -> Result<KubePod, Error> {
        let url = format!(
            "/api/v1/namespaces/{namespace}/pods?fieldValidation=Strict&fieldManager={MANAGER}{options}"
        );
        let request = http::Request::post(url)
            .header("content-type", "application/json")
            .body(manifest.to_string().into_bytes());
        let request = request.map_err(kube::Error::HttpError)?;
        call(self.client.request(request)).await
    }

    pub async fn record(&self, pod: &Pod, fact: Fact) {
        if let Err(error) = self.try_record(pod, fact).await {
            tracing::warn!(%error, "cannot record a write's outcome");
        }
    }

    pub async fn try_record(&self, pod: &Pod, fact: Fact) -> warmpod_store::Result<()> {
        self.store.apply(&[PodFact { pod: pod.key(), fact, trace: telemetry::current() }]).await.map(drop)
    }
}

pub fn new_pod(pool: &Pool, spec: &PoolSpec, now: Time) -> Pod {
    let pod = Pod::requested(pool, spec, pod_name(&pool.name, rand::random()), now);
    Pod { hook_key: pod.hook.is_some().then(warmpod_probe::new_hook_key), ..pod }
}
