use super::*;

#[test]
fn a_claim_gets_its_metadata_service_and_variables() {
    Scenario::PLAIN.run(async |stack| {
        let (_adapter, kubernetes) = (stack.claims_adapter().await, &stack.kubernetes);
        let allowed = json!({"service": true, "envVarsInjectionPolicy": "Allowed"});
        stack.sandbox_template("p", allowed).await;
        stack.sandbox_pool("p", 1).await;
        stack.sandbox_pool_has("p", 1).await;
        let waiting = stack.free_pods(&warm_pools(stack, "p").await[0], 1).await.remove(0);

        let env = json!([{"name": "TOKEN", "value": "a secret"}]);
        stack.claim("cold", "p", json!({"env": env})).await;
        let cold = stack.ready_claim("cold").await;
        assert_claim_answers(&cold).await;
        assert_eq!(claimed_pod(stack, &cold).await["spec"]["containers"][0]["env"][1], env[0]);
        assert_eq!(sandbox_of(&cold), "cold");

        let (label, note) = ("sandbox.users.io/user", "example.com/note");
        let metadata = json!({"labels": {label: "ada"}, "annotations": {note: "any text"}});
        stack.claim("warm", "p", json!({"additionalPodMetadata": metadata})).await;
        let warm = stack.ready_claim("warm").await;
        let pod = claimed_pod(stack, &warm).await;
        assert_eq!(sandbox_of(&warm), waiting.name);
        assert_eq!(pod["metadata"]["labels"][label], "ada");
        assert_eq!(pod["metadata"]["labels"]["agents.x-k8s.io/claim-uid"], warm["metadata"]["uid"]);
        assert_eq!(pod["metadata"]["annotations"][note], "any text");

        let path = format!("sandboxes/{}", waiting.name);
        let status = stack.shows(&path, "Ready", "DependenciesReady").await["status"].take();
        assert_eq!(
            (&status["podIPs"][0], &status["nodeName"]),
            (&pod["status"]["podIP"], &pod["spec"]["nodeName"])
        );
        let service = status["service"].as_str().unwrap();
        assert_eq!(status["serviceFQDN"], format!("{service}.{}.svc.cluster.local", stack.namespace()));
        assert_eq!(
            kubernetes.get(&format!("services/{service}")).await.unwrap()["spec"]["clusterIP"],
            "None"
        );

        edit(stack, "sandboxclaims/warm", json!({"additionalPodMetadata": {"labels": {label: "bob"}}})).await;
        eventually("the pod has the new label", async || {
            claimed_pod(stack, &warm).await["metadata"]["labels"][label] == "bob"
        })
        .await;
        edit(stack, "sandboxclaims/warm", json!({"additionalPodMetadata": {"labels": {"app": "other"}}}))
            .await;
        stack.shows("sandboxclaims/warm", "PodMetadataApplied", "InvalidMetadata").await;
        assert_claim_answers(&stack.ready_claim("warm").await).await;
        assert!(claimed_pod(stack, &warm).await["metadata"]["labels"]["app"].is_null());
    });
}

#[test]
fn what_cannot_be_served_says_why_and_harms_nothing_else() {
    Scenario::PLAIN.run(async |stack| {
        let _adapter = stack.claims_adapter().await;
        stack.sandbox_template("p", json!({})).await;
        stack.sandbox_template("empty", json!({"podTemplate": {"spec": {"containers": []}}})).await;
        for pool in ["p", "empty", "early"] {
            stack.sandbox_pool(pool, 0).await;
        }
        let labelled = json!({"additionalPodMetadata": {"labels": {"app": "sandbox-router"}}});
        let refusals = [
            ("misspelt", "q", json!({}), "WarmPoolNotFound", "\"q\""),
            ("pathlike", "../p?x=1 ", json!({}), "WarmPoolNotFound", "../p"),
            ("early", "early", json!({}), "TemplateNotFound", "\"early\""),
            ("empty", "empty", json!({}), "InvalidConfiguration", "containers is empty"),
            ("labelled", "p", labelled, "InvalidMetadata", "sandbox.users.io"),
            (
                "env",
                "p",
                json!({"env": [{"name": "A", "value": "secret"}]}),
                "EnvVarsInjectionRejected",
                "Disallowed",
            ),
            (
                "disk",
                "p",
                json!({"volumeClaimTemplates": [disks::volume(stack)]}),
                "VolumeClaimTemplatesError",
                "Disallowed",
            ),
        ];
        for (name, pool, spec, reason, words) in refusals {
            stack.claim(name, pool, spec).await;
            assert_says(&message_of(&stack.claim_shows(name, reason).await), words);
        }
        stack.sandbox(json!({"name": "typo"}), blueprint(json!({"securityContxt": {}}), json!({}))).await;
        let typo = stack.shows("sandboxes/typo", "Ready", "InvalidConfiguration").await;
        assert_says(&message_of(&typo), "securityContxt");
        stack.claim("typo", "p", json!({})).await;
        assert_says(
            &message_of(&stack.claim_shows("typo", "InvalidConfiguration").await),
            "not this claim's",
        );
        assert!(stack.kubernetes.list("pods").await.is_empty());

        stack.sandbox_template("early", json!({})).await;
        edit(stack, "sandboxclaims/misspelt", json!({"warmPoolRef": {"name": "p"}})).await;
        for name in ["early", "misspelt"] {
            assert_claim_answers(&stack.ready_claim(name).await).await;
        }
    });
}
