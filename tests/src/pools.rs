//! Making pools, and asking after them.

use serde_json::{Value, json};
use warmpod_client::v1::{Event, Pod, lease, pod};
use warmpod_client::{Acquire, Error, Lease};

pub use crate::kubernetes::condition;
use crate::{PATIENCE, Stack, cluster, seconds, until};

/// A template of the example server. `container` and `pod` add to, or replace, its fields.
pub fn template(container: Value, pod: Value) -> Value {
    let server = json!({
        "name": "server",
        "image": cluster::IMAGE,
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [{"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}],
    });
    json!({"spec": merge(json!({"terminationGracePeriodSeconds": 1, "containers": [merge(server, container)]}), pod)})
}

/// A template whose container runs this shell script.
pub fn script(script: &str) -> Value {
    template(json!({"command": ["sh", "-c", script]}), json!({}))
}

/// A pool of one warm pod, with the agent in this image. `container` adds to, or replaces, its container's fields.
pub fn agent_pool(image: &str, container: Value) -> Value {
    let container = merge(json!({"name": "sandbox", "image": image}), container);
    let probe = json!({"timeoutSeconds": 10});
    json!({"warm": 1, "agent": {}, "probe": probe, "template": {"spec": {"containers": [container]}}})
}

/// A pool whose pods meet the `restricted` Pod Security Standard, and can write to /tmp alone.
pub fn restricted_pool(image: &str, user: u32, container: Value) -> Value {
    let security = json!({
        "runAsNonRoot": true, "runAsUser": user, "seccompProfile": {"type": "RuntimeDefault"},
        "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true,
    });
    let mounts = json!([{"name": "scratch", "mountPath": "/tmp"}]);
    let limits = json!({"limits": {"memory": "256Mi"}, "requests": {"memory": "1Mi"}});
    let defaults = json!({"securityContext": security, "volumeMounts": mounts, "resources": limits});
    let mut pool = agent_pool(image, merge(defaults, container));
    pool["template"]["spec"]["volumes"] = json!([{"name": "scratch", "emptyDir": {"sizeLimit": "64Mi"}}]);
    pool
}

/// Such a pool of one pod, which is recycled without end.
pub fn recycling_pool(image: &str, container: Value) -> Value {
    merge(restricted_pool(image, 1000, container), json!({"max": 1, "recycle": {"maxUses": 1_000_000}}))
}

/// A template that spreads the pods of the pool `p` over the nodes.
pub fn spread_template() -> Value {
    let selector = json!({"matchLabels": {"warmpod.dev/pool": "p"}});
    let constraint = json!({"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector});
    template(json!({}), json!({"topologySpreadConstraints": [constraint]}))
}

/// A probe whose timeout no busy machine reaches, so only a fault that the scenario causes fails it.
pub fn patient_probe() -> Value {
    json!({"httpGet": {"port": "http", "path": "/healthz"}, "periodSeconds": 1, "timeoutSeconds": 10})
}

/// For scenarios that wait for timeouts.
pub fn quick_probe() -> Value {
    merge(patient_probe(), json!({"timeoutSeconds": 2}))
}

/// Leaves it to the grant to find a fault.
pub fn rare_probe() -> Value {
    merge(patient_probe(), json!({"periodSeconds": 3600}))
}

pub fn merge(mut base: Value, more: Value) -> Value {
    for (key, value) in more.as_object().into_iter().flatten() {
        base[key] = value.clone();
    }
    base
}

pub fn manifest(name: &str, spec: Value) -> Value {
    let mut defaults = json!({"template": template(json!({}), json!({})), "lease": {"ttl": "10m"}});
    if spec["agent"].is_null() {
        defaults["probe"] = patient_probe();
    }
    json!({"apiVersion": "warmpod.dev/v1", "kind": "WarmPool", "metadata": {"name": name}, "spec": merge(defaults, spec)})
}

pub fn pod_of(lease: &Lease) -> &str {
    &lease.pod.as_ref().expect("a lease has a pod").name
}

/// Sends a request to a leased pod.
pub async fn ask(
    lease: &Lease,
    method: reqwest::Method,
    path: &str,
    body: &str,
) -> reqwest::Result<(u16, String)> {
    let request =
        crate::stack::http().request(method, format!("http://{}{path}", lease.address)).body(body.to_owned());
    let response = request.timeout(seconds(20)).send().await?;
    Ok((response.status().as_u16(), response.text().await?))
}

pub async fn assert_answers(lease: &Lease) {
    let reply = ask(lease, reqwest::Method::GET, "/", "").await.expect("a granted pod answers");
    assert_eq!(reply, (200, format!("hello from {}\n", pod_of(lease))));
}

impl Stack {
    /// Applies a pool, and waits until warmpod knows it.
    pub async fn apply(&self, name: &str, spec: Value) {
        self.kubernetes.create("warmpools", manifest(name, spec)).await;
        self.status(name, "is seen", |status| status["observedGeneration"] == 1).await;
    }

    /// Applies a pool, and returns its pods once it is warm.
    pub async fn fill(&self, name: &str, spec: Value) -> Vec<Pod> {
        self.apply(name, spec).await;
        self.status(name, "is warm", |status| condition(status, "Ready")["status"] == "True").await;
        self.pods(name).await
    }

    /// Fills a pool with two pods, one after the other, so that the first is surely next in line.
    pub async fn fill_in_turn(&self, name: &str, spec: Value) -> Vec<Pod> {
        let first = self.fill(name, merge(spec, json!({"warm": 1}))).await.remove(0);
        self.edit(name, json!({"warm": 2})).await;
        let mut pods = self.free_pods(name, 2).await;
        pods.sort_by_key(|pod| pod.name != first.name);
        pods
    }

    /// Merges into a pool's spec, and waits until warmpod acts on it.
    pub async fn edit(&self, name: &str, spec: Value) {
        let edited = self.kubernetes.patch(&format!("warmpools/{name}"), json!({"spec": spec})).await;
        self.status(name, "has seen the edit", |status| {
            status["observedGeneration"] == edited["metadata"]["generation"]
        })
        .await;
    }

    /// Waits until the status on the resource passes a test.
    pub async fn status(&self, pool: &str, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        let status = async || {
            self.kubernetes.get(&format!("warmpools/{pool}")).await.map(|pool| pool["status"].clone())
        };
        until(&format!("pool {pool} {what}"), async || status().await.filter(&test)).await
    }

    /// Waits until a condition gives one of these reasons, and returns its message.
    pub async fn explained(&self, pool: &str, kind: &str, reasons: &[&str]) -> String {
        let matches =
            |status: &Value| reasons.iter().any(|reason| condition(status, kind)["reason"] == *reason);
        let status = self.status(pool, &format!("has {kind}: {reasons:?}"), matches).await;
        condition(&status, kind)["message"].as_str().unwrap_or_default().into()
    }

    /// Those that are not gone.
    pub async fn pods(&self, pool: &str) -> Vec<Pod> {
        self.client.pods(Some(pool), false).await.expect("pods can be listed")
    }

    /// Waits until the pool has this many free, ready pods.
    pub async fn free_pods(&self, pool: &str, count: usize) -> Vec<Pod> {
        until(&format!("pool {pool} has {count} free pods"), async || {
            let mut pods = self.pods(pool).await;
            pods.retain(|pod| pod.state() == pod::State::Ready && pod.lease.is_empty());
            (pods.len() == count).then_some(pods)
        })
        .await
    }

    pub async fn events(&self, pool: &str, kind: &str) -> Vec<Event> {
        let events = self.client.events(Some(pool), 0).await.expect("events can be listed");
        events.into_iter().filter(|event| event.r#type == kind).collect()
    }

    /// Waits for a pod's first event of a kind.
    pub async fn event(&self, pod: &str, kind: &str) -> Event {
        let history = async || self.client.history(pod).await.expect("the pod has a history");
        until(&format!("{pod} is {kind}"), async || {
            history().await.into_iter().find(|event| event.r#type == kind)
        })
        .await
    }

    /// Waits for a pod.
    pub async fn lease_of(&self, pool: &str) -> Lease {
        self.client.acquire(pool, Acquire::default().wait(PATIENCE)).await.expect("a pod is granted")
    }

    /// Waits for a pod of the example server, and checks that it answers.
    pub async fn acquire(&self, pool: &str) -> Lease {
        let lease = self.lease_of(pool).await;
        assert_answers(&lease).await;
        lease
    }

    /// The error of an acquire that does not wait.
    pub async fn refusal(&self, pool: &str) -> Error {
        self.client.acquire(pool, Acquire::default().wait(seconds(0))).await.expect_err("no pod is granted")
    }

    pub async fn lease(&self, lease: &Lease) -> Lease {
        self.client.get(&lease.id).await.expect("the lease is known")
    }

    pub async fn ended(&self, lease: &Lease) -> Lease {
        until("the lease ends", async || {
            Some(self.lease(lease).await).filter(|lease| lease.state() != lease::State::Active)
        })
        .await
    }

    /// Waits for a notice, and returns its message.
    pub async fn notice(&self, lease: &Lease, notice: &str) -> String {
        until(&format!("the lease has {notice}"), async || {
            self.lease(lease).await.notice_messages.remove(notice)
        })
        .await
    }
}
