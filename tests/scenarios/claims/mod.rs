//! The adapter for agent-sandbox.

mod disks;
mod lives;
mod outages;
mod pools;
mod requests;
mod sandboxes;
mod sdk;
mod switches;

use warmpod_tests::claims::{blueprint, sandbox_of};

use crate::prelude::*;

const PAST: &str = "2020-01-01T00:00:00Z";
const NAME_HASH: &str = "agents.x-k8s.io/sandbox-name-hash";
const SPARE: &str = "agents.x-k8s.io/warm-pool-sandbox";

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

async fn pod_uid(stack: &Stack, name: &str) -> String {
    let pod = stack.kubernetes.get(&format!("pods/{name}")).await.unwrap();
    pod["metadata"]["uid"].as_str().unwrap().into()
}

async fn ready_sandbox(stack: &Stack, name: &str) -> Value {
    stack.shows(&format!("sandboxes/{name}"), "Ready", "DependenciesReady").await
}

/// The names of the Sandboxes that wait for a claim, once there are just so many, all Ready.
async fn spares(stack: &Stack, count: usize) -> Vec<String> {
    until(&format!("{count} Sandboxes are spare"), async || {
        let all = stack.kubernetes.list(&stack.agents(&format!("sandboxes?labelSelector={SPARE}"))).await;
        let ready = all.iter().filter(|sandbox| condition(&sandbox["status"], "Ready")["status"] == "True");
        let names =
            Vec::from_iter(ready.map(|sandbox| sandbox["metadata"]["name"].as_str().unwrap().to_owned()));
        // A claim can be Ready a moment before its Sandbox has lost the label.
        let claims = stack.kubernetes.list(&stack.agents("sandboxclaims")).await;
        let is_claimed =
            |name: &String| claims.iter().any(|claim| claim["status"]["sandbox"]["name"] == **name);
        (names.len() == count && all.len() == count && !names.iter().any(is_claimed)).then_some(names)
    })
    .await
}

/// Claims pods of the pool `p`, which so have leases.
async fn ready_claims<const N: usize>(stack: &Stack, names: [&str; N], spec: Value) -> [Value; N] {
    join_all(names.map(|name| stack.claim(name, "p", spec.clone()))).await;
    let claims = join_all(names.map(|name| stack.ready_claim(name))).await;
    for claim in &claims {
        owns_its_sandbox(stack, claim).await;
    }
    claims.try_into().unwrap()
}

/// A claim can be Ready a moment before it owns its Sandbox.
async fn owns_its_sandbox(stack: &Stack, claim: &Value) {
    let path = stack.agents(&format!("sandboxes/{}", sandbox_of(claim)));
    eventually("the claim owns its Sandbox", async || {
        let sandbox = stack.kubernetes.get(&path).await.unwrap();
        sandbox["metadata"]["ownerReferences"][0]["uid"] == claim["metadata"]["uid"]
    })
    .await;
}

/// Waits for a Sandbox, or a claim, to be Ready with a pod that took the place of a lost one.
async fn replaced(stack: &Stack, path: &str) -> Value {
    stack.shows(path, "Restarted", "PodReplaced").await;
    stack.shows(path, "Ready", "DependenciesReady").await
}

fn in_seconds(count: u64) -> String {
    let time = cluster::run("date", &["--utc", "--iso-8601=seconds", "--date", &format!("+{count} seconds")]);
    time.trim().into()
}
