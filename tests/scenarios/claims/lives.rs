use super::*;

const PAST: &str = "2020-01-01T00:00:00Z";

fn in_seconds(count: u64) -> String {
    let time = cluster::run("date", &["--utc", "--iso-8601=seconds", "--date", &format!("+{count} seconds")]);
    time.trim().into()
}

#[test]
fn a_claim_lasts_until_its_shutdown_time_or_its_deletion() {
    Scenario::PLAIN.run(async |stack| {
        let adapter = stack.claims_adapter().await;
        stack.sandbox_template("p", json!({})).await;
        stack.sandbox_pool("p", 0).await;
        let names = ["deleted", "retained", "removed", "foreground"];
        for name in names {
            stack.claim(name, "p", json!({"lifecycle": {"shutdownTime": in_seconds(3600)}})).await;
        }
        let claims = join_all(names.map(|name| stack.ready_claim(name))).await;
        join_all(claims.iter().map(assert_claim_answers)).await;
        let [deleted, retained, removed, foreground] = &claims[..] else { unreachable!() };
        eventually("the metrics count them", async || {
            adapter.metric(r#"warmpod_sandbox_claims{reason="DependenciesReady"}"#).await == 4.0
        })
        .await;

        stack.kubernetes.delete(&stack.agents("sandboxclaims/deleted")).await;
        given_up(stack, deleted).await;

        edit(stack, "sandboxclaims/retained", json!({"lifecycle": {"shutdownTime": in_seconds(2)}})).await;
        let expired = stack.claim_shows("retained", "ClaimExpired").await;
        assert!(expired["status"]["sandbox"]["podIPs"].is_null());
        given_up(stack, retained).await;
        edit(stack, "sandboxclaims/retained", json!({"lifecycle": {"shutdownTime": null}})).await;
        stack.claim_shows("retained", "ClaimExpired").await;

        let ending = |policy: &str| json!({"lifecycle": {"shutdownTime": PAST, "shutdownPolicy": policy}});
        edit(stack, "sandboxclaims/removed", ending("Delete")).await;
        given_up(stack, removed).await;
        eventually("the claim is deleted", async || !exists(stack, "sandboxclaims/removed").await).await;

        let pod = format!("pods/{}", sandbox_of(foreground));
        stack.kubernetes.patch(&pod, json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
        edit(stack, "sandboxclaims/foreground", ending("DeleteForeground")).await;
        given_up(stack, foreground).await;
        throughout(seconds(2), async || assert!(exists(stack, "sandboxclaims/foreground").await)).await;
        stack.kubernetes.patch(&pod, json!({"metadata": {"finalizers": null}})).await;
        eventually("the claim follows its pod", async || !exists(stack, "sandboxclaims/foreground").await)
            .await;

        stack.claim("late", "p", ending("Retain")).await;
        stack.claim_shows("late", "ClaimExpired").await;
        assert_eq!(stack.client.leases(None, true).await.unwrap().len(), 4);
        assert!(leased_pods(stack).await.is_empty());
    });
}

#[test]
fn a_claim_shows_what_becomes_of_its_pod_and_gets_no_other() {
    Scenario::PLAIN.run(async |stack| {
        let _adapter = stack.claims_adapter().await;
        stack.sandbox_template("p", blueprint(json!({}), json!({"restartPolicy": "Never"}))).await;
        stack.sandbox_pool("p", 0).await;
        let names = ["hung", "lost", "done", "unwanted"];
        for name in names {
            stack.claim(name, "p", json!({})).await;
        }
        let claims = join_all(names.map(|name| stack.ready_claim(name))).await;
        let [hung, lost, done, unwanted] = &claims[..] else { unreachable!() };
        let signal = async |claim: &Value, signal| {
            signal_server(claimed_pod(stack, claim).await["metadata"]["uid"].as_str().unwrap(), signal);
        };
        signal(hung, Signal::SIGSTOP).await;

        stack.kubernetes.delete(&format!("pods/{}", sandbox_of(lost))).await;
        let failed = stack.claim_shows("lost", "PodFailed").await;
        assert_says(&message_of(&failed), "the pod is lost");
        assert_eq!(failed["status"]["sandbox"], json!({"name": sandbox_of(lost)}));
        let sandbox = stack.shows(&format!("sandboxes/{}", sandbox_of(lost)), "Finished", "PodFailed").await;
        assert!(sandbox["status"]["podIPs"].is_null());
        edit(stack, "sandboxclaims/lost", json!({"lifecycle": {"ttlSecondsAfterFinished": 3600}})).await;
        stack.claim_shows("lost", "PodFailed").await;

        signal(done, Signal::SIGTERM).await;
        stack.shows("sandboxclaims/done", "Finished", "PodSucceeded").await;
        let lifecycle = json!({"ttlSecondsAfterFinished": 1, "shutdownPolicy": "Delete"});
        edit(stack, "sandboxclaims/done", json!({"lifecycle": lifecycle})).await;
        eventually("the finished claim is deleted", async || !exists(stack, "sandboxclaims/done").await)
            .await;

        stack.kubernetes.delete(&stack.agents(&format!("sandboxes/{}", sandbox_of(unwanted)))).await;
        assert_says(&message_of(&stack.claim_shows("unwanted", "PodFailed").await), "Sandbox was deleted");
        given_up(stack, unwanted).await;

        assert_says(&message_of(&stack.claim_shows("hung", "DependenciesNotReady").await), "does not answer");
        signal(hung, Signal::SIGCONT).await;
        assert_eq!(sandbox_of(&stack.ready_claim("hung").await), sandbox_of(hung));

        edit(stack, &format!("sandboxes/{}", sandbox_of(hung)), json!({"shutdownTime": PAST})).await;
        stack.claim_shows("hung", "SandboxExpired").await;
        eventually("no pod is held", async || leased_pods(stack).await.is_empty()).await;
        assert_eq!(stack.client.leases(None, true).await.unwrap().len(), 4);
    });
}
