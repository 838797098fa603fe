use super::*;

/// Acquires as the adapter does, and like one that then crashes, tells nobody.
pub async fn acquire_for(stack: &Stack, pool: &str, claim: &Value) -> Lease {
    let token = std::fs::read_to_string(stack.folder.join("sandbox-claims.token")).unwrap();
    let key = format!("sandbox-claim:{}", claim["metadata"]["uid"].as_str().unwrap());
    stack.client_of(0, &token).acquire(pool, patiently().key(key).ttl(seconds(3600))).await.unwrap()
}

#[test]
fn claims_keep_their_pods_through_a_crash_and_an_outage() {
    Scenario::PLAIN.run(async |stack| {
        let adapter = stack.claims_adapter().await;
        stack.sandbox_template("p", json!({})).await;
        stack.sandbox_pool("p", 1).await;
        let [kept, deleted, lost] = &ready_claims(stack, ["kept", "deleted", "lost"], json!({})).await;
        adapter.kill();
        for lease in stack.client.leases(None, false).await.unwrap() {
            assert_eq!(lease.ttl.unwrap().seconds, 365 * 86_400);
        }

        stack.kubernetes.delete(&stack.agents("sandboxclaims/deleted")).await;
        let pool = warm_pools(stack, "p").await.remove(0);
        let begin = async |name| acquire_for(stack, &pool, &stack.claim(name, "p", json!({})).await).await;
        let (begun, begun_and_lost) = futures::join!(begin("begun"), begin("begun-and-lost"));
        for pod in [sandbox_of(lost), pod_of(&begun_and_lost)] {
            stack.kubernetes.delete(&format!("pods/{pod}")).await;
        }
        stack.ended(&begun_and_lost).await;
        let surplus = begin("surplus").await;
        stack.kubernetes.delete(&stack.agents("sandboxclaims/surplus")).await;

        adapter.start().await;
        assert_eq!(sandbox_of(&stack.ready_claim("begun").await), pod_of(&begun));
        let later = stack.ready_claim("begun-and-lost").await;
        assert_eq!(sandbox_of(&replaced(stack, "sandboxclaims/lost").await), sandbox_of(lost));
        assert_eq!(stack.ended(&surplus).await.state(), State::Released);
        given_up(stack, deleted).await;
        assert_claim_answers(&stack.ready_claim("kept").await).await;
        let held = [sandbox_of(kept), pod_of(&begun), sandbox_of(&later)].map(String::from).into();
        eventually("each claim of a pool's pod has one lease", async || leased_pods(stack).await == held)
            .await;

        // As after a crash between the two writes that bind a claim.
        let spare = spares(stack, 1).await.remove(0);
        adapter.kill();
        let halfway = begin("halfway").await;
        assert_eq!(pod_of(&halfway), spare);
        let status = json!({"status": {"sandbox": {"name": spare}}});
        stack.kubernetes.patch(&stack.agents("sandboxclaims/halfway/status"), status).await;
        adapter.start().await;
        assert_eq!(sandbox_of(&stack.ready_claim("halfway").await), spare);
        assert_eq!(ready_sandbox(stack, &spare).await["metadata"]["ownerReferences"][0]["name"], "halfway");

        stack.service("cache").stop().await;
        stack.claim("patient", "p", json!({})).await;
        assert_says(&message_of(&stack.claim_shows("patient", "SandboxNotReady").await), "warmpod");
        stack.ready_claim("kept").await;
        stack.service("cache").start().await;
        assert_claim_answers(&stack.ready_claim("patient").await).await;
        adapter.stop().await;
    });
}

#[test]
fn a_claim_that_is_deleted_before_its_pod_has_the_leases_label_is_released_and_not_lost() {
    Scenario::PLAIN.run(async |stack| {
        let _adapter = stack.claims_adapter().await;
        stack.sandbox_template("p", json!({})).await;
        stack.sandbox_pool("p", 1).await;
        spares(stack, 1).await;
        stack.service("provisioner").stop().await;
        let [claim] = &ready_claims(stack, ["brief"], json!({})).await;
        eventually("the adapter has marked the pod", async || {
            claimed_pod(stack, claim).await["metadata"]["labels"]["agents.x-k8s.io/claim-uid"].is_string()
        })
        .await;
        let lease = stack.client.leases(None, false).await.unwrap().remove(0);

        stack.kubernetes.delete(&stack.agents("sandboxclaims/brief")).await;
        assert_eq!(stack.ended(&lease).await.state(), State::Released);
        stack.service("provisioner").start().await;
    });
}

