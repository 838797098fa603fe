use warmpod_client::{Client, Config, Token};

use crate::prelude::*;

#[test]
fn only_a_token_for_warmpod_is_accepted() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 0})).await;
        let anonymous = Client::new(Config::new(&stack.urls[0], stack.namespace())).unwrap();
        assert_says(&anonymous.acquire("p", at_once()).await.unwrap_err().message, "--audience warmpod");

        let for_the_api_server = stack.kubernetes.token("admin", &[]).await;
        let truncated = &stack.token[..stack.token.len() - 4];
        for token in ["", "nonsense", &for_the_api_server, truncated, &"x".repeat(20_000)] {
            let error = stack.client_of(0, token).acquire("p", at_once()).await.unwrap_err();
            assert_eq!(error.reason, Reason::Unauthenticated);
            assert!(!error.message.contains("eyJ"));
        }
        let response = http()
            .get(format!("{}/v1/namespaces/{}/pools", stack.urls[0], stack.namespace()))
            .send()
            .await
            .unwrap();
        assert_eq!(
            (response.status().as_u16(), response.headers()["www-authenticate"].to_str().unwrap()),
            (401, "Bearer")
        );
        assert_eq!(stack.events("p", "Requested").await, []);
    });
}

#[test]
fn rbac_decides_who_may_acquire_see_and_end_leases() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 2, "max": 2})).await;
        stack.fill("other", json!({"warm": 0})).await;
        let caller = async |name, verbs: &[&str], pools: &[&str]| {
            stack.client_of(0, &stack.kubernetes.caller(name, verbs, pools).await)
        };
        let (alice, bob) =
            (caller("alice", &["create"], &["p"]).await, caller("bob", &["create"], &[]).await);
        let (viewer, manager) =
            (caller("viewer", &["list"], &[]).await, caller("manager", &["manage"], &[]).await);
        let forbidden = |error: warmpod_client::Error| assert_eq!(error.reason, Reason::Forbidden);

        let hers =
            until("the role is in force", async || alice.acquire("p", patiently().key("same")).await.ok())
                .await;
        let his =
            until("the role is in force", async || bob.acquire("p", patiently().key("same")).await.ok())
                .await;
        assert_ne!(hers.id, his.id);
        assert_eq!(hers.holder, format!("system:serviceaccount:{}:alice", stack.namespace()));
        assert_says(
            &alice.acquire("other", at_once()).await.unwrap_err().message,
            "`create` on warmpools/leases for pool other",
        );
        let mut elsewhere = Config::new(&stack.urls[0], "default");
        elsewhere.token = Some(Token::Value(stack.token.clone()));
        forbidden(Client::new(elsewhere).unwrap().acquire("p", at_once()).await.unwrap_err());

        alice.renew(&hers.id, None).await.unwrap();
        forbidden(bob.get(&hers.id).await.unwrap_err());
        forbidden(bob.watch(&hers.id).await.err().unwrap());
        forbidden(bob.pools().await.unwrap_err());
        forbidden(bob.history(pod_of(&his)).await.unwrap_err());
        assert_eq!(
            Vec::from_iter(bob.leases(None, true).await.unwrap().into_iter().map(|lease| lease.id)),
            [his.id]
        );
        for stranger in [&bob, &viewer] {
            forbidden(stranger.renew(&hers.id, None).await.unwrap_err());
            forbidden(stranger.report(&hers.id, "").await.unwrap_err());
            forbidden(stranger.release(&hers.id).await.unwrap_err());
        }

        assert_eq!(viewer.leases(None, false).await.unwrap().len(), 2);
        assert_eq!(viewer.get(&hers.id).await.unwrap().state(), State::Active);
        forbidden(viewer.acquire("p", at_once()).await.unwrap_err());
        assert_eq!(manager.release(&hers.id).await.unwrap().state(), State::Released);
    });
}

#[test]
fn without_authentication_no_token_is_needed() {
    Scenario { cache_flags: &["--auth", "none"], ..Scenario::PLAIN }.run(async |stack| {
        stack.fill("p", json!({"max": 1})).await;
        let anonymous =
            Client::new(Config::new(stack.urls[0].trim_start_matches("http://"), stack.namespace())).unwrap();
        assert_eq!(anonymous.acquire("p", patiently()).await.unwrap().holder, "anonymous");
    });
}
