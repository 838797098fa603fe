//! Pools whose pods listen on no port.

use crate::prelude::*;

/// Its pod is Ready while it has no annotation that says `sick`.
fn sleeper(annotations: Value) -> Value {
    let probe = json!({"exec": {"command": ["sh", "-c", "! grep -q sick /pod/annotations"]}, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 1});
    let container = json!({"command": ["sleep", "9999"], "ports": [], "readinessProbe": probe, "volumeMounts": [{"name": "pod", "mountPath": "/pod"}]});
    let items = json!([{"path": "annotations", "fieldRef": {"fieldPath": "metadata.annotations"}}]);
    let template =
        template(container, json!({"volumes": [{"name": "pod", "downwardAPI": {"items": items}}]}));
    let template = merge(template, json!({"metadata": {"annotations": annotations}}));
    json!({"max": 1, "probe": {"kubelet": {}}, "template": template})
}

fn sick() -> Value {
    json!({"example.com/health": "sick"})
}

#[test]
fn a_pod_with_no_port_is_granted_only_on_kubernetes_recent_word_that_it_is_ready() {
    Scenario::PLAIN.run(async |stack| {
        stack.apply("never", sleeper(sick())).await;
        let spec = merge(sleeper(json!({})), json!({"service": {"headless": true}}));
        let pods =
            join_all(["p", "sickens", "sound", "unsure"].map(|pool| stack.fill(pool, spec.clone()))).await;
        let lease = stack.client.acquire("p", patiently()).await.unwrap();
        let pod = lease.pod.as_ref().unwrap();
        assert_eq!(lease.address, pod.ip);
        let service = stack.kubernetes.get(&format!("services/{}", pod.service)).await.unwrap();
        assert_eq!(service["spec"]["clusterIP"], "None");
        assert_eq!(stack.event(&pod.name, "Ready").await.reason, "KubeletReady");
        assert_the_gateway_finds_no_port(stack, &lease).await;
        eventually("the refusal says why", async || {
            stack.refusal("never").await.message.contains("the kubelet does not call it Ready")
        })
        .await;

        stack.service("watcher").kill();
        let path = format!("pods/{}", pods[1][0].name);
        stack.kubernetes.patch(&path, json!({"metadata": {"annotations": sick()}})).await;
        eventually("the pod is not Ready", async || !stack.kubernetes.calls_ready(&path).await).await;
        let age = async || stack.service("cache").metric("warmpod_view_age_seconds").await;
        eventually("the view lags", async || (6.0..f64::INFINITY).contains(&age().await)).await;
        until("the API server vouches for a pod", async || {
            stack.client.acquire("sound", at_once()).await.ok()
        })
        .await;
        eventually("the unready pod is passed over", async || {
            stack.refusal("sickens").await.reason != Reason::ViewStale
        })
        .await;
        assert_says(&stack.event(&pods[1][0].name, "Suspected").await.message, "no longer has the pod Ready");

        stack.kubernetes.revoke_surely("cache", "get", "pods").await;
        assert_eq!(stack.refusal("unsure").await.reason, Reason::ViewStale);
    });
}

async fn assert_the_gateway_finds_no_port(stack: &Stack, lease: &Lease) {
    let address = format!("127.0.0.1:{}", free_port());
    let _gateway = stack.adapter("gateway", &["--listen", &address, "--namespace", stack.namespace()]).await;
    let refusal = until("the gateway has its rights", async || {
        let request = http().get(format!("http://{address}/")).bearer_auth(&stack.token);
        let response = request.header("warmpod-lease", &lease.id).send().await.unwrap();
        Some(response).filter(|response| response.status() == 400)
    })
    .await;
    assert_says(&refusal.text().await.unwrap(), "pool p has no port to call");
}
