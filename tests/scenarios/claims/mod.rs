//! The adapter for agent-sandbox.

mod lives;
mod outages;
mod pools;
mod requests;
mod sdk;

use warmpod_tests::claims::{blueprint, sandbox_of};

use crate::prelude::*;

fn message_of(claim: &Value) -> String {
    condition(&claim["status"], "Ready")["message"].as_str().unwrap().into()
}

async fn assert_claim_answers(claim: &Value) {
    let ip = claim["status"]["sandbox"]["podIPs"][0].as_str().unwrap();
    let reply = http().get(format!("http://{ip}:8080/")).send().await.unwrap().text().await.unwrap();
    assert_eq!(reply, format!("hello from {}\n", sandbox_of(claim)));
}

async fn claimed_pod(stack: &Stack, claim: &Value) -> Value {
    stack.kubernetes.get(&format!("pods/{}", sandbox_of(claim))).await.unwrap()
}

async fn edit(stack: &Stack, path: &str, spec: Value) {
    stack.kubernetes.patch(&stack.agents(path), json!({"spec": spec})).await;
}

async fn exists(stack: &Stack, path: &str) -> bool {
    stack.kubernetes.get(&stack.agents(path)).await.is_some()
}

/// Waits until the claim's pod is given up and its Sandbox is gone.
async fn given_up(stack: &Stack, claim: &Value) {
    let name = sandbox_of(claim);
    eventually(&format!("{name} is given up"), async || {
        !stack.kubernetes.keeps(name).await && !exists(stack, &format!("sandboxes/{name}")).await
    })
    .await;
}

/// The names of the WarmPools that serve a pool or a claim of this name.
async fn warm_pools(stack: &Stack, source: &str) -> Vec<String> {
    let pools = stack.kubernetes.list("warmpools").await;
    let names = pools.iter().map(|pool| pool["metadata"]["name"].as_str().unwrap().to_owned());
    names.filter(|name| name.rsplit_once('-').unwrap().0 == source).collect()
}

async fn leased_pods(stack: &Stack) -> BTreeSet<String> {
    stack.client.leases(None, false).await.unwrap().iter().map(|lease| pod_of(lease).into()).collect()
}
