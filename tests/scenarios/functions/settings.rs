use super::*;

const FINALIZER: &str = "config.porch.kpt.dev/functionconfig-function-runner";

/// Defines Porch's resource, without its schema, and returns the path of the namespace's objects.
async fn define_function_configs(stack: &Stack) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = json!({"name": "v1alpha1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let names = json!({"kind": "FunctionConfig", "plural": "functionconfigs"});
    let definition = json!({
        "metadata": {"name": "functionconfigs.config.porch.kpt.dev"},
        "spec": {"group": "config.porch.kpt.dev", "scope": "Namespaced", "names": names, "versions": [version]},
    });
    let made = stack
        .kubernetes
        .call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        .await;
    assert!(matches!(made, Ok(_) | Err((409, _))), "{made:?}");
    let path =
        format!("/apis/config.porch.kpt.dev/v1alpha1/namespaces/{}/functionconfigs", stack.namespace());
    eventually("it is served", async || stack.kubernetes.call("GET", &path, Value::Null).await.is_ok()).await;
    path
}

/// Waits until a pool has this idleTimeout, slots and max.
async fn sized(stack: &Stack, image: &str, sizes: Value) {
    eventually(&format!("{image} has {sizes}"), async || {
        let spec = pool_of(stack, image).await.unwrap_or_default()["spec"].take();
        json!([spec["idleTimeout"], spec["sharing"]["slots"], spec["max"]]) == sizes
    })
    .await;
}

#[test]
fn each_form_of_settings_warms_and_shapes_a_pool() {
    Scenario::PLAIN.run(async |stack| {
        let registry = Registry::public(stack).await;
        push_shells(&registry, &["listed:v1", "configured:v1", "configured:v0.4.2", "configured:v0.4.3"]).await;
        let file = stack.folder.join("settings.yaml");
        let rewrite = |text: &str| {
            std::fs::write(file.with_extension("new"), text).unwrap();
            std::fs::rename(file.with_extension("new"), &file).unwrap();
        };
        rewrite(&format!("\u{feff}{}/fn/listed:v1: 1h\r\nabsent:v1: 1h\r\n", registry.host));
        let flags = ["--pod-cache-config", file.to_str().unwrap(), "--max-waitlist-length=3"];
        registry.process.kill();
        let runner = Runner::start(stack, &registry, &flags).await;
        eventually("a warm-up fails", async || runner.process.read_log().contains("cannot warm up")).await;
        registry.process.spawn();
        let warm = warm_pod(stack, "listed:v1").await;
        assert_eq!(runner.pod("listed:v1").await, warm);
        sized(stack, "listed:v1", json!(["3600s", 3, 1])).await;

        let resources = json!({"requests": {"memory": "12Mi"}});
        let sizes = json!({"timeToLive": "20m", "maxWaitlistLength": 1, "maxParallelPodsPerFunction": 2});
        rewrite(&json!([merge(sizes, json!({"name": "listed:v1", "resources": resources}))]).to_string());
        sized(stack, "listed:v1", json!(["1200s", 1, 2])).await;
        let other = async || Some(warm_pod(stack, "listed:v1").await).filter(|pod| *pod != warm);
        let pod = until("a new pod is warm, without a call", other).await;
        let pod = stack.kubernetes.get(&format!("pods/{pod}")).await.unwrap();
        assert_eq!(pod["spec"]["containers"][0]["resources"], resources);
        rewrite("- {name: 'listed:v1', timeToLife: 1m}");
        eventually("the mistake is logged", async || runner.process.read_log().contains("timeToLife")).await;

        let container = json!({"name": "function", "image": "replaced", "workingDir": "/tmp"});
        let base = json!({"metadata": {"name": "base-pod-template"}, "template": {"spec": {"containers": [container]}}});
        stack.kubernetes.create("podtemplates", base).await;
        let overrides = json!({"securityContext": {"runAsUser": 1234}, "container": {"env": [{"name": "WORD", "value": "hi"}]}});
        let executor = json!({
            "tags": ["v1"], "timeToLive": "10m", "preferredMaxQueueLength": 4, "maxParallelExecutions": 3,
            "templateOverrides": overrides,
        });
        let binary = json!({"tags": ["v0.4", "v0.4.2"], "path": "configured"});
        let config = json!({
            "apiVersion": "config.porch.kpt.dev/v1alpha1", "kind": "FunctionConfig",
            "metadata": {"name": "configured", "finalizers": [FINALIZER]},
            "spec": {"image": "configured", "prefixes": [""], "podExecutor": executor, "binaryExecutor": binary},
        });
        let configs = define_function_configs(stack).await;
        stack.kubernetes.create(&configs, config).await;
        warm_pod(stack, "configured:v1").await;
        sized(stack, "configured:v1", json!(["600s", 4, 3])).await;
        let seen = runner.call("configured:v1", "echo kind: ResourceList; echo seen: $WORD $(id -u) $(pwd)").await;
        assert_eq!(seen.unwrap().field("seen"), "hi 1234 /tmp");
        let of_binary = runner.send(["configured", "~0.4", NAME_THE_POD], PATIENCE).await.unwrap().field("pod");
        assert_eq!(of_binary, warm_pod(stack, "configured:v0.4.2").await);

        let path = format!("{configs}/configured");
        let observed = async || stack.kubernetes.get(&path).await.unwrap()["status"]["functionRunnerObservedGeneration"] == 1;
        eventually("the FunctionConfig is marked as applied", observed).await;
        stack.kubernetes.delete(&path).await;
        eventually("the old runner's finalizer is gone", async || stack.kubernetes.get(&path).await.is_none()).await;
        for (image, sizes) in [("configured:v1", json!(["1800s", 3, 1])), ("listed:v1", json!(["1200s", 1, 2]))] {
            runner.pod(image).await;
            sized(stack, image, sizes).await;
        }
    });
}
