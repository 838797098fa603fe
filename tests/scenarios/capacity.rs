use crate::prelude::*;

fn requesting(cpu: &str, pod: Value) -> Value {
    template(json!({"resources": {"requests": {"cpu": cpu}}}), pod)
}

#[test]
fn a_pool_fills_on_the_node_that_does_not_reject_its_pods() {
    Scenario::PLAIN.run(async |stack| {
        // Only node-1 allows the sysctl, and the template draws the pods to node-2.
        let node_2 = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node-2"]}]});
        let pod = json!({
            "securityContext": {"sysctls": [{"name": "net.core.somaxconn", "value": "1024"}]},
            "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": node_2}]}},
        });
        stack.fill("p", json!({"warm": 3, "max": 3, "template": requesting("10m", pod)})).await;
        assert!(stack.free_pods("p", 3).await.iter().all(|pod| pod.node == "node-1"));
        stack.status("p", "holds three pods' requests", |status| status["resources"] == json!({"cpu": "30m"})).await;

        let rejected = stack.events("p", "Retired").await;
        assert!(rejected.len() >= 2 && rejected.iter().all(|event| event.reason == "SysctlForbidden"), "{rejected:?}");
        join_all(rejected.iter().map(|event| stack.event(&event.pod, "Gone"))).await;
        assert_eq!(stack.kubernetes.list("pods").await.len(), 3);
        assert_eq!(stack.events("p", "Ready").await.len(), 3);
        assert_says(&pool_event(stack, "PodRejected").await, "net.core.somaxconn");
        let counted = stack.service("cache").metric(r#"warmpod_pod_rejections_total{reason="SysctlForbidden"}"#).await;
        assert_eq!(counted, rejected.len() as f64);
    });
}

#[test]
fn a_single_rejection_is_replaced_before_the_rejected_pod_is_even_deleted() {
    Scenario::PLAIN.run(async |stack| {
        stack.service("evictor").kill();
        stack
            .apply(
                "p",
                json!({"warm": 0, "max": 1, "template": requesting("100", json!({"nodeName": "node-1"}))}),
            )
            .await;
        stack.edit("p", json!({"warm": 1})).await;
        let first = stack.events("p", "Requested").await.remove(0).pod;
        assert_eq!(stack.event(&first, "Retired").await.reason, "OutOfcpu");
        eventually("it is replaced", async || stack.events("p", "Requested").await.len() > 1).await;
        assert_eq!(
            stack.kubernetes.get(&format!("pods/{first}")).await.unwrap()["status"]["phase"],
            "Failed"
        );
        stack
            .status("p", "holds no CPU", |status| {
                status["resources"]["cpu"].is_null() && status["terminating"] == 0
            })
            .await;
    });
}

#[test]
fn pools_whose_pods_cannot_start_back_off_explain_why_and_recover() {
    Scenario::REPLICATED.run(async |stack| {
        let quota =
            json!({"metadata": {"name": "q"}, "spec": {"hard": {"pods": "0"}, "scopes": ["Terminating"]}});
        stack.kubernetes.create("resourcequotas", quota).await;
        let in_force =
            async || stack.kubernetes.get("resourcequotas/q").await.unwrap()["status"]["used"].is_object();
        eventually("the quota is in force", in_force).await;
        let broken = [
            ("rejected", requesting("100", json!({"nodeName": "node-1"})), &["PodsRejected"][..], "OutOfcpu"),
            (
                "imageless",
                template(json!({"image": "local.test/missing:1"}), json!({})),
                &["ErrImagePull", "ImagePullBackOff"],
                "local.test/missing:1",
            ),
            (
                "over-quota",
                template(json!({}), json!({"activeDeadlineSeconds": 3600})),
                &["CreateRefused"],
                "exceeded quota",
            ),
            (
                "exiting",
                template(json!({"command": ["false"]}), json!({"restartPolicy": "Never"})),
                &["PodsFailing"],
                "exited with code 1",
            ),
        ];
        for (pool, template, ..) in &broken {
            stack.apply(pool, json!({"warm": 3, "template": template})).await;
        }
        let first_minute = tokio::time::sleep(seconds(60));
        for (pool, _, reasons, cause) in &broken {
            assert_says(&stack.explained(pool, "Degraded", reasons).await, cause);
            let refusal = stack.refusal(pool).await;
            assert_eq!(refusal.reason, Reason::PoolUnhealthy);
            assert_says(&refusal.message, cause);
        }
        stack.fill("sound", json!({})).await;
        first_minute.await;
        for (pool, ..) in &broken {
            let times: Vec<i64> = stack
                .events(pool, "Requested")
                .await
                .iter()
                .map(|event| event.time.unwrap().seconds)
                .collect();
            let creates = times.iter().filter(|time| **time < times[0] + 60).count();
            assert!((3..=10).contains(&creates), "{pool} made {creates} creates in its first minute");
        }
        let described =
            cluster::run("kubectl", &["-n", stack.namespace(), "describe", "warmpool", "rejected"]);
        assert_says(described.split_once("Events:").unwrap().1, "OutOfcpu");

        stack.kubernetes.delete("resourcequotas/q").await;
        for pool in ["rejected", "imageless"] {
            stack.edit(pool, json!({"template": template(json!({}), json!({"nodeName": null}))})).await;
        }
        for pool in ["rejected", "imageless", "over-quota"] {
            stack.free_pods(pool, 3).await;
            stack.explained(pool, "Degraded", &["Healthy"]).await;
        }
    });
}

