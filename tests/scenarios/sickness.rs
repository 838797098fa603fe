use warmpod_bus::{Message, Report};
use warmpod_model::{Cause, Fact, Finding, PodKey};

use crate::prelude::*;

#[test]
fn a_stopped_server_that_resumes_within_the_grace_returns_to_use() {
    Scenario::REPLICATED.run(async |stack| {
        let pod = stack
            .fill("p", json!({"warm": 1, "max": 1, "probe": quick_probe(), "suspectGrace": "10m"}))
            .await
            .remove(0);
        signal_server(&pod.uid, Signal::SIGSTOP);
        assert!(stack.client.acquire("p", at_once()).await.is_err());
        assert_says(&stack.event(&pod.name, "Confirmed").await.message, "no answer within 2s");
        assert_eq!(stack.refusal("p").await.reason, Reason::PoolUnhealthy);

        signal_server(&pod.uid, Signal::SIGCONT);
        assert_eq!(pod_of(&stack.acquire("p").await), pod.name);
        assert_eq!(stack.events("p", "Requested").await.len(), 1);
    });
}

#[test]
fn a_server_that_never_resumes_is_replaced_if_free_and_kept_for_its_holder() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 1, "probe": quick_probe(), "suspectGrace": "2s"})).await;
        let lease = stack.acquire("p").await;
        let free = stack.free_pods("p", 1).await.remove(0);
        let mut watch = stack.client.watch(&lease.id).await.unwrap();
        signal_server(uid_of(&lease), Signal::SIGSTOP);
        signal_server(&free.uid, Signal::SIGSTOP);

        while watch.next().await.unwrap().unwrap().notices != [Notice::Silent as i32] {}
        assert_says(
            &stack.client.renew(&lease.id, None).await.unwrap().notice_messages["SILENT"],
            "no answer within 2s",
        );
        assert_eq!(stack.event(&free.name, "Retired").await.reason, "NotAnswering");
        assert_says(&pool_event(stack, "PodEvicted").await, &free.name);
        stack.event(&free.name, "Gone").await;
        stack.free_pods("p", 1).await;

        throughout(seconds(4), async || assert!(stack.kubernetes.keeps(pod_of(&lease)).await)).await;
        assert_eq!(stack.client.release(&lease.id).await.unwrap().state(), State::Released);
        stack.event(pod_of(&lease), "Gone").await;
    });
}

#[test]
fn a_healthy_pod_that_its_holder_reports_is_cleared() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"max": 1, "suspectGrace": "1s"})).await;
        let lease = stack.acquire("p").await;
        stack.client.report(&lease.id, "it \0hung\n\u{1b}[2J").await.unwrap();
        assert_says(&stack.event(pod_of(&lease), "Suspected").await.message, ":admin says: it  hung  [2J");
        stack.event(pod_of(&lease), "Cleared").await;
        assert_eq!(stack.lease(&lease).await, Lease { created: false, ..lease.clone() });
        assert!(stack.kubernetes.keeps(pod_of(&lease)).await);
    });
}

async fn assert_lost(stack: &Stack, lease: &Lease, reason: &str) {
    let ended = stack.ended(lease).await;
    assert_eq!((ended.state(), ended.reason.as_str()), (State::Lost, reason));
    assert_eq!((&ended.pod, &ended.address), (&lease.pod, &lease.address));
    assert_says(&stack.client.renew(&lease.id, None).await.unwrap_err().message, reason);
}

#[test]
fn the_holder_of_a_deleted_pod_is_told_why() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 3, "max": 3, "lease": {"ttl": "10m", "drainTimeout": "0s"}})).await;
        let (deleted, forced, drained) =
            (stack.acquire("p").await, stack.acquire("p").await, stack.acquire("p").await);
        let watch = stack.client.watch(&deleted.id).await.unwrap();
        stack.kubernetes.delete(&format!("pods/{}", pod_of(&deleted))).await;
        stack.kubernetes.delete(&format!("pods/{}?gracePeriodSeconds=0", pod_of(&forced))).await;
        labelled(stack, &drained).await;
        evict(stack, pod_of(&drained)).await.unwrap();

        assert_eq!(watch.collect::<Vec<_>>().await.pop().unwrap().unwrap().state(), State::Lost);
        assert_lost(stack, &deleted, "Deleted").await;
        assert_lost(stack, &forced, "Deleted").await;
        assert_lost(stack, &drained, "EvictionByEvictionAPI").await;
    });
}

