//! The API server, as its administrator, in plain JSON.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::PATIENCE;

#[derive(Clone)]
pub struct Kubernetes {
    client: kube::Client,
    pub namespace: String,
}

impl Kubernetes {
    pub async fn connect(namespace: String) -> Kubernetes {
        Kubernetes {
            client: kube::Client::try_default().await.expect("KUBECONFIG is the cluster's"),
            namespace,
        }
    }

    /// `path` is like `pods/NAME`, in the scenario's namespace if the kind has one.
    /// One that starts with a slash is taken as it is.
    fn url(&self, path: &str) -> String {
        if path.starts_with('/') {
            return path.into();
        }
        let kind = path.split(['/', '?']).next().unwrap_or_default();
        let group = match kind {
            "warmpools" => "/apis/warmpod.dev/v1",
            "roles" | "rolebindings" | "clusterroles" | "clusterrolebindings" => {
                "/apis/rbac.authorization.k8s.io/v1"
            }
            "networkpolicies" => "/apis/networking.k8s.io/v1",
            "priorityclasses" => "/apis/scheduling.k8s.io/v1",
            "runtimeclasses" => "/apis/node.k8s.io/v1",
            _ => "/api/v1",
        };
        if kind.starts_with("cluster") || kind.ends_with("classes") || ["nodes", "namespaces"].contains(&kind)
        {
            format!("{group}/{path}")
        } else {
            format!("{group}/namespaces/{}/{path}", self.namespace)
        }
    }

    async fn send(&self, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request =
            http::Request::builder().method(method).uri(self.url(path)).header("content-type", kind);
        self.client.request(request.body(body).expect("the request is valid")).await
    }

    /// For a call that must succeed, though the API server may be down for a while.
    pub(crate) async fn call_through_outages(&self, method: &str, path: &str, body: Value) -> Value {
        let reply = through_outages(|| self.send(method, path, &body)).await;
        reply.unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    /// The same, for one that may find no such object, or that an earlier try has made it. Either gives `None`.
    pub async fn insist(&self, method: &str, path: &str, body: Value) -> Option<Value> {
        match through_outages(|| self.send(method, path, &body)).await {
            Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => None,
            reply => Some(reply.unwrap_or_else(|error| panic!("{method} {path}: {error}"))),
        }
    }

    /// An error is the API server's status code and message.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> Result<Value, (u16, String)> {
        match self.send(method, path, &body).await {
            Ok(value) => Ok(value),
            Err(kube::Error::Api(status)) => Err((status.code, status.message)),
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }

    async fn must(&self, method: &str, path: &str, body: Value) -> Value {
        self.call(method, path, body).await.unwrap_or_else(|error| panic!("{method} {path}: {error:?}"))
    }

    pub async fn create(&self, path: &str, object: Value) -> Value {
        self.must("POST", path, object).await
    }

    pub async fn patch(&self, path: &str, patch: Value) -> Value {
        self.must("PATCH", path, patch).await
    }

    pub async fn delete(&self, path: &str) {
        self.must("DELETE", path, Value::Null).await;
    }

    pub async fn get(&self, path: &str) -> Option<Value> {
        match self.call("GET", path, Value::Null).await {
            Err((404, _)) => None,
            other => Some(other.unwrap_or_else(|error| panic!("GET {path}: {error:?}"))),
        }
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.must("GET", path, Value::Null).await["items"].take())
            .expect("a list has items")
    }

    /// Whether the pod exists and is not being deleted.
    pub async fn keeps(&self, pod: &str) -> bool {
        self.get(&format!("pods/{pod}"))
            .await
            .is_some_and(|pod| pod["metadata"]["deletionTimestamp"].is_null())
    }

    pub async fn calls_ready(&self, object: &str) -> bool {
        self.get(object).await.is_some_and(|object| condition(&object["status"], "Ready")["status"] == "True")
    }

    /// Removes all that the scenario made, whatever state it is in.
    pub async fn clean_up(&self) {
        let remove = async |path: &str| drop(self.call("DELETE", path, Value::Null).await);
        for pool in self.list("warmpools").await {
            let path = format!("warmpools/{}", pool["metadata"]["name"].as_str().unwrap_or_default());
            drop(self.call("PATCH", &path, json!({"metadata": {"finalizers": null}})).await);
        }
        remove("pods?gracePeriodSeconds=1").await;
        for kind in
            ["clusterrolebindings", "clusterroles", "priorityclasses", "runtimeclasses", "persistentvolumes"]
        {
            remove(&format!("{kind}?labelSelector=scenario%3D{}", self.namespace)).await;
        }
        remove(&format!("namespaces/{}", self.namespace)).await;
    }

    /// For an object outside the namespace, so that it is cleaned up with it.
    pub fn metadata(&self, name: &str) -> Value {
        json!({"name": format!("{}-{name}", self.namespace), "labels": {"scenario": self.namespace}})
    }
}

/// Repeats a request while the API server is down, starting or overloaded.
pub(crate) async fn through_outages<T, F>(request: impl Fn() -> F) -> kube::Result<T>
where
    F: Future<Output = kube::Result<T>>,
{
    let began = Instant::now();
    loop {
        match request().await {
            Err(kube::Error::Api(status)) if status.code < 500 && status.code != 429 => {
                return Err(kube::Error::Api(status));
            }
            Err(_) if began.elapsed() < PATIENCE => {}
            reply => return reply,
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// Null if there is none of this type.
pub fn condition(status: &Value, kind: &str) -> Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}
