//! What a scheduler and the kubelets would write: Nodes, their Leases, bindings and pod status.

use std::cell::Cell;
use std::net::Ipv4Addr;
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use serde_json::{Value, json};

use super::server::Started;
use crate::pods::{Pods, Seen};
use crate::{Kubernetes, cluster, seconds};

/// The scheduler's name, and the key of the nodes' label and taint.
pub const SIMULATED: &str = "simulated";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
/// Kubernetes gives a node up after 50 s.
const RENEW_EVERY: Duration = seconds(20);
const WRITES_AT_ONCE: usize = 16;

pub fn name(node: usize) -> String {
    format!("{SIMULATED}-{node}")
}

fn now() -> String {
    humantime::format_rfc3339_micros(SystemTime::now()).to_string()
}

pub async fn create(kubernetes: &Kubernetes, count: usize) {
    for name in (0..count).map(name) {
        let metadata = json!({"name": name, "labels": {SIMULATED: "true"}});
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": now(), "lastTransitionTime": now()});
        let node = json!({
            "metadata": metadata,
            "spec": {"taints": [{"key": SIMULATED, "effect": "NoSchedule"}]},
            "status": {"conditions": [ready]},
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

/// Keeps the nodes alive, and starts the namespace's pods at once.
pub async fn run(namespace: String, count: usize, started: Started) {
    let (pods, kubernetes) = (Pods::connect(&namespace).await, Kubernetes::connect(namespace).await);
    let renew = async {
        let mut tick = tokio::time::interval(RENEW_EVERY / count as u32);
        for name in (0..count).cycle().map(name) {
            tick.tick().await;
            kubernetes.patch(&format!("{LEASES}/{name}"), json!({"spec": {"renewTime": now()}})).await;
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

/// Acts on every pod that comes to have these fields, and gives each a new number.
async fn for_each(pods: &Pods, fields: &str, act: impl AsyncFn(Seen, usize)) {
    let next = Cell::new(0);
    // The API server ends a watch that falls behind.
    loop {
        let watch = pods.watch(&format!("fieldSelector={fields}")).await;
        watch.for_each_concurrent(WRITES_AT_ONCE, |pod| act(pod, next.replace(next.get() + 1))).await;
    }
}

fn address(number: usize) -> Ipv4Addr {
    let [high, low] = u16::try_from(number + 1).expect("an address is left").to_be_bytes();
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
