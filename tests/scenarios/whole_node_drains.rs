//! Nodes that are drained or removed under leases.

use crate::prelude::*;

/// Prefers node-1, and can do without it.
fn near_node_1() -> Value {
    let node = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["node-1"]}]});
    let terms = vec![json!({"weight": 100, "preference": node}); 4];
    template(
        json!({}),
        json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}}}),
    )
}

struct Taint(&'static str);

impl Taint {
    fn of(key: &'static str) -> Taint {
        cluster::run("kubectl", &["taint", "node", "node-1", &format!("{key}:NoSchedule")]);
        Taint(key)
    }
}

impl Drop for Taint {
    fn drop(&mut self) {
        cluster::run("kubectl", &["taint", "node", "node-1", &format!("{}-", self.0)]);
    }
}

#[test]
fn a_drain_waits_for_held_pods_until_their_release_or_the_drain_timeout() {
    Scenario::EXCLUSIVE.run(async |stack| {
        // A drain covers every namespace, and other scenarios' pods may still be on their way out.
        let own = json!({"metadata": {"labels": {"scenario": stack.namespace()}}});
        let spec = |more| merge(json!({"warm": 1, "template": merge(near_node_1(), own.clone())}), more);
        let brief = json!({"lease": {"ttl": "10m", "drainTimeout": "5s"}});
        tokio::join!(
            stack.fill("p", spec(json!({}))),
            stack.fill("shared", spec(json!({"sharing": {"slots": 2}}))),
            stack.fill("brief", spec(brief)),
        );
        let leases = join_all(["p", "shared", "brief"].map(|pool| stack.acquire(pool))).await;
        assert!(leases.iter().all(|lease| lease.pod.as_ref().unwrap().node == "node-1"));
        for pod in join_all(leases.iter().map(|lease| labelled(stack, lease))).await {
            assert_eq!(pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"], "true");
        }

        let _cordon = Cordon::of(&stack.kubernetes, "node-1").await;
        let mut drain = tokio::process::Command::new("kubectl");
        drain.args([
            "drain",
            "node-1",
            "--pod-selector",
            &format!("scenario={}", stack.namespace()),
            "--force",
        ]);
        let mut drain = drain.stdout(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap();
        assert_says(&stack.notice(&leases[0], "DRAINING").await, "the lease ends at");
        stack.notice(&leases[1], "DRAINING").await;
        let timed_out = stack.ended(&leases[2]).await;
        assert_eq!((timed_out.state(), timed_out.reason.as_str()), (State::Lost, "DrainTimeout"));

        for lease in &leases[..2] {
            assert_eq!(evict(stack, pod_of(lease)).await.unwrap_err().0, 429);
            assert_eq!(stack.lease(lease).await.state(), State::Active);
            assert_answers(lease).await;
            assert_eq!(drain.try_wait().unwrap(), None);
            stack.client.release(&lease.id).await.unwrap();
        }
        assert!(until("the drain ends", async || drain.try_wait().unwrap()).await.success());
    });
}

#[test]
fn a_node_that_an_autoscaler_taints_gets_no_new_grant_and_keeps_its_held_pods() {
    Scenario::EXCLUSIVE.run(async |stack| {
        for (pool, key) in [("a", "ToBeDeletedByClusterAutoscaler"), ("k", "karpenter.sh/disrupted")] {
            let free = stack.fill(pool, json!({"warm": 2, "max": 2, "template": near_node_1()})).await;
            let held = stack.acquire(pool).await;
            labelled(stack, &held).await;
            let taint = Taint::of(key);
            assert_says(&stack.notice(&held, "DRAINING").await, "marked for removal");
            let spare = free.iter().find(|pod| pod.name != pod_of(&held)).unwrap();
            assert_eq!(stack.event(&spare.name, "Retired").await.reason, "NodeCordoned");
            assert_eq!(stack.acquire(pool).await.pod.unwrap().node, "node-2");
            assert_eq!(evict(stack, pod_of(&held)).await.unwrap_err().0, 429);

            drop(taint);
            eventually("the notice goes", async || stack.lease(&held).await.notices.is_empty()).await;
        }
    });
}
