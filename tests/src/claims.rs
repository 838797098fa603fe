//! agent-sandbox's resources, and the adapter that serves them.

use std::sync::Once;

use serde_json::{Value, json};

use crate::cluster::{ROOT, run};
use crate::kubernetes::condition;
use crate::pools::{self, merge};
use crate::{Process, Stack, eventually, until};

const EXTENSIONS: &str = "extensions.agents.x-k8s.io/v1beta1";

/// A SandboxTemplate's spec for the example server. `container` and `pod` add to, or replace, its fields.
pub fn blueprint(container: Value, pod: Value) -> Value {
    let probe = merge(pools::patient_probe(), json!({"failureThreshold": 100}));
    json!({"podTemplate": pools::template(merge(json!({"readinessProbe": probe}), container), pod)})
}

/// The name of a claim's Sandbox and pod.
pub fn sandbox_of(claim: &Value) -> &str {
    claim["status"]["sandbox"]["name"].as_str().expect("the claim has a Sandbox")
}

/// Installs the chart's definitions of agent-sandbox's resources, once.
pub fn define_resources() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let folder = format!("{ROOT}/deploy/helm/warmpod/files/agent-sandbox");
        run("kubectl", &["apply", "--server-side", "-f", &folder]);
        run("kubectl", &["wait", "--for=condition=Established", "-f", &folder]);
    });
}

impl Stack {
    /// Starts one more replica of the adapter. Isolated pods get a resolver that leads nowhere.
    pub async fn claims_adapter(&self) -> Process {
        define_resources();
        let args =
            ["--namespace", self.namespace(), "--system-namespace", "warmpod", "--dns-servers", "127.0.0.1"];
        self.adapter("sandbox-claims", &args).await
    }

    /// Call it before the adapter starts, in a scenario that orphans or deletes in the foreground. The collector learns
    /// of a new kind up to 30 s late, and may then finish such a deletion before it has seen the dependents.
    pub async fn wait_for_garbage_collector(&self) {
        define_resources();
        let nobody = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "nobody", "uid": "none"});
        self.sandbox(
            json!({"name": "garbage", "ownerReferences": [nobody]}),
            blueprint(json!({}), json!({})),
        )
        .await;
        let is_gone = async || self.kubernetes.get(&self.agents("sandboxes/garbage")).await.is_none();
        eventually("the garbage collector watches Sandboxes", is_gone).await;
    }

    /// Makes `sandboxclaims/NAME` and the like into a path for [`crate::Kubernetes`].
    pub fn agents(&self, path: &str) -> String {
        let group = match path.split(['/', '?']).next() {
            Some("sandboxes") => "agents.x-k8s.io/v1beta1",
            Some("networkpolicies") => "networking.k8s.io/v1",
            _ => EXTENSIONS,
        };
        format!("/apis/{group}/namespaces/{}/{path}", self.namespace())
    }

    async fn declare(&self, kind: &str, name: &str, spec: Value) -> Value {
        let object =
            json!({"apiVersion": EXTENSIONS, "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.kubernetes.create(&self.agents(&format!("{}s", kind.to_lowercase())), object).await
    }

    pub async fn sandbox(&self, metadata: Value, spec: Value) -> Value {
        let object = json!({"apiVersion": "agents.x-k8s.io/v1beta1", "kind": "Sandbox", "metadata": metadata, "spec": spec});
        self.kubernetes.create(&self.agents("sandboxes"), object).await
    }

    pub async fn sandbox_template(&self, name: &str, spec: Value) {
        self.declare("SandboxTemplate", name, merge(blueprint(json!({}), json!({})), spec)).await;
    }

    /// A pool of the template of the same name.
    pub async fn sandbox_pool(&self, name: &str, replicas: usize) {
        let spec = json!({"replicas": replicas, "sandboxTemplateRef": {"name": name}});
        self.declare("SandboxWarmPool", name, spec).await;
    }

    /// Waits until a pool has just this many pods, all ready, and returns its status.
    pub async fn sandbox_pool_has(&self, name: &str, count: usize) -> Value {
        let path = self.agents(&format!("sandboxwarmpools/{name}"));
        until(&format!("sandbox pool {name} has {count} pods"), async || {
            let status = self.kubernetes.get(&path).await?["status"].take();
            (status["readyReplicas"] == count && status["replicas"] == count).then_some(status)
        })
        .await
    }

    pub async fn claim(&self, name: &str, pool: &str, spec: Value) -> Value {
        self.declare("SandboxClaim", name, merge(json!({"warmPoolRef": {"name": pool}}), spec)).await
    }

    /// Returns an object once a condition gives this reason for its present generation.
    pub async fn shows(&self, path: &str, kind: &str, reason: &str) -> Value {
        until(&format!("{path} has {kind}: {reason}"), async || {
            self.kubernetes.get(&self.agents(path)).await.filter(|object| {
                let condition = condition(&object["status"], kind);
                condition["reason"] == reason
                    && condition["observedGeneration"] == object["metadata"]["generation"]
            })
        })
        .await
    }

    pub async fn claim_shows(&self, name: &str, reason: &str) -> Value {
        self.shows(&format!("sandboxclaims/{name}"), "Ready", reason).await
    }

    pub async fn ready_claim(&self, name: &str) -> Value {
        self.claim_shows(name, "DependenciesReady").await
    }
}
