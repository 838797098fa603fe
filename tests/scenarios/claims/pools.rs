use super::*;

const POLICY: &str = "networkpolicies/p-network-policy";

async fn policy_with(stack: &Stack, what: &str, test: impl Fn(&Value) -> bool) -> Value {
    let spec = async || Some(stack.kubernetes.get(&stack.agents(POLICY)).await?["spec"].take());
    until(&format!("the policy {what}"), async || spec().await.filter(&test)).await
}

#[test]
fn no_pod_starts_before_its_network_policy_and_the_policy_is_kept() {
    Scenario::PLAIN.run(async |stack| {
        let (_adapter, kubernetes) = (stack.claims_adapter().await, &stack.kubernetes);
        let strangers = json!({"metadata": {"name": "p-network-policy"}, "spec": {"podSelector": {}}});
        kubernetes.create(&stack.agents("networkpolicies"), strangers).await;
        stack.sandbox_template("p", json!({})).await;
        stack.sandbox_pool("p", 1).await;
        stack.claim("c", "p", json!({})).await;
        assert_says(
            &message_of(&stack.claim_shows("c", "InvalidConfiguration").await),
            "somebody else made it",
        );
        let events = "events?fieldSelector=involvedObject.kind%3DSandboxWarmPool";
        eventually("the pool has an Event", async || !kubernetes.list(events).await.is_empty()).await;
        assert!(kubernetes.list("warmpools").await.is_empty() && kubernetes.list("pods").await.is_empty());

        // As agent-sandbox's controller would have left it.
        let template = kubernetes.get(&stack.agents("sandboxtemplates/p")).await.unwrap();
        let owner = json!({
            "apiVersion": template["apiVersion"],
            "kind": template["kind"],
            "name": "p",
            "uid": template["metadata"]["uid"],
        });
        kubernetes.patch(&stack.agents(POLICY), json!({"metadata": {"ownerReferences": [owner]}})).await;
        edit(stack, "sandboxwarmpools/p", json!({"replicas": 0})).await;
        let pod = claimed_pod(stack, &stack.ready_claim("c").await).await;
        let policy = kubernetes.get(&stack.agents(POLICY)).await.unwrap()["spec"].take();
        let label = "agents.x-k8s.io/sandbox-template-ref-hash";
        assert_eq!(policy["podSelector"], json!({"matchLabels": {label: pod["metadata"]["labels"][label]}}));
        assert_eq!(policy["policyTypes"], json!(["Ingress", "Egress"]));
        let peers = Vec::from_iter(policy["ingress"].as_array().unwrap().iter().map(|rule| &rule["from"][0]));
        let [router, warmpod] = peers[..] else { panic!("{policy}") };
        assert_eq!(router["podSelector"], json!({"matchLabels": {"app": "sandbox-router"}}));
        assert_eq!(warmpod["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"], "warmpod");
        assert_eq!(
            warmpod["podSelector"]["matchExpressions"][0]["values"],
            json!(["prober", "cache", "evictor"])
        );
        assert_says(&policy["egress"][0]["to"][0]["ipBlock"]["except"].to_string(), "10.0.0.0/8");
        assert_eq!((&pod["spec"]["dnsPolicy"], &pod["spec"]["volumes"]), (&json!("None"), &Value::Null));

        edit(stack, POLICY, json!({"egress": [{}]})).await;
        policy_with(stack, "is narrowed again", |spec| *spec == policy).await;
        kubernetes.delete(&stack.agents(POLICY)).await;
        policy_with(stack, "is back", |spec| *spec == policy).await;
        edit(stack, "sandboxtemplates/p", json!({"networkPolicy": {"ingress": [{"ports": [{"port": 80}]}]}}))
            .await;
        let own = policy_with(stack, "has the template's rules", |spec| spec["egress"].is_null()).await;
        assert_eq!(
            (&own["ingress"][0]["ports"][0]["port"], &own["ingress"][1]),
            (&json!(80), &policy["ingress"][1])
        );
        edit(stack, "sandboxtemplates/p", json!({"networkPolicyManagement": "Unmanaged"})).await;
        eventually("the policy is gone", async || !exists(stack, POLICY).await).await;
    });
}

