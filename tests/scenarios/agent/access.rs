//! Who gets a lease's agent token, and what the agent does without it.

use super::*;

async fn status(lease: &Lease, token: Option<&str>) -> u16 {
    let request = http().get(format!("http://{}/envs", lease.address));
    let request = token.into_iter().fold(request, |request, token| request.header("x-access-token", token));
    request.send().await.unwrap().status().as_u16()
}

#[test]
fn only_its_own_leases_token_opens_an_agent() {
    Scenario::PLAIN.run(async |stack| {
        let pods = stack
            .fill("p", merge(agent_pool(cluster::BUSYBOX, json!({})), json!({"warm": 2, "max": 2})))
            .await;
        let first = stack.lease_of("p").await;
        let free = pods.iter().find(|pod| pod.name != pod_of(&first)).unwrap();
        let unleased = Lease { address: format!("{}:49983", free.ip), ..first.clone() };
        assert_eq!(status(&unleased, None).await, 401);
        assert_eq!(status(&unleased, Some(&first.agent_token)).await, 401);
        assert_eq!(ask(&unleased, reqwest::Method::POST, "/lease", "").await.unwrap().0, 403);

        let second = stack.lease_of("p").await;
        assert_eq!(status(&second, Some(&second.agent_token)).await, 200);
        assert_eq!(status(&second, Some(&first.agent_token)).await, 401);
        assert_eq!(status(&second, None).await, 401);

        let health = http().get(format!("http://{}/health", second.address)).send().await.unwrap();
        assert_eq!(health.headers()["warmpod-pod-uid"], uid_of(&second));
    });
}

#[test]
fn the_holder_gets_the_token_again_and_others_only_with_the_verb_connect() {
    Scenario::PLAIN.run(async |stack| {
        stack.apply("p", single(agent_pool(cluster::BUSYBOX, json!({})))).await;
        let holder = stack.client_of(0, &stack.new_caller("holder").await);
        let lease = holder.acquire("p", patiently().key("k")).await.unwrap();
        let token = &lease.agent_token;
        assert_eq!(&holder.acquire("p", at_once().key("k")).await.unwrap().agent_token, token);
        assert_eq!(&holder.get(&lease.id).await.unwrap().agent_token, token);
        assert_eq!(&holder.leases(None, false).await.unwrap()[0].agent_token, token);
        assert_eq!(&holder.in_namespace("-").get(&lease.id).await.unwrap().agent_token, token);

        for (name, verbs, gets) in
            [("operator", &["list", "manage"], ""), ("porter", &["list", "connect"], token)]
        {
            let other = stack.client_of(0, &stack.kubernetes.caller(name, verbs, &[]).await);
            let seen = until("it has its rights", async || other.get(&lease.id).await.ok()).await;
            assert_eq!(seen.agent_token, gets, "{name}");
            assert_eq!(other.leases(None, false).await.unwrap()[0].agent_token, gets, "{name}");
        }
        let stranger = stack.client_of(0, &stack.new_caller("stranger").await);
        let refusal = stranger.in_namespace("-").get(&lease.id).await.unwrap_err();
        assert_eq!(refusal.reason, Reason::LeaseNotFound);
        assert!(!refusal.message.contains(stack.namespace()), "{}", refusal.message);

        let dump = cluster::run("pg_dump", &["--data-only", &stack.database_url()]);
        let pod = labelled(stack, &lease).await.to_string();
        let signature = token.rsplit_once(&lease.id).unwrap().1;
        assert!(dump.contains(&lease.id) && !dump.contains(signature) && !pod.contains(signature));

        holder.release(&lease.id).await.unwrap();
        assert_eq!(holder.get(&lease.id).await.unwrap().agent_token, "");
    });
}

#[test]
fn a_payload_sets_the_commands_variables_and_a_wrong_one_costs_no_pod() {
    Scenario::PLAIN.run(async |stack| {
        let pods = stack.fill("p", single(agent_pool(cluster::BUSYBOX, json!({})))).await;
        let refusal =
            stack.client.acquire("p", patiently().payload(r#"{"token": "secret"}"#)).await.unwrap_err();
        assert_eq!(refusal.reason, Reason::InvalidArgument);
        assert_says(&refusal.message, r#"this has the field "token""#);

        let as_saved = "\u{feff}{\"env\": {\"KEY\": \"a secret, 'é' $HOME\"}}\r\n";
        let lease = stack.client.acquire("p", patiently().payload(as_saved)).await.unwrap();
        assert_eq!(pod_of(&lease), pods[0].name);
        assert_eq!(shell(&lease, r#"printf %s "$KEY""#).await, "a secret, 'é' $HOME");
    });
}
