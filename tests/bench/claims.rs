//! A SandboxClaim from its creation to Ready, as a watch sees it, beside one guarded pod patch.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};
use warmpod_tests::pools::{condition, template};
use warmpod_tests::{PATIENCE, Stack, eventually, seconds};

use crate::samples::Samples;
use crate::{size, target};

/// A patch and the claim after it come about as long after the previous claim, and so meet the same load.
const BEFORE_PATCH: Duration = Duration::from_millis(300);
const BEFORE_CLAIM: Duration = Duration::from_millis(100);

pub async fn measure(stack: &Stack) -> bool {
    let (pods, rounds) = size((20, 4), (4, 2));
    println!("SandboxClaims, one at a time, on one adapter; {pods} real pods a round");
    let _adapter = stack.claims_adapter().await;
    stack.sandbox_template("p", json!({"podTemplate": template(json!({}), json!({}))})).await;
    stack.sandbox_pool("p", pods).await;
    let patched = format!("pods/{}", stack.fill("patched", json!({"warm": 1})).await[0].name);
    let mut series: [(Samples, Samples); 2] = Default::default();
    for round in 0..rounds {
        let (claims, patches) = &mut series[round % 2];
        stack.sandbox_pool_has("p", pods).await;
        sleep(seconds(2)).await;
        if round % 2 == 0 {
            stack.service("provisioner").signal(Signal::SIGSTOP);
        }
        run_round(stack, pods, &patched, claims, patches).await;
        stack.service("provisioner").signal(Signal::SIGCONT);
        stack.kubernetes.delete(&stack.agents("sandboxclaims")).await;
        eventually("the claimed pods are gone", async || {
            stack.client.leases(None, false).await.expect("leases can be listed").is_empty()
                && stack.kubernetes.list("pods").await.len() == pods + 1
        })
        .await;
    }

    let mut met = true;
    for ((claims, patches), refill) in series.iter().zip(["provisioner paused", "refill running"]) {
        claims.print(&format!("claim to Ready, {refill}"));
        patches.print(&format!("pod patch, {refill}"));
        let ratio = claims.percentile(50).div_duration_f64(patches.percentile(50));
        met &= target("median claim over median patch", format!("{ratio:.2}"), "at most 4", ratio <= 4.0);
    }
    met
}

async fn run_round(stack: &Stack, pods: usize, pod: &str, claims: &mut Samples, patches: &mut Samples) {
    let client = kube::Client::try_default().await.expect("KUBECONFIG is the cluster's");
    let kind = GroupVersionKind::gvk("extensions.agents.x-k8s.io", "v1beta1", "SandboxClaim");
    let api: Api<DynamicObject> =
        Api::namespaced_with(client, stack.namespace(), &ApiResource::from_gvk(&kind));
    let mut events = pin!(watcher(api, watcher::Config::default()).applied_objects());
    for index in 0..pods {
        let (name, seen) = (format!("c{index}"), stack.kubernetes.get(pod).await.expect("the pod is there"));
        let version = &seen["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version, "labels": {"claimed": name}}});
        // The watch opens only while it is read, and that must not count toward a claim.
        let _ = timeout(BEFORE_PATCH, events.as_mut().count()).await;
        patches.time(stack.kubernetes.patch(pod, patch)).await;
        sleep(BEFORE_CLAIM).await;
        let is_ready = |claim: &DynamicObject| {
            claim.metadata.name.as_ref() == Some(&name)
                && condition(&claim.data["status"], "Ready")["status"] == "True"
        };
        let until_ready = async {
            stack.claim(&name, "p", Value::Null).await;
            loop {
                match events.next().await.expect("the watch never ends") {
                    Ok(claim) if is_ready(&claim) => break,
                    Ok(_) => {}
                    Err(error) => eprintln!("  the watch has failed, and starts again: {error}"),
                }
            }
        };
        timeout(PATIENCE, claims.time(until_ready)).await.expect("the claim becomes Ready");
    }
}
