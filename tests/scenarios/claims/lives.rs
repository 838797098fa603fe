use super::*;

#[test]
fn a_claim_lasts_until_its_shutdown_time_or_its_deletion() {
    Scenario::PLAIN.run(async |stack| {
        stack.wait_for_garbage_collector().await;
        let adapter = stack.claims_adapter().await;
        stack.sandbox_template("p", json!({})).await;
        stack.sandbox_pool("p", 1).await;
        let names = ["deleted", "retained", "removed", "foreground"];
        let claims =
            ready_claims(stack, names, json!({"lifecycle": {"shutdownTime": in_seconds(3600)}})).await;
        join_all(claims.iter().map(assert_claim_answers)).await;
        let [deleted, retained, removed, foreground] = &claims;
        eventually("the metrics count them", async || {
            adapter.metric(r#"warmpod_sandbox_claims{reason="DependenciesReady"}"#).await == 4.0
        })
        .await;

        // A finalizer on a claim holds its pod too.
        let claim = stack.agents("sandboxclaims/deleted");
        stack.kubernetes.patch(&claim, json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
        stack.kubernetes.delete(&claim).await;
        throughout(seconds(2), async || assert!(stack.kubernetes.keeps(sandbox_of(deleted)).await)).await;
        stack.kubernetes.patch(&claim, json!({"metadata": {"finalizers": null}})).await;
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
        let is_going = async || {
            let claim = stack.kubernetes.get(&stack.agents("sandboxclaims/foreground")).await;
            claim.expect("it waits for its pod")["metadata"]["deletionTimestamp"].is_string()
        };
        eventually("the claim is being deleted", is_going).await;
        throughout(seconds(2), async || assert!(is_going().await)).await;
        assert!(!stack.kubernetes.keeps(sandbox_of(foreground)).await);
        stack.kubernetes.patch(&pod, json!({"metadata": {"finalizers": null}})).await;
        eventually("the claim follows its pod", async || !exists(stack, "sandboxclaims/foreground").await)
            .await;

        stack.claim("late", "p", ending("Retain")).await;
        stack.claim_shows("late", "ClaimExpired").await;
        assert_eq!(stack.client.leases(None, true).await.unwrap().len(), 4);
        eventually("no pod is held", async || leased_pods(stack).await.is_empty()).await;
    });
}

#[test]
fn a_claim_shows_what_becomes_of_its_pod_and_gets_another_if_that_is_lost() {
    Scenario::PLAIN.run(async |stack| {
        let _adapter = stack.claims_adapter().await;
        stack.sandbox_template("p", blueprint(json!({}), json!({"restartPolicy": "OnFailure"}))).await;
        stack.sandbox_pool("p", 1).await;
        let [hung, lost, done, unwanted] =
            &ready_claims(stack, ["hung", "lost", "done", "unwanted"], json!({})).await;
        let signal =
            async |claim: &Value, signal| signal_server(&pod_uid(stack, sandbox_of(claim)).await, signal);
        signal(hung, Signal::SIGSTOP).await;

        stack.kubernetes.delete(&format!("pods/{}", sandbox_of(lost))).await;
        let again = replaced(stack, "sandboxclaims/lost").await;
        assert_eq!(sandbox_of(&again), sandbox_of(lost));
        assert_claim_answers(&again).await;

        signal(done, Signal::SIGTERM).await;
        stack.shows("sandboxclaims/done", "Finished", "PodSucceeded").await;
        let pod = format!("pods/{}", sandbox_of(done));
        eventually("the finished pod is gone", async || stack.kubernetes.get(&pod).await.is_none()).await;

        stack.kubernetes.delete(&stack.agents(&format!("sandboxes/{}", sandbox_of(unwanted)))).await;
        given_up(stack, unwanted).await;
        let other = until("the claim has another Sandbox", async || {
            Some(stack.ready_claim("unwanted").await)
                .filter(|claim| sandbox_of(claim) != sandbox_of(unwanted))
        })
        .await;
        signal(&other, Signal::SIGKILL).await;
        let restarted = stack.shows("sandboxclaims/unwanted", "Restarted", "Restarted").await;
        assert_says(
            &condition(&restarted["status"], "Restarted")["message"].to_string(),
            "exited with code 137",
        );

        assert_says(&message_of(&stack.claim_shows("hung", "DependenciesNotReady").await), "does not answer");
        signal(hung, Signal::SIGCONT).await;
        assert_eq!(sandbox_of(&stack.ready_claim("hung").await), sandbox_of(hung));
        let ending = json!({"shutdownTime": PAST, "shutdownPolicy": "Delete"});
        edit(stack, &format!("sandboxes/{}", sandbox_of(hung)), ending).await;
        given_up(stack, hung).await;
        stack.claim_shows("hung", "SandboxExpired").await;

        assert!(stack.kubernetes.get(&pod).await.is_none(), "a program that had finished runs again");
        let lifecycle = json!({"ttlSecondsAfterFinished": 1, "shutdownPolicy": "Delete"});
        edit(stack, "sandboxclaims/done", json!({"lifecycle": lifecycle})).await;
        eventually("the finished claim is deleted", async || !exists(stack, "sandboxclaims/done").await)
            .await;
        eventually("one pod is held", async || {
            leased_pods(stack).await == [sandbox_of(&other).into()].into()
        })
        .await;
    });
}

#[test]
fn a_claim_of_a_program_that_ends_at_once_finishes() {
    Scenario::PLAIN.run(async |stack| {
        let _adapter = stack.claims_adapter().await;
        let job = blueprint(json!({"command": ["sh", "-c", "exit 3"]}), json!({"restartPolicy": "Never"}));
        stack.sandbox_template("p", job).await;
        stack.sandbox_pool("p", 1).await;
        stack.claim("job", "p", json!({})).await;
        assert_eq!(sandbox_of(&stack.shows("sandboxclaims/job", "Finished", "PodFailed").await), "job");
    });
}
