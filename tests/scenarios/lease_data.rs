use crate::prelude::*;

/// The lease's ID and the payload that the pod's hook was given.
async fn delivered(lease: &Lease) -> String {
    ask(lease, Method::GET, "/lease", "").await.unwrap().1
}

async fn make_refuse(ip: &str) {
    let pod = Lease { address: format!("{ip}:8080"), ..Lease::default() };
    ask(&pod, Method::PUT, "/files/refuse", "no use for\nthis secret").await.unwrap();
}

#[test]
fn a_payload_reaches_the_pod_before_the_reply_and_is_kept_nowhere() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 4, "max": 4, "onLease": {"timeoutSeconds": 30}})).await;
        let options = || patiently().key("session").payload("a secret");
        let (lease, twin) =
            tokio::join!(stack.client.acquire("p", options()), stack.client.acquire("p", options()));
        let (lease, twin) = (lease.unwrap(), twin.unwrap());
        assert_eq!((&twin.id, twin.state(), twin.created), (&lease.id, State::Active, !lease.created));
        assert_eq!(delivered(&lease).await, format!("{}\na secret", lease.id));

        for (body, payload) in [
            (r#"{"payload": {"z": 1.0, "token": "secret"}}"#, r#"{"z": 1.0, "token": "secret"}"#),
            (r#"{"payloadBase64": "c2VjcmV0Pz4-Pw=="}"#, "secret?>>?"),
        ] {
            let reply = stack.http(Method::POST, "/pools/p/leases").body(body).send().await.unwrap();
            let lease: Lease = reply.json().await.unwrap();
            assert_eq!(delivered(&lease).await, format!("{}\n{payload}", lease.id));
        }
        std::fs::write(stack.folder.join("payload"), "x".repeat(64 * 1024)).unwrap();
        let output =
            stack.command(&["acquire", "p", "--payload-file", "payload", "-o", "json"]).output().await;
        let lease: Lease = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        assert_eq!(delivered(&lease).await.len(), lease.id.len() + 1 + 64 * 1024);

        let too_large =
            stack.client.acquire("p", at_once().payload(vec![0; 64 * 1024 + 1])).await.unwrap_err();
        assert_eq!(too_large.reason, Reason::RequestTooLarge);
        stack.apply("plain", json!({"warm": 0})).await;
        let unwanted = stack.client.acquire("plain", at_once().payload("secret")).await.unwrap_err();
        assert_says(&unwanted.message, "has no spec.onLease");
        let dump = cluster::run("pg_dump", &["--data-only", &stack.database_url()]);
        assert!(dump.contains(&lease.id));
        assert_eq!(invariants::secret_in(&dump), None);
        assert!(invariants::secret_in(&stack.token).is_some(), "a token would have been found");
    });
}

#[test]
fn a_pod_whose_hook_fails_is_retired_and_the_acquire_goes_on_to_the_next_but_not_for_ever() {
    Scenario::PLAIN.run(async |stack| {
        let pods = stack.fill("p", json!({"warm": 4, "max": 4, "onLease": {"timeoutSeconds": 30}})).await;
        stack.service("provisioner").stop().await;
        let mut bus = stack.jetstream().await.client().subscribe(">").await.unwrap();
        join_all(pods.iter().map(|pod| make_refuse(&pod.ip))).await;
        let error = stack.client.acquire("p", patiently().payload("secret")).await.unwrap_err();
        assert_eq!(error.reason, Reason::HookFailed);
        assert_says(&error.message, "status 500 Internal Server Error: no use for this secret");
        let retired = stack.events("p", "Retired").await;
        assert_eq!(Vec::from_iter(retired.iter().map(|event| event.reason.as_str())), ["HookFailed"; 3]);

        // It meets the last of them, and then waits for a new pod.
        let (lease, ()) = tokio::join!(stack.client.acquire("p", patiently().payload("secret")), async {
            eventually("the last is retired", async || stack.events("p", "Retired").await.len() == 4).await;
            stack.service("provisioner").start().await;
        });
        let lease = lease.unwrap();
        assert!(pods.iter().all(|pod| pod.name != pod_of(&lease)));
        assert_eq!(delivered(&lease).await, format!("{}\nsecret", lease.id));
        assert_eq!(stack.client.leases(Some("p"), false).await.unwrap().len(), 1);

        // What the pods said is in no message, row or Event. Every scenario ends with a check of the logs.
        let mut messages = String::new();
        eventually("the bus has told of the hooks", async || {
            while let Some(Some(message)) = futures::FutureExt::now_or_never(bus.next()) {
                messages += &String::from_utf8_lossy(&message.payload);
            }
            messages.matches("status 500").count() >= 4
        })
        .await;
        let events = until("Kubernetes has an Event of them", async || {
            Some(json!(stack.kubernetes.list("events").await).to_string())
                .filter(|all| all.contains("status 500"))
        });
        for kept in [events.await, messages, cluster::run("pg_dump", &["--data-only", &stack.database_url()])]
        {
            assert_says(&kept, "status 500");
            assert!(!kept.contains("no use for"));
        }
    });
}

