//! An agent pool's NetworkPolicy. The local cluster stores policies, and enforces none.

use super::*;

const POLICY: &str = "networkpolicies/p-warmpod-agent";

#[test]
fn no_agent_pod_is_made_before_its_policy_which_follows_the_pool() {
    Scenario::PLAIN.run(async |stack| {
        let quota = json!({"hard": {"count/networkpolicies.networking.k8s.io": 0}});
        stack.kubernetes.create("resourcequotas", json!({"metadata": {"name": "q"}, "spec": quota})).await;
        let any = json!({"metadata": {"name": "any"}, "spec": {"podSelector": {}}});
        eventually("the quota holds", async || {
            let outcome = stack.kubernetes.call("POST", "networkpolicies?dryRun=All", any.clone()).await;
            outcome.is_err_and(|(_, message)| message.contains("quota"))
        })
        .await;
        stack.apply("p", single(agent_pool(cluster::BUSYBOX, json!({})))).await;
        assert_says(&stack.explained("p", "Degraded", &["CreateRefused"]).await, "NetworkPolicy");
        assert_eq!(stack.kubernetes.list("pods").await, Vec::<Value>::new());

        stack.kubernetes.delete("resourcequotas/q").await;
        let free = stack.free_pods("p", 1).await.remove(0);
        let policy = stack.kubernetes.get(POLICY).await.unwrap();
        let pod = stack.kubernetes.get(&format!("pods/{}", free.name)).await.unwrap();
        let selector = policy["spec"]["podSelector"]["matchLabels"].as_object().unwrap();
        assert!(
            selector.len() == 2
                && selector.iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value)
        );
        assert_eq!(policy["spec"]["egress"].as_array().unwrap().len(), 2);

        let caller = json!({"podSelector": {"matchLabels": {"app": "caller"}}});
        stack.edit("p", json!({"agent": {"network": "None", "callers": [caller]}})).await;
        eventually("the policy follows", async || {
            let spec = stack.kubernetes.get(POLICY).await.unwrap()["spec"].take();
            spec["egress"].is_null() && spec["ingress"][0]["from"][1] == caller
        })
        .await;

        stack.edit("p", json!({"agent": {"network": "Unmanaged"}})).await;
        eventually("the policy is gone", async || stack.kubernetes.get(POLICY).await.is_none()).await;

        let (name, owners) = (&policy["metadata"]["name"], &policy["metadata"]["ownerReferences"]);
        let copy = json!({"metadata": {"name": name, "ownerReferences": owners}, "spec": policy["spec"]});
        stack.kubernetes.create("networkpolicies", copy).await;
        stack.edit("p", json!({"agent": {"callers": []}})).await;
        assert_eq!(pod_of(&stack.lease_of("p").await), free.name);
        assert!(stack.kubernetes.get(POLICY).await.is_some(), "the user's copy was deleted");
    });
}