#[test]
fn a_claim_stays_isolated_when_its_template_is_deleted() {
    Scenario::PLAIN.run(async |stack| {
        let (_adapter, kubernetes) = (stack.claims_adapter().await, &stack.kubernetes);
        let owners = async || {
            let policy = kubernetes.get(&stack.agents(POLICY)).await.expect("the policy is there");
            let owners = policy["metadata"]["ownerReferences"].as_array().unwrap().iter();
            Vec::from_iter(owners.map(|owner| owner["kind"].as_str().unwrap().to_owned()))
        };
        stack.sandbox_template("p", json!({})).await;
        stack.sandbox_pool("p", 0).await;
        stack.claim("c", "p", json!({})).await;
        stack.ready_claim("c").await;
        eventually("the WarmPool keeps the policy", async || owners().await.len() == 2).await;

        // A policy that is made anew belongs to it too, although its pool is gone by then.
        kubernetes.delete(&stack.agents("sandboxwarmpools/p")).await;
        kubernetes.delete(&stack.agents(POLICY)).await;
        policy_with(stack, "is back", |_| true).await;
        eventually("the WarmPool keeps it again", async || owners().await.len() == 2).await;

        kubernetes.delete(&stack.agents("sandboxtemplates/p")).await;
        eventually("the template no longer owns it", async || owners().await == ["WarmPool"]).await;
        assert_claim_answers(&stack.ready_claim("c").await).await;
        kubernetes.delete(&stack.agents("sandboxclaims/c")).await;
        eventually("the policy is gone", async || !exists(stack, POLICY).await).await;
    });
}

#[test]
fn a_pool_scales_updates_and_goes_without_touching_claimed_pods() {
    Scenario::PLAIN.run(async |stack| {
        stack.wait_for_garbage_collector().await;
        let (_adapter, kubernetes) = (stack.claims_adapter().await, &stack.kubernetes);
        stack.sandbox_template("p", json!({})).await;
        stack.sandbox_pool("p", 1).await;
        stack.sandbox_pool_has("p", 1).await;
        edit(stack, "sandboxwarmpools/p/scale", json!({"replicas": 2})).await;
        assert_eq!(stack.sandbox_pool_has("p", 2).await["observedGeneration"], 2);
        let scale = kubernetes.get(&stack.agents("sandboxwarmpools/p/scale")).await.unwrap();
        let selector = scale["status"]["selector"].as_str().unwrap().replace('=', "%3D");
        let selected = format!("pods?labelSelector={selector}");
        eventually("it selects the pods", async || kubernetes.list(&selected).await.len() == 2).await;
        let warm_pool = warm_pools(stack, "p").await.remove(0);

        // No pod of this template ever answers, so the old ones have no replacement.
        edit(stack, "sandboxtemplates/p", blueprint(json!({"command": ["sleep", "3600"]}), json!({}))).await;
        stack.status(&warm_pool, "has the new template", |status| status["outdated"] == 2).await;
        stack.claim("old", "p", json!({})).await;
        let old = stack.ready_claim("old").await;
        edit(stack, "sandboxwarmpools/p", json!({"replicas": 1, "updateStrategy": {"type": "Recreate"}}))
            .await;
        stack.free_pods(&warm_pool, 0).await;
        stack.claim("new", "p", json!({})).await;
        stack.claim_shows("new", "SandboxNotReady").await;
        edit(stack, "sandboxtemplates/p", blueprint(json!({"workingDir": "/tmp"}), json!({}))).await;
        let new = stack.ready_claim("new").await;
        assert_eq!(claimed_pod(stack, &new).await["spec"]["containers"][0]["workingDir"], "/tmp");
        join_all([&old, &new].map(|claim| owns_its_sandbox(stack, claim))).await;

        kubernetes.delete(&stack.agents("sandboxwarmpools/p?propagationPolicy=Foreground")).await;
        eventually("the pool is gone", async || !exists(stack, "sandboxwarmpools/p").await).await;
        eventually("only claimed pods are left", async || kubernetes.list("pods").await.len() == 2).await;
        stack.sandbox_pool("p", 0).await;
        stack.claim("newest", "p", json!({})).await;
        for name in ["newest", "new", "old"] {
            assert_claim_answers(&stack.ready_claim(name).await).await;
        }
        assert!(kubernetes.keeps(sandbox_of(&old)).await);
        for name in ["old", "new"] {
            kubernetes.delete(&stack.agents(&format!("sandboxclaims/{name}"))).await;
        }
        eventually("the first WarmPool is gone", async || !warm_pools(stack, "p").await.contains(&warm_pool))
            .await;
    });
}

