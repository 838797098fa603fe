//! What a scheduler and the kubelets would write: Nodes, their Leases, bindings and pod status.

use std::cell::Cell;
use std::net::Ipv4Addr;
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use serde_json::{Value, json};

use super::server::Started;
use crate::pods::{Pods, Seen};
use crate::pools::condition;
use crate::{Kubernetes, cluster, seconds};

/// The scheduler's name, and the key of the nodes' label and taint.
pub const SIMULATED: &str = "simulated";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
/// Kubernetes gives a node up after 50 s.
const RENEW_EVERY: Duration = seconds(20);
const FINISH_EVERY: Duration = seconds(5);
const WRITES_AT_ONCE: usize = 16;

pub fn name(node: usize) -> String {
    format!("{SIMULATED}-{node}")
}

fn now() -> String {
    humantime::format_rfc3339_micros(SystemTime::now()).to_string()
}

fn ready() -> Value {
    json!({"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": now(), "lastTransitionTime": now()}]})
}

pub async fn create(kubernetes: &Kubernetes, count: usize) {
    for name in (0..count).map(name) {
        let metadata = json!({"name": name, "labels": {SIMULATED: "true"}});
        let node = json!({
            "metadata": metadata,
            "spec": {"taints": [{"key": SIMULATED, "effect": "NoSchedule"}]},
            "status": ready(),
        });
        kubernetes.create("nodes", node).await;
        let lease = json!({"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": now()});
        kubernetes.create(LEASES, json!({"metadata": metadata, "spec": lease})).await;
    }
}

pub fn delete() {
    for kind in ["/api/v1/nodes", LEASES] {
        cluster::run("kubectl", &["delete", "--raw", &format!("{kind}?labelSelector={SIMULATED}")]);
    }
}

/// Keeps the nodes alive, and starts the namespace's simulated pods at once. Real ones may be beside them.
pub async fn run(namespace: String, count: usize, started: Started) {
    let (pods, kubernetes) = (Pods::connect(&namespace).await, Kubernetes::connect(namespace).await);
    let renew = async {
        let mut tick = tokio::time::interval(RENEW_EVERY / count as u32);
        for name in (0..count).cycle().map(name) {
            tick.tick().await;
            keep_alive(&kubernetes, &name).await;
        }
    };
    let bind = for_each(&pods, "spec.nodeName%3D", async |pod, number| {
        let target = json!({"kind": "Node", "name": name(number % count)});
        let binding = json!({"metadata": {"name": pod.name}, "target": target});
        pods.call("POST", &format!("{}/binding", pod.name), binding).await;
    });
    let start = for_each(&pods, "spec.nodeName!%3D,status.phase%3DPending", async |pod, number| {
        started.add(address(number).into(), pod.name.clone(), pod.uid);
        // The version keeps a pod that is seen twice from getting a second address.
        let patch = json!({"metadata": {"resourceVersion": pod.version}, "status": running(number)});
        pods.call("PATCH", &format!("{}/status", pod.name), patch).await;
    });
    tokio::join!(renew, bind, start);
}

/// The API server deletes a pod with no grace period in two writes. If it or its client dies between them, the pod
/// stays Terminating until its kubelet deletes it again.
pub async fn finish_deletions(namespace: String) {
    let pods = Pods::connect(&namespace).await;
    loop {
        tokio::time::sleep(FINISH_EVERY).await;
        let simulated = pods.select(&format!("fieldSelector=spec.schedulerName%3D{SIMULATED}")).await;
        for pod in simulated.iter().filter(|pod| pod.is_terminating) {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}});
            pods.call("DELETE", &pod.name, options).await;
        }
    }
}

async fn keep_alive(kubernetes: &Kubernetes, name: &str) {
    let renewal = json!({"spec": {"renewTime": now()}});
    kubernetes.call_through_outages("PATCH", &format!("{LEASES}/{name}"), renewal).await;
    // After an outage of the API server, Kubernetes may have given the node up.
    let node = kubernetes.call_through_outages("GET", &format!("nodes/{name}"), Value::Null).await;
    if condition(&node["status"], "Ready")["status"] != "True" {
        kubernetes
            .call_through_outages("PATCH", &format!("nodes/{name}/status"), json!({"status": ready()}))
            .await;
    }
}

/// Acts on every simulated pod that comes to have these fields, and gives each a new number.
async fn for_each(pods: &Pods, fields: &str, act: impl AsyncFn(Seen, usize)) {
    let next = Cell::new(0);
    // The API server ends a watch that falls behind, and so does its crash.
    loop {
        let watch = pods.watch(&format!("fieldSelector=spec.schedulerName%3D{SIMULATED},{fields}")).await;
        watch.for_each_concurrent(WRITES_AT_ONCE, |pod| act(pod, next.replace(next.get() + 1))).await;
    }
}

/// An address comes round again after 65,534 pods. A pod that is still there by then fails its probes.
fn address(number: usize) -> Ipv4Addr {
    let [high, low] = ((number % 65_534 + 1) as u16).to_be_bytes();
    Ipv4Addr::new(10, 64, high, low)
}

fn running(number: usize) -> Value {
    let ip = address(number).to_string();
    let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now()}));
    let container = json!({
        "name": "server",
        "image": cluster::IMAGE,
        "containerID": format!("containerd://{number:064x}"),
        "ready": true,
        "started": true,
        "state": {"running": {"startedAt": now()}},
    });
    json!({
        "phase": "Running",
        "podIP": ip,
        "podIPs": [{"ip": ip}],
        "startTime": now(),
        "conditions": conditions,
        "containerStatuses": [container],
    })
}