#[test]
fn unschedulable_pods_are_left_for_the_autoscaler() {
    Scenario::PLAIN.run(async |stack| {
        stack.apply("p", json!({"warm": 2, "template": requesting("100", json!({}))})).await;
        stack
            .status("p", "shows both as stuck", |status| {
                condition(status, "Degraded")["message"].to_string().contains("2 pods")
            })
            .await;
        assert_says(&stack.explained("p", "Degraded", &["Unschedulable"]).await, "Insufficient cpu");
        assert_says(&stack.refusal("p").await.message, "Insufficient cpu");
        stack.edit("p", json!({"startTimeout": "1s", "suspectGrace": "1s"})).await;
        throughout(seconds(5), async || assert_eq!(stack.events("p", "Suspected").await, [])).await;
        assert_eq!(stack.events("p", "Requested").await.len(), 2);
    });
}

#[test]
fn a_lagging_watch_causes_neither_overshoot_nor_a_stall() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"warm": 0})).await;
        let watchers = || stack.replicas("watcher").into_iter();
        watchers().for_each(|watcher| watcher.signal(Signal::SIGSTOP));
        let callers = join_all((0..4).map(|_| stack.acquire("p")));
        let lag = async {
            eventually("the pods exist", async || stack.kubernetes.list("pods").await.len() >= 4).await;
            throughout(seconds(6), async || assert_eq!(stack.kubernetes.list("pods").await.len(), 4)).await;
            watchers().for_each(|watcher| watcher.signal(Signal::SIGCONT));
        };
        tokio::join!(callers, lag);
        assert_eq!(stack.events("p", "Requested").await.len(), 4);
    });
}

#[test]
fn a_pool_of_slow_starters_converges_under_load_without_churn() {
    Scenario::REPLICATED.run(async |stack| {
        let slow = script("sleep 6; exec warmpod-example");
        stack.apply("p", json!({"warm": 2, "max": 20, "suspectGrace": "1s", "template": slow})).await;
        join_all((0..6).map(|_| stack.acquire("p"))).await;
        stack.free_pods("p", 2).await;
        assert_eq!(stack.events("p", "Requested").await.len(), 8);
        assert_eq!(stack.events("p", "Retired").await, []);
    });
}

#[test]
fn resources_are_added_up_as_the_scheduler_does() {
    Scenario::PLAIN.run(async |stack| {
        let class = json!({"metadata": stack.kubernetes.metadata("heavy"), "handler": "runc", "overhead": {"podFixed": {"cpu": "5m"}}});
        let class = stack.kubernetes.create("runtimeclasses", class).await;
        let helper = |name: &str, command: &[&str], requests: Value| {
            json!({"name": name, "image": cluster::IMAGE, "command": command, "resources": {"requests": requests}})
        };
        let sidecar = merge(helper("sidecar", &["sleep", "3600"], json!({"cpu": "10m", "memory": "8Mi"})), json!({"restartPolicy": "Always"}));
        let pod = json!({
            "runtimeClassName": class["metadata"]["name"],
            "initContainers": [sidecar, helper("setup", &["true"], json!({"cpu": "50m"}))],
        });
        let server = json!({"resources": {"requests": {"cpu": 0.02}, "limits": {"memory": "0.25Gi"}}});
        stack.fill("parts", json!({"warm": 2, "template": template(server, pod)})).await;
        let whole = requesting("10m", json!({"resources": {"requests": {"cpu": "40m"}}}));
        stack.fill("whole", json!({"template": whole})).await;

        // CPU: the sidecar and the setup, and the overhead. Memory: the sidecar, and the server's limit.
        stack.status("parts", "has its sum", |status| status["resources"] == json!({"cpu": "130m", "memory": "528Mi"})).await;
        stack.status("whole", "has its sum", |status| status["resources"] == json!({"cpu": "40m"})).await;
    });
}