#[test]
fn two_replicas_give_each_claim_one_pod_even_if_one_of_them_lags() {
    Scenario::PLAIN.run(async |stack| {
        let replicas = [stack.claims_adapter().await, stack.claims_adapter().await];
        // Their watches then bring the claims, the pool and the template in any order.
        replicas.iter().for_each(|replica| replica.signal(Signal::SIGSTOP));
        stack.sandbox_template("p", json!({})).await;
        stack.sandbox_pool("p", 2).await;
        let names = ["a", "b", "c", "d", "e"];
        join_all(names[..2].iter().map(|name| stack.claim(name, "p", json!({})))).await;
        replicas.iter().for_each(|replica| replica.signal(Signal::SIGCONT));
        join_all(names[..2].iter().map(|name| stack.ready_claim(name))).await;
        stack.sandbox_pool_has("p", 2).await;
        join_all(names[2..].iter().map(|name| stack.claim(name, "p", json!({})))).await;
        let claims = join_all(names.map(|name| stack.ready_claim(name))).await;
        let pods = BTreeSet::from_iter(claims.iter().map(|claim| sandbox_of(claim).to_owned()));
        assert_eq!(pods.len(), 5);
        eventually("just their pods are held", async || leased_pods(stack).await == pods).await;
        for replica in &replicas {
            for reason in ["WarmPoolNotFound", "TemplateNotFound"] {
                let refusals = format!(r#"warmpod_sandbox_claim_transitions_total{{reason="{reason}"}} 0"#);
                assert_says(&replica.admin("metrics").await.unwrap(), &refusals);
            }
        }

        // This one wakes to a claim that looks new, and whose key is free again.
        replicas[1].signal(Signal::SIGSTOP);
        let [lost] = ready_claims(stack, ["lost"], json!({})).await;
        stack.kubernetes.delete(&format!("pods/{}", sandbox_of(&lost))).await;
        replaced(stack, "sandboxclaims/lost").await;
        let uid = pod_uid(stack, sandbox_of(&lost)).await;
        replicas[0].stop().await;
        replicas[1].signal(Signal::SIGCONT);
        stack.kubernetes.delete(&stack.agents("sandboxclaims/a")).await;
        given_up(stack, &claims[0]).await;
        let claimed = stack.agents("sandboxes?labelSelector=agents.x-k8s.io/claim-uid");
        eventually("the others hold one pod and one Sandbox each", async || {
            leased_pods(stack).await.len() == 4 && stack.kubernetes.list(&claimed).await.len() == 5
        })
        .await;
        assert_eq!(pod_uid(stack, sandbox_of(&stack.ready_claim("lost").await)).await, uid);
    });
}

#[test]
fn after_the_database_is_lost_claims_keep_their_pods_and_take_them_along() {
    Scenario::PLAIN.run(async |stack| {
        let _adapter = stack.claims_adapter().await;
        stack.sandbox_template("p", json!({})).await;
        stack.sandbox_pool("p", 1).await;
        let [kept, deleted] = &ready_claims(stack, ["kept", "deleted"], json!({})).await;
        for lease in stack.client.leases(None, false).await.unwrap() {
            labelled(stack, &lease).await;
        }
        let uid = pod_uid(stack, sandbox_of(kept)).await;
        join_all(stack.services.iter().map(Process::stop)).await;
        stack.empty_database().await;
        join_all(stack.services.iter().map(Process::start)).await;

        let [new] = &ready_claims(stack, ["new"], json!({})).await;
        assert_claim_answers(new).await;
        stack.kubernetes.delete(&stack.agents("sandboxclaims/deleted")).await;
        given_up(stack, deleted).await;
        assert_claim_answers(&stack.ready_claim("kept").await).await;
        assert_eq!(pod_uid(stack, sandbox_of(kept)).await, uid);
    });
}
