//! End-to-end scenarios, in one binary on one cluster. They run in the order of their names, and the last
//! module's each need the cluster to themselves.

mod access;
mod addresses;
mod agent;
mod api;
mod auto_warm;
mod bad_input;
mod batches;
mod busy;
mod capacity;
mod claims;
mod command;
mod command_in_pods;
mod console;
mod e2b;
mod environments;
mod explanations;
mod failover;
mod fair_shares;
mod functions;
mod gateway;
mod granting;
mod holders;
mod invariant_checks;
mod lease_data;
mod lease_filters;
mod outages;
mod pod_ends;
mod pool_ends;
mod portless;
mod previews;
mod python;
mod recovery;
mod recycling;
mod restored_etcd;
mod rollouts;
mod services;
mod sharing;
mod sickness;
mod upgrade;
mod usage;
mod validation;
mod whole_node_drains;
mod whole_nodes;

mod prelude {
    pub use std::collections::BTreeSet;

    pub use futures::StreamExt;
    pub use futures::future::join_all;
    pub use nix::sys::signal::Signal;
    pub use reqwest::Method;
    pub use serde_json::{Value, json};
    pub use warmpod_client::v1::lease::{Notice, State};
    pub use warmpod_client::v1::pod::State as PodState;
    pub use warmpod_client::{Acquire, Lease, Reason};
    pub use warmpod_tests::faults::*;
    pub use warmpod_tests::pools::*;
    pub use warmpod_tests::*;

    #[track_caller]
    pub fn assert_says(text: &str, part: &str) {
        assert!(text.contains(part), "{text:?} does not say {part:?}");
    }

    pub fn patiently() -> Acquire {
        Acquire::default().wait(PATIENCE)
    }

    pub fn at_once() -> Acquire {
        Acquire::default().wait(seconds(0))
    }

    pub fn uid_of(lease: &Lease) -> &str {
        &lease.pod.as_ref().unwrap().uid
    }

    /// Waits until the lease's pod carries a lease label, and returns the pod.
    pub async fn labelled(stack: &Stack, lease: &Lease) -> Value {
        let pod = async || stack.kubernetes.get(&format!("pods/{}", pod_of(lease))).await;
        until("the pod is labelled", async || {
            pod().await.filter(|pod| pod["metadata"]["labels"]["warmpod.dev/lease"].is_string())
        })
        .await
    }

    /// Checks that each lease's pod still exists, and answers.
    pub async fn assert_kept(stack: &Stack, leases: &[&Lease]) {
        for lease in leases {
            assert!(stack.kubernetes.keeps(pod_of(lease)).await, "{} was deleted", pod_of(lease));
            assert_answers(lease).await;
        }
    }

    /// An error is the API server's status code and message.
    pub async fn evict(stack: &Stack, pod: &str) -> Result<Value, (u16, String)> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        // The usual client would retry a refusal for minutes.
        let mut config = kube::Config::infer().await.unwrap();
        config.default_retry = false;
        let url = format!("/api/v1/namespaces/{}/pods/{pod}/eviction", stack.namespace());
        let request = ::http::Request::post(url).header("content-type", "application/json");
        let request = request.body(eviction.to_string().into_bytes()).unwrap();
        kube::Client::try_from(config).unwrap().request(request).await.map_err(|error| match error {
            kube::Error::Api(status) => (status.code, status.message),
            other => panic!("{other}"),
        })
    }

    /// Waits for a Kubernetes Event on a pool, and returns its message.
    pub async fn pool_event(stack: &Stack, reason: &str) -> String {
        let path = format!("events?fieldSelector=involvedObject.kind%3DWarmPool,reason%3D{reason}");
        let event =
            until(&format!("there is an Event {reason}"), async || stack.kubernetes.list(&path).await.pop())
                .await;
        event["message"].as_str().unwrap().into()
    }
}