#[test]
fn a_deleted_pool_waits_for_its_leases() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({})).await;
        let lease = stack.client.acquire("p", patiently().key("session")).await.unwrap();
        let free = stack.free_pods("p", 1).await.remove(0);
        stack.kubernetes.delete("warmpools/p").await;

        assert_says(&stack.notice(&lease, "DRAINING").await, "the pool is being deleted");
        assert_eq!(stack.refusal("p").await.reason, Reason::PoolDeleting);
        assert_eq!(stack.client.acquire("p", at_once().key("session")).await.unwrap().id, lease.id);
        stack.event(&free.name, "Gone").await;
        assert_says(&stack.explained("p", "Ready", &["Deleting"]).await, "1 pod under a lease");
        assert_answers(&lease).await;

        stack.client.renew(&lease.id, Some(seconds(1))).await.unwrap();
        eventually("the pool is gone", async || stack.kubernetes.get("warmpools/p").await.is_none()).await;
        assert_eq!(stack.lease(&lease).await.state(), State::Expired);
        eventually("its pods are gone", async || stack.kubernetes.list("pods").await.is_empty()).await;
        eventually("it is not found", async || stack.refusal("p").await.reason == Reason::PoolNotFound).await;

        stack.fill("p", json!({})).await;
        assert!(stack.client.acquire("p", patiently().key("session")).await.unwrap().created);
    });
}

#[test]
fn a_foreign_pod_with_our_label_is_never_granted_or_touched() {
    Scenario::PLAIN.run(async |stack| {
        let metadata = json!({"metadata": {"name": "foreign", "labels": {"warmpod.dev/pool": "p"}}});
        stack.kubernetes.create("pods", merge(template(json!({}), json!({})), metadata)).await;
        eventually("it is Ready", async || stack.kubernetes.calls_ready("pods/foreign").await).await;
        stack.fill("p", json!({"max": 1})).await;
        let lease = stack.acquire("p").await;
        assert_ne!(pod_of(&lease), "foreign");
        assert_eq!(stack.refusal("p").await.reason, Reason::PoolAtMax);

        stack.client.release(&lease.id).await.unwrap();
        stack.kubernetes.delete("warmpools/p").await;
        eventually("the pool is gone", async || stack.kubernetes.get("warmpools/p").await.is_none()).await;
        let foreign = stack.kubernetes.get("pods/foreign").await.unwrap()["metadata"].take();
        assert_eq!(
            (&foreign["labels"], &foreign["annotations"]),
            (&json!({"warmpod.dev/pool": "p"}), &Value::Null)
        );
        assert!(stack.kubernetes.keeps("foreign").await);
    });
}

#[test]
fn only_free_pods_are_safe_to_evict_and_none_has_a_token() {
    Scenario::PLAIN.run(async |stack| {
        const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
        stack.fill("p", json!({})).await;
        let lease = stack.acquire("p").await;
        let labelled = format!("pods?labelSelector=warmpod.dev/lease%3D{}", lease.id);
        let leased =
            until("the pod is labelled", async || stack.kubernetes.list(&labelled).await.pop()).await;
        assert_eq!(
            (&leased["metadata"]["name"], &leased["metadata"]["annotations"][SAFE]),
            (&json!(pod_of(&lease)), &json!("false"))
        );

        let free = stack.free_pods("p", 1).await.remove(0);
        let free = stack.kubernetes.get(&format!("pods/{}", free.name)).await.unwrap();
        assert_eq!(free["metadata"]["annotations"][SAFE], "true");
        assert_eq!(free["spec"]["volumes"], Value::Null);
        assert_eq!(free["spec"]["enableServiceLinks"], false);
    });
}
