//! The least that a pool built on the API server does for a grant: one pod patch, guarded by its resourceVersion.

use futures::future::join_all;
use serde_json::{Value, json};
use warmpod_tests::pods::{Pods, Seen};
use warmpod_tests::{Process, Stack};

pub async fn take(pods: &Pods, pod: &mut Seen) {
    // The value is new each time, since a patch that changes nothing is not stored.
    label(pods, pod, pod.version.as_str().into()).await;
}

pub async fn give_back(pods: &Pods, pod: &mut Seen) {
    label(pods, pod, Value::Null).await;
}

async fn label(pods: &Pods, pod: &mut Seen, holder: Value) {
    loop {
        let patch = json!({"metadata": {"resourceVersion": pod.version, "labels": {"holder": holder}}});
        if let Some(patched) = pods.call("PATCH", &pod.name, patch).await {
            *pod = Seen::of(&patched);
            return;
        }
        *pod = Seen::of(&pods.call("GET", &pod.name, Value::Null).await.expect("the pod exists"));
    }
}

/// warmpod would take note of every patch, and so take CPU time from the baseline.
pub async fn stop_warmpod(stack: &Stack) {
    join_all(stack.services.iter().filter(|service| service.is_running()).map(Process::stop)).await;
}