#[test]
fn a_pod_without_a_port_is_claimed_and_has_the_labels_and_metrics_that_others_read() {
    Scenario::PLAIN.run(async |stack| {
        let (adapter, kubernetes) = (stack.claims_adapter().await, &stack.kubernetes);
        // It declares a port, and nothing listens there.
        stack.sandbox_template("p", json!({"podTemplate": script("exec sleep 3600")})).await;
        stack.sandbox_pool("p", 1).await;
        stack.sandbox_pool_has("p", 1).await;
        let spare = spares(stack, 1).await.remove(0);
        let [claim] = &ready_claims(stack, ["c"], json!({})).await;
        assert_eq!(sandbox_of(claim), spare);

        // The router finds a pod by these three.
        let sandbox = ready_sandbox(stack, &spare).await;
        let selected = format!("pods?labelSelector={},!{SPARE}", sandbox["status"]["selector"].as_str().unwrap());
        assert_says(&selected, NAME_HASH);
        let pod = until("the pod is found", async || kubernetes.list(&selected).await.pop()).await;
        let owners = pod["metadata"]["ownerReferences"].as_array().unwrap();
        let controller = owners.iter().find(|owner| owner["controller"] == true).unwrap();
        assert_eq!((&controller["uid"], &pod["metadata"]["name"]), (&sandbox["metadata"]["uid"], &json!(spare)));

        let created = format!(
            r#"agent_sandbox_claim_creation_total{{namespace="{}",sandbox_template="p",launch_type="warm",warmpool_name="p",pod_condition="ready",created_by="unknown"}}"#,
            stack.namespace()
        );
        for series in [&created, "agent_sandbox_claim_controller_startup_latency_ms_count"] {
            eventually(&format!("{series} is 1"), async || adapter.metric(series).await == 1.0).await;
        }
        eventually("both Sandboxes are counted", async || adapter.metric("agent_sandboxes{").await == 2.0).await;
        eventually("the claim says when it was first seen, and what it took", async || {
            let claim = stack.ready_claim("c").await;
            let annotation = |key: &str| &claim["metadata"]["annotations"][format!("agents.x-k8s.io/{key}")];
            annotation("controller-first-observed-at").is_string() && *annotation("sandbox-name") == *spare
        })
        .await;
        kubernetes.delete(&stack.agents("sandboxwarmpools/p")).await;
        eventually("the pool's series is gone", async || adapter.metric(&created).await == 0.0).await;
    });
}

#[test]
fn a_users_own_budget_decides_about_a_claims_pod() {
    Scenario::PLAIN.run(async |stack| {
        let (_adapter, kubernetes) = (stack.claims_adapter().await, &stack.kubernetes);
        let labels = json!({"app": "guarded"});
        let pod = merge(template(json!({}), json!({})), json!({"metadata": {"labels": labels}}));
        stack.sandbox_template("p", json!({"podTemplate": pod})).await;
        stack.sandbox_pool("p", 1).await;
        let [claim] = &ready_claims(stack, ["c"], json!({})).await;
        let budgets = format!("/apis/policy/v1/namespaces/{}/poddisruptionbudgets", stack.namespace());
        let only = async |own: bool| matches!(&kubernetes.list(&budgets).await[..], [it] if (it["metadata"]["name"] == "own") == own);
        eventually("warmpod has a budget", async || only(false).await).await;

        let spec = json!({"minAvailable": 100, "selector": {"matchLabels": labels}});
        kubernetes.create(&budgets, json!({"metadata": {"name": "own"}, "spec": spec})).await;
        eventually("the user's is the only one", async || only(true).await).await;
        assert_eq!(evict(stack, sandbox_of(claim)).await.unwrap_err().0, 429);
        kubernetes.delete(&format!("{budgets}/own")).await;
        eventually("warmpod's is back", async || only(false).await).await;
    });
}