#[test]
fn the_holder_of_a_preempted_pod_is_told_why() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"max": 1})).await;
        let lease = stack.acquire("p").await;
        let class = stack.kubernetes.create("priorityclasses", json!({"metadata": stack.kubernetes.metadata("high"), "value": 1000})).await;
        let not_beside = json!([{"labelSelector": {"matchLabels": {"warmpod.dev/pool": "p"}}, "topologyKey": "kubernetes.io/hostname"}]);
        let urgent = template(json!({}), json!({
            "priorityClassName": class["metadata"]["name"],
            "nodeSelector": {"kubernetes.io/hostname": lease.pod.as_ref().unwrap().node},
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": not_beside}},
        }));
        let urgent = merge(urgent, json!({"metadata": {"name": "urgent"}}));
        eventually("the class is in force", async || stack.kubernetes.call("POST", "pods", urgent.clone()).await.is_ok()).await;
        assert_lost(stack, &lease, "PreemptionByScheduler").await;
    });
}

#[test]
fn the_holder_of_a_pod_killed_for_memory_is_told_why() {
    Scenario::PLAIN.run(async |stack| {
        let glutton =
            "warmpod-example & until [ -e /tmp/files/eat ]; do sleep 0.2; done; exec tail /dev/zero";
        let container =
            json!({"command": ["sh", "-c", glutton], "resources": {"limits": {"memory": "64Mi"}}});
        stack
            .fill("p", json!({"max": 1, "template": template(container, json!({"restartPolicy": "Never"}))}))
            .await;
        let lease = stack.acquire("p").await;
        ask(&lease, Method::PUT, "/files/eat", "").await.ok();
        let ended = stack.ended(&lease).await;
        // containerd can learn of the exit before the kill's cause, and then Kubernetes only says Error.
        assert!(["OOMKilled", "Error"].contains(&ended.reason.as_str()), "{ended:?}");
        assert_eq!(ended.message, "container server exited with code 137");
        assert_lost(stack, &lease, &ended.reason).await;
    });
}

#[test]
fn a_container_that_restarts_is_verified_again_and_its_holder_told() {
    Scenario::PLAIN.run(async |stack| {
        let pods = stack.fill("p", json!({"warm": 2, "max": 2, "suspectGrace": "10m"})).await;
        let lease = stack.acquire("p").await;
        pods.iter().for_each(|pod| signal_server(&pod.uid, Signal::SIGKILL));

        assert_eq!(stack.notice(&lease, "RESTARTED").await, "Error: container server exited with code 137");
        eventually("it answers again", async || {
            stack.lease(&lease).await.notices == [Notice::Restarted as i32]
        })
        .await;
        assert_answers(&lease).await;
        let free = pods.iter().find(|pod| pod.name != pod_of(&lease)).unwrap();
        let restarted = stack.event(&free.name, "Restarted").await;
        eventually("it is verified", async || {
            stack
                .events("p", "Cleared")
                .await
                .iter()
                .any(|event| event.pod == free.name && event.id > restarted.id)
        })
        .await;
        let next = stack.acquire("p").await;
        assert_eq!((pod_of(&next), next.notices.len()), (free.name.as_str(), 0));
    });
}