#[test]
fn a_caller_whose_pool_runs_out_of_pods_hears_why_the_hook_failed() {
    Scenario::PLAIN.run(async |stack| {
        let pods = stack.fill("p", json!({"warm": 1, "max": 1, "onLease": {"timeoutSeconds": 30}})).await;
        stack.service("provisioner").stop().await;
        make_refuse(&pods[0].ip).await;
        let error = stack.client.acquire("p", at_once().payload("secret")).await.unwrap_err();
        assert_ne!(error.reason, Reason::HookFailed);
        assert_says(&error.message, "status 500 Internal Server Error: no use for this secret");
    });
}

#[test]
fn a_reservation_whose_replica_dies_is_never_seen_and_retires_its_pod() {
    Scenario::REPLICATED.run(async |stack| {
        // The probe is answered, and the hook's packets are lost.
        let _cut = Partition::from_port(8097);
        let hook = json!({"port": 8097, "timeoutSeconds": 8});
        let pods = stack.fill("p", json!({"warm": 1, "max": 1, "onLease": hook})).await;
        let other = stack.client_of(1, &stack.token);
        let (outcome, ()) = tokio::join!(stack.client.acquire("p", patiently().payload("secret")), async {
            let reserved = stack.event(&pods[0].name, "Leased").await;
            stack.service("cache").kill();
            let id = &reserved.lease;
            let (got, renewed, listed) =
                tokio::join!(other.get(id), other.renew(id, None), other.leases(Some("p"), true));
            for reply in [got, renewed] {
                assert_eq!(reply.map_err(|error| error.reason), Err(Reason::LeaseNotFound));
            }
            assert_eq!(listed.unwrap(), []);
        });
        assert_eq!(outcome.unwrap_err().reason, Reason::Unreachable);
        eventually("the pod is deleted", async || !stack.kubernetes.keeps(&pods[0].name).await).await;
        assert_eq!(other.leases(Some("p"), false).await.unwrap(), []);
    });
}

#[test]
fn allowed_labels_and_annotations_reach_the_pod_and_a_caller_can_wait_for_them() {
    Scenario::PLAIN.run(async |stack| {
        let template =
            merge(template(json!({}), json!({})), json!({"metadata": {"labels": {"example.com/app": "a"}}}));
        let lease = json!({"ttl": "10m", "metadataPrefixes": ["example.com"]});
        stack.fill("p", json!({"warm": 3, "max": 3, "lease": lease, "template": template})).await;
        let metadata = async |lease: &Lease| {
            stack.kubernetes.get(&format!("pods/{}", pod_of(lease))).await.unwrap()["metadata"].take()
        };
        let note = "\"; DROP TABLE pods; --\n é";
        let options = || patiently().label("example.com/user", "alice").annotation("example.com/note", note);
        let lease = stack.client.acquire("p", options().wait_for_metadata()).await.unwrap();
        let seen = metadata(&lease).await;
        assert_eq!(seen["labels"]["example.com/user"], "alice");
        assert_eq!(seen["annotations"]["example.com/note"], note);
        assert_eq!(stack.lease(&lease).await.annotations["example.com/note"], note);

        for (key, value, why) in [
            ("role", "admin", "metadataPrefixes are example.com/"),
            ("example.com/app", "b", "the pool's template sets it"),
            ("warmpod.dev/pool", "q", "warmpod sets it itself"),
            ("example.com/user", "alice@example.com", "at most 63 letters"),
        ] {
            let error = stack.client.acquire("p", at_once().label(key, value)).await.unwrap_err();
            assert_eq!(error.reason, Reason::InvalidArgument);
            assert_says(&error.message, why);
        }

        stack.service("provisioner").stop().await;
        let unwaited = stack.client.acquire("p", options()).await.unwrap();
        let waited = || options().key("k").wait_for_metadata();
        let error = stack.client.acquire("p", waited().wait(seconds(0))).await.unwrap_err();
        assert_eq!(error.reason, Reason::MetadataPending);
        stack.service("provisioner").start().await;
        let lease = stack.client.acquire("p", waited()).await.unwrap();
        assert!(!lease.created && metadata(&lease).await["labels"]["example.com/user"] == "alice");
        eventually("the other is labelled", async || {
            metadata(&unwaited).await["labels"]["example.com/user"] == "alice"
        })
        .await;
    });
}

#[test]
fn a_holder_hears_why_kubernetes_refused_its_annotation_and_warmpods_own_label_is_set() {
    Scenario::PLAIN.run(async |stack| {
        stack
            .fill("p", json!({"warm": 2, "max": 2, "lease": {"ttl": "10m", "metadataPrefixes": ["*"]}}))
            .await;
        let options = || patiently().annotation("controller.kubernetes.io/pod-deletion-cost", "abc");
        let lease = stack.client.acquire("p", options()).await.unwrap();
        assert_says(&stack.notice(&lease, "METADATA_REFUSED").await, "pod-deletion-cost");
        assert_eq!(labelled(stack, &lease).await["metadata"]["labels"]["warmpod.dev/lease"], *lease.id);

        let error = stack.client.acquire("p", options().wait_for_metadata()).await.unwrap_err();
        assert_eq!(error.reason, Reason::InvalidArgument);
        assert_says(&error.message, "pod-deletion-cost");
        assert_eq!(stack.client.leases(Some("p"), false).await.unwrap().len(), 1);
    });
}
