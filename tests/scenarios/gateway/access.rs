use super::*;

#[test]
fn a_pool_needs_the_right_to_it_and_a_lease_its_holder() {
    Scenario::PLAIN.run(async |stack| {
        let (shared, single) = (json!({"max": 1, "sharing": {"slots": 2}}), json!({"warm": 1, "max": 1}));
        tokio::join!(stack.fill("shared", shared), stack.fill("single", single));
        let (_gateway, admin) = start(stack, PATIENT).await;
        let with = |token: &str| Caller { token: token.into(), ..admin.clone() };
        let alice = with(&stack.kubernetes.caller("alice", &["create"], &["single"]).await);

        for token in ["", "nonsense", &stack.kubernetes.token("admin", &[]).await] {
            assert_refused(with(token).get(pool("shared"), "/"), 401, "UNAUTHENTICATED", "warmpod").await;
        }
        assert_refused(alice.get(pool("shared"), "/"), 403, "FORBIDDEN", "for pool shared").await;
        assert_status(alice.check(pool("shared")).await.unwrap_err(), Code::PermissionDenied, "FORBIDDEN");
        let elsewhere = admin.get(pool("shared"), "/").header("warmpod-namespace", "default");
        assert_refused(elsewhere, 403, "FORBIDDEN", "does not serve").await;
        assert_refused(admin.get(("x-names", "no pool"), "/"), 400, "INVALID_ARGUMENT", "warmpod-pool").await;
        for _ in 0..3 {
            assert_refused(admin.get(pool("single"), "/"), 409, "POOL_NOT_SHARED", "single-use").await;
        }
        assert_eq!(stack.client.leases(None, true).await.unwrap(), []);

        let client = stack.client_of(0, &alice.token);
        let lease =
            until("the role is in force", async || client.acquire("single", patiently()).await.ok()).await;
        let hers = ("warmpod-lease", lease.id.as_str());
        eventually("the gateway knows of the role", async || alice.check(hers).await.is_ok()).await;
        assert_eq!(alice.echo(hers, "").await.pod_uid, uid_of(&lease));
        assert!(!alice.get(hers, "/headers").send().await.unwrap().text().await.unwrap().contains("eyJ"));
        assert_refused(admin.get(hers, "/"), 403, "FORBIDDEN", "does not hold").await;
        assert_refused(alice.get(("warmpod-lease", "0-0"), "/"), 404, "LEASE_NOT_FOUND", "0-0").await;

        // The pod outlives this lease, so only the gateway can end what is open.
        let lease = stack.acquire("shared").await;
        let his = ("warmpod-lease", lease.id.as_str());
        let (mut socket, mut talk) = (admin.socket(his).await, admin.stream(his, &[]).await);
        talk.assert_echoes("still mine").await;
        stack.client.release(&lease.id).await.unwrap();
        assert_status(talk.next().await.unwrap_err(), Code::FailedPrecondition, "LEASE_ENDED");
        assert!(!matches!(tokio::time::timeout(PATIENCE, socket.next()).await.unwrap(), Some(Ok(_))));
        assert_refused(admin.get(his, "/"), 409, "LEASE_ENDED", "RELEASED").await;

        let (_open, anybody) = start(stack, &["--auth", "none"]).await;
        let anybody = Caller { token: "unchecked".into(), ..anybody };
        for to in [pool("shared"), hers] {
            let seen: Value = anybody.get(to, "/headers").send().await.unwrap().json().await.unwrap();
            assert_eq!((&seen[":target"], &seen["authorization"]), (&json!("GET /headers"), &Value::Null));
        }
    });
}
