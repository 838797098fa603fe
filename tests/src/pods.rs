//! A namespace's pods on the API server. Replies hold metadata only, which is what costs it least.

use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use kube::core::WatchEvent;
use serde_json::{Value, json};

use crate::kubernetes::through_outages;

const WHOLE: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const DELETES_AT_ONCE: usize = 32;

pub struct Pods {
    client: kube::Client,
    url: String,
}

/// A pod as it was last read.
pub struct Seen {
    pub name: String,
    pub uid: String,
    pub version: String,
    pub is_terminating: bool,
}

impl Seen {
    pub fn of(pod: &Value) -> Seen {
        let field = |name| pod["metadata"][name].as_str().expect("a pod has metadata").to_owned();
        let is_terminating = !pod["metadata"]["deletionTimestamp"].is_null();
        Seen { name: field("name"), uid: field("uid"), version: field("resourceVersion"), is_terminating }
    }
}

impl Pods {
    pub async fn connect(namespace: &str) -> Pods {
        let client = kube::Client::try_default().await.expect("KUBECONFIG is the cluster's");
        Pods { client, url: format!("/api/v1/namespaces/{namespace}/pods") }
    }

    fn request(&self, method: &str, rest: &str, accept: &str, body: Value) -> http::Request<Vec<u8>> {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(format!("{}{rest}", self.url));
        request
            .header("content-type", kind)
            .header("accept", accept)
            .body(body)
            .expect("the request is valid")
    }

    /// `path` starts with a pod's name. `None`: the pod has changed or is gone.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> Option<Value> {
        let request = self.request(method, &format!("/{path}"), METADATA, body);
        match through_outages(|| self.client.request(request.clone())).await {
            Ok(reply) => Some(reply),
            Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => None,
            Err(error) => panic!("{method} pods/{path}: {error}"),
        }
    }

    pub async fn list(&self) -> Vec<Seen> {
        self.select("").await
    }

    pub async fn select(&self, selector: &str) -> Vec<Seen> {
        let request = self.request("GET", &format!("?{selector}"), METADATA_LIST, Value::Null);
        let list: Value =
            through_outages(|| self.client.request(request.clone())).await.expect("pods can be listed");
        list["items"].as_array().into_iter().flatten().map(Seen::of).collect()
    }

    /// The pods that match `selector` now, then each that is added or changed, until the server ends the watch.
    pub async fn watch(&self, selector: &str) -> BoxStream<'static, Seen> {
        self.events(selector, METADATA).await.map(|pod| Seen::of(&pod)).boxed()
    }

    /// Like [`Pods::watch`], for all pods, with their status.
    pub async fn watch_whole(&self) -> BoxStream<'static, Value> {
        self.events("", WHOLE).await
    }

    async fn events(&self, selector: &str, accept: &str) -> BoxStream<'static, Value> {
        // Without a version, the API server waits for its cache to reach etcd's, and on a quiet cluster gives up.
        let request =
            self.request("GET", &format!("?watch=true&resourceVersion=0&{selector}"), accept, Value::Null);
        let events = through_outages(|| self.client.request_events::<Value>(request.clone()))
            .await
            .expect("pods can be watched");
        let present = async |event| match event {
            Ok(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) => Some(pod),
            Ok(WatchEvent::Error(status)) => {
                eprintln!("  a watch has failed: {}", status.message);
                None
            }
            _ => None,
        };
        events.filter_map(present).boxed()
    }

    /// Many times faster than deleting the collection, which the API server does one by one.
    pub async fn delete_all(&self) {
        let delete = async |pod: Seen| {
            self.call("DELETE", &pod.name, json!({"gracePeriodSeconds": 0})).await;
        };
        stream::iter(self.list().await).for_each_concurrent(DELETES_AT_ONCE, delete).await;
    }
}