#[test]
fn a_probe_that_hangs_delays_neither_other_probes_nor_a_grant() {
    Scenario::PLAIN.run(async |stack| {
        let probe = merge(patient_probe(), json!({"timeoutSeconds": 30}));
        let pods = stack.fill_in_turn("p", json!({"max": 2, "probe": probe})).await;
        signal_server(&pods[0].uid, Signal::SIGSTOP);
        let answered =
            async || stack.service("prober").metric(r#"warmpod_probes_total{result="answered"}"#).await;
        let before = answered().await;

        assert_eq!(pod_of(&stack.acquire("p").await), pods[1].name);
        eventually("the other pod has had four more probes", async || answered().await >= before + 4.0).await;
        // Had either waited for the hung probe, its timeout would have made a suspect by now.
        assert_eq!(stack.events("p", "Suspected").await, []);
    });
}

#[test]
fn services_that_are_cut_off_from_every_pod_retire_one_per_grace() {
    Scenario::REPLICATED.run(async |stack| {
        let probe = json!({"tcpSocket": {"port": 18_081}, "periodSeconds": 1, "timeoutSeconds": 2});
        let template = template(json!({"command": ["httpd", "-f", "-p", "18081"]}), json!({}));
        stack
            .fill(
                "p",
                json!({"warm": 5, "max": 5, "probe": probe, "suspectGrace": "8s", "template": template}),
            )
            .await;
        let partition = Partition::from_port(18_081);

        assert_says(
            &stack.explained("p", "EvictionLimited", &["MostPodsSilent"]).await,
            "at most one is retired every 8s",
        );
        let retired = until("two pods are retired", async || {
            Some(stack.events("p", "Retired").await).filter(|all| all.len() > 1)
        })
        .await;
        drop(partition);
        assert!(retired[1].time.unwrap().seconds - retired[0].time.unwrap().seconds >= 8, "{retired:?}");
        stack.free_pods("p", 5).await;
        assert!(stack.events("p", "Retired").await.len() <= 3);
        stack.explained("p", "EvictionLimited", &["NotNeeded"]).await;
    });
}

#[test]
fn probers_that_are_down_beyond_the_start_timeout_cost_no_healthy_pod() {
    Scenario::PLAIN.run(async |stack| {
        stack.service("prober").kill();
        stack.apply("p", json!({"warm": 3, "max": 3})).await;
        stack.status("p", "has its pods", |status| status["starting"] == 3).await;
        for pod in stack.pods("p").await {
            eventually("Kubernetes calls it Ready", async || {
                stack.kubernetes.calls_ready(&format!("pods/{}", pod.name)).await
            })
            .await;
        }
        assert_eq!(stack.refusal("p").await.reason, Reason::PoolStarting);

        stack.edit("p", json!({"startTimeout": "1s", "suspectGrace": "1s"})).await;
        stack.free_pods("p", 3).await;
        assert_eq!(
            Vec::from_iter(stack.events("p", "Suspected").await.into_iter().map(|event| event.reason)),
            ["StartTimeout"; 3]
        );
        assert_eq!(stack.events("p", "Retired").await, []);
    });
}

#[test]
fn a_pod_that_answers_but_is_not_ready_is_not_granted_and_is_replaced() {
    Scenario::PLAIN.run(async |stack| {
        let gated = template(json!({}), json!({"readinessGates": [{"conditionType": "example.com/open"}]}));
        stack.apply("p", json!({"max": 1, "suspectGrace": "2s", "template": gated})).await;
        let pod = stack.pods("p").await.remove(0).name;
        let set_gate = |open: &str| {
            let patch =
                json!({"status": {"conditions": [{"type": "example.com/open", "status": open}]}}).to_string();
            cluster::run(
                "kubectl",
                &["-n", stack.namespace(), "patch", "pod", &pod, "--subresource=status", "-p", &patch],
            );
        };
        let answered =
            async || stack.service("prober").metric(r#"warmpod_probes_total{result="answered"}"#).await > 0.0;
        eventually("it answers", answered).await;
        throughout(seconds(1), async || assert_eq!(stack.refusal("p").await.reason, Reason::PoolStarting))
            .await;

        set_gate("True");
        stack.event(&pod, "Ready").await;
        set_gate("False");
        assert_eq!(stack.event(&pod, "Suspected").await.reason, "NotReady");
        stack.refusal("p").await;
        assert_eq!(stack.event(&pod, "Retired").await.reason, "NotReady");

        // Its replacement's gate never opens, so that one goes at its startTimeout.
        let replacement =
            until("it is replaced", async || stack.events("p", "Requested").await.into_iter().nth(1))
                .await
                .pod;
        stack.edit("p", json!({"startTimeout": "2s"})).await;
        assert_says(&stack.event(&replacement, "Retired").await.message, "not ready within 2s");
    });
}

#[test]
fn a_verdict_that_arrives_after_its_pod_was_cleared_is_ignored() {
    Scenario::PLAIN.run(async |stack| {
        let pods = stack
            .fill("p", json!({"warm": 2, "max": 2, "probe": quick_probe(), "suspectGrace": "10m"}))
            .await;
        for (signal, event) in [(Signal::SIGSTOP, "Confirmed"), (Signal::SIGCONT, "Cleared")] {
            pods.iter().for_each(|pod| signal_server(&pod.uid, signal));
            join_all(pods.iter().map(|pod| stack.event(&pod.name, event))).await;
        }
        let lease = stack.acquire("p").await;

        let mut facts = Vec::new();
        for pod in &pods {
            for finding in [
                Finding::Condemned { cause: Cause::new("NotAnswering", "late"), disputed: false },
                Finding::Gone,
            ] {
                let verdict =
                    Fact::Verdict { suspicion: 1, at: std::time::SystemTime::now().into(), finding };
                facts.push((PodKey { namespace: stack.namespace().into(), name: pod.name.clone() }, verdict));
            }
        }
        stack.publish("warmpod.facts.verdict", Report::Pods(facts).encode()).await;
        // Facts are applied in order, so the verdicts are by the time this pool is seen.
        stack.apply("later", json!({"warm": 0})).await;
        assert_eq!(stack.events("p", "Retired").await, []);
        assert_eq!(stack.lease(&lease).await.state(), State::Active);
    });
}

#[test]
fn what_was_deleted_while_the_watcher_was_down_is_noticed_even_if_its_relist_fails() {
    Scenario::PLAIN.run(async |stack| {
        // The server outlives its deletion, so no probe can be what notices.
        let lingering = template(json!({"command": ["sh", "-c", "warmpod-example; :"]}), json!({}));
        stack.fill("p", json!({"max": 1, "probe": rare_probe(), "template": lingering})).await;
        stack.fill("doomed", json!({"warm": 0})).await;
        let (lease, watcher) = (stack.acquire("p").await, stack.service("watcher"));
        watcher.kill();
        stack.kubernetes.delete(&format!("pods/{}?gracePeriodSeconds=0", pod_of(&lease))).await;
        stack.kubernetes.patch("warmpools/doomed", json!({"metadata": {"finalizers": null}})).await;
        stack.kubernetes.delete("warmpools/doomed").await;

        stack.kubernetes.revoke_surely("watcher", "list", "pods").await;
        watcher.spawn();
        eventually("its list fails", async || {
            watcher.metric(r#"warmpod_watch_failures_total{kind="pods"}"#).await > 0.0
        })
        .await;
        assert_eq!(stack.lease(&lease).await.state(), State::Active);
        stack.kubernetes.restore("watcher").await;

        assert_lost(stack, &lease, "NotFound").await;
        assert_eq!(stack.event(pod_of(&lease), "Suspected").await.reason, "Missing");
        assert_eq!(stack.refusal("doomed").await.reason, Reason::PoolNotFound);
    });
}

#[test]
fn a_delete_that_fails_is_retried_and_its_pod_is_not_available() {
    Scenario::PLAIN.run(async |stack| {
        stack.kubernetes.revoke_surely("evictor", "delete", "pods").await;
        stack.fill("p", json!({"max": 1})).await;
        let lease = stack.acquire("p").await;
        stack.client.release(&lease.id).await.unwrap();
        let failures =
            async || stack.service("evictor").metric(r#"warmpod_pod_deletes_total{result="failed"}"#).await;
        eventually("two deletes have failed", async || failures().await >= 2.0).await;
        stack
            .status("p", "counts it as terminating", |status| {
                status["terminating"] == 1 && status["ready"] == 0
            })
            .await;
        stack.refusal("p").await;

        stack.kubernetes.restore("evictor").await;
        assert_ne!(pod_of(&stack.acquire("p").await), pod_of(&lease));
    });
}

#[test]
fn a_pod_that_loses_its_label_is_not_taken_for_deleted() {
    Scenario::PLAIN.run(async |stack| {
        let pods = stack.fill("p", json!({"warm": 2, "max": 2, "suspectGrace": "1s"})).await;
        let lease = stack.acquire("p").await;
        for pod in &pods {
            stack
                .kubernetes
                .patch(
                    &format!("pods/{}", pod.name),
                    json!({"metadata": {"labels": {"warmpod.dev/pool": null}}}),
                )
                .await;
        }
        let free = pods.iter().find(|pod| pod.name != pod_of(&lease)).unwrap();
        assert_eq!(stack.event(&free.name, "Retired").await.reason, "Unlabelled");
        stack.event(&free.name, "Gone").await;
        assert_says(&stack.notice(&lease, "SILENT").await, "Unlabelled");
        assert_answers(&lease).await;
    });
}
