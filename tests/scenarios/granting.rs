use tokio::io::AsyncWriteExt;

use crate::prelude::*;

async fn queue_has(stack: &Stack, count: i64) {
    let (mut db, waiters) = (stack.database().await, "SELECT count(*) FROM waiters");
    let read = async || sqlx::query_scalar::<_, i64>(waiters).fetch_one(&mut db).await.unwrap() == count;
    eventually(&format!("the queue has {count}"), read).await;
}

#[test]
fn a_released_pod_is_deleted_and_the_next_lease_gets_a_fresh_one() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"warm": 1, "max": 1})).await;
        let first = stack.acquire("p").await;
        assert_eq!(first.endpoints["http"], first.address);
        ask(&first, Method::PUT, "/files/note", "mine").await.unwrap();
        assert_eq!(ask(&first, Method::GET, "/files/note", "").await.unwrap(), (200, "mine".into()));

        for _ in 0..2 {
            assert_eq!(stack.client.release(&first.id).await.unwrap().state(), State::Released);
        }
        let second = stack.acquire("p").await;
        assert_ne!(uid_of(&second), uid_of(&first));
        assert_eq!(ask(&second, Method::GET, "/files/note", "").await.unwrap().0, 404);
        stack.event(pod_of(&first), "Gone").await;
        assert_eq!(stack.kubernetes.get(&format!("pods/{}", pod_of(&first))).await, None);
        assert_eq!(stack.events("p", "Requested").await.len(), 2);
    });
}

#[test]
fn a_crash_looping_pod_is_passed_over_and_never_a_fallback() {
    Scenario::PLAIN.run(async |stack| {
        // The file outlives the container, so a pod that has it never serves again.
        let command = json!(["sh", "-c", "[ -e /tmp/files/crash ] && exit 1; exec warmpod-example"]);
        let container = json!({"command": command, "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]});
        let template = template(container, json!({"volumes": [{"name": "tmp", "emptyDir": {}}]}));
        let pods =
            stack.fill_in_turn("p", json!({"max": 2, "suspectGrace": "10m", "template": template})).await;
        let oldest = Lease { address: format!("{}:8080", pods[0].ip), ..Lease::default() };
        ask(&oldest, Method::PUT, "/files/crash", "").await.unwrap();
        signal_server(&pods[0].uid, Signal::SIGKILL);
        stack.event(&pods[0].name, "Restarted").await;

        assert_eq!(pod_of(&stack.acquire("p").await), pods[1].name);
        let refusal = stack.client.acquire("p", Acquire::default().wait(seconds(2))).await.unwrap_err();
        assert_eq!(refusal.reason, Reason::PoolUnhealthy);
        assert_says(&refusal.message, &pods[0].name);
    });
}

#[test]
fn a_pod_that_is_ready_before_it_listens_is_neither_granted_early_nor_evicted() {
    Scenario::PLAIN.run(async |stack| {
        let late = script("until [ -e /go ]; do sleep 0.2; done; exec warmpod-example");
        stack.apply("p", json!({"warm": 1, "max": 1, "suspectGrace": "1s", "template": late})).await;
        let pod = stack.pods("p").await.remove(0).name;
        eventually("Kubernetes calls it Ready", async || {
            stack.kubernetes.calls_ready(&format!("pods/{pod}")).await
        })
        .await;

        throughout(seconds(3), async || assert_eq!(stack.refusal("p").await.reason, Reason::PoolStarting))
            .await;
        eventually("the refusal has the probe's error", async || {
            stack.refusal("p").await.message.contains("connection refused")
        })
        .await;
        cluster::run("kubectl", &["-n", stack.namespace(), "exec", &pod, "--", "touch", "/go"]);
        assert_eq!(pod_of(&stack.acquire("p").await), pod);
        assert_eq!(stack.events("p", "Suspected").await, []);
    });
}

#[test]
fn a_server_that_exits_in_a_running_pod_is_skipped_and_then_replaced() {
    Scenario::PLAIN.run(async |stack| {
        let template = script("warmpod-example; sleep 3600");
        let pods = stack
            .fill_in_turn("p", json!({"probe": rare_probe(), "suspectGrace": "2s", "template": template}))
            .await;
        signal_server(&pods[0].uid, Signal::SIGKILL);

        let lease = stack.client.acquire("p", at_once()).await.unwrap();
        assert_eq!(pod_of(&lease), pods[1].name);
        assert_eq!(stack.event(&pods[0].name, "Suspected").await.reason, "GrantProbeFailed");
        assert_says(&stack.event(&pods[0].name, "Retired").await.message, "connection refused");
        stack.event(&pods[0].name, "Gone").await;
        stack.free_pods("p", 2).await;
    });
}

#[test]
fn three_callers_through_two_replicas_get_two_warm_pods_and_a_new_one() {
    Scenario::REPLICATED.run(async |stack| {
        let warm: BTreeSet<_> =
            stack.fill("p", json!({"warm": 2})).await.into_iter().map(|pod| pod.name).collect();
        let race = (0..3).map(async |caller| {
            stack.client_of(caller, &stack.token).acquire("p", patiently()).await.unwrap()
        });
        let leases = join_all(race).await;
        let granted: BTreeSet<_> = leases.iter().map(|lease| pod_of(lease).to_owned()).collect();
        assert_eq!(granted.len(), 3);
        assert!(granted.is_superset(&warm));
        join_all(leases.iter().map(assert_answers)).await;
    });
}

#[test]
fn a_lost_reply_is_recovered_by_its_key_and_an_unclaimed_lease_expires() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"warm": 2, "max": 2})).await;
        let hang_up_on = async |key: &str, ttl: &str| {
            let mut socket =
                tokio::net::TcpStream::connect(stack.urls[0].trim_start_matches("http://")).await.unwrap();
            let target = format!("/v1/namespaces/{}/pools/p/leases?key={key}&ttl={ttl}", stack.namespace());
            let request =
                format!("POST {target} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\n\r\n", stack.token);
            socket.write_all(request.as_bytes()).await.unwrap();
            let find = async || {
                stack.client.leases(None, true).await.unwrap().into_iter().find(|lease| lease.key == key)
            };
            until("the lease has committed", find).await
        };
        let (wanted, unclaimed) = (hang_up_on("wanted", "10m").await, hang_up_on("unclaimed", "1s").await);

        stack.service("cache").kill();
        let other = stack.client_of(1, &stack.token);
        let again = other.acquire("p", at_once().key("wanted").ttl(seconds(5))).await.unwrap();
        assert_eq!(again, wanted);
        assert!(!again.created);
        stack.service("cache").start().await;
        eventually("the first replica answers", async || stack.client.pools().await.is_ok()).await;
        assert_eq!(stack.ended(&unclaimed).await.state(), State::Expired);

        let reused = other.acquire("p", patiently().key("unclaimed")).await.unwrap();
        assert!(reused.created && reused.id != unclaimed.id);
    });
}

#[test]
fn callers_who_race_with_one_key_share_one_lease() {
    Scenario::REPLICATED.run(async |stack| {
        for (pool, warm) in [("warm", 3), ("cold", 0)] {
            stack.fill(pool, json!({"warm": warm, "max": 3})).await;
            let race = (0..6).map(async |caller| {
                stack.client_of(caller, &stack.token).acquire(pool, patiently().key("it's; ü")).await.unwrap()
            });
            let leases = join_all(race).await;
            assert_eq!(BTreeSet::from_iter(leases.iter().map(|lease| &lease.id)).len(), 1);
            assert_eq!(leases.iter().filter(|lease| lease.created).count(), 1);
        }
    });
}

fn twenty_callers_are_served_in_order_within_max(warm: u32) {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"warm": warm, "max": 3})).await;
        let mut held = std::collections::VecDeque::from(join_all((0..3).map(|_| stack.acquire("p"))).await);
        let mut callers = std::collections::VecDeque::new();
        for caller in 1..=17 {
            let client = stack.client_of(caller, &stack.token);
            callers.push_back(tokio::spawn(async move {
                client.acquire("p", Acquire::default().wait(seconds(600))).await
            }));
            queue_has(stack, caller as i64).await;
        }
        // One pod comes at a time, so a caller who is passed over waits in vain.
        while let Some(next) = callers.pop_front() {
            stack.client.release(&held.pop_front().unwrap().id).await.unwrap();
            let lease = tokio::time::timeout(PATIENCE, next)
                .await
                .expect("the longest waiter is served")
                .unwrap()
                .unwrap();
            assert_answers(&lease).await;
            held.push_back(lease);
            let pods = stack.kubernetes.list("pods").await;
            assert!(pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).count() <= 3);
        }
        assert_eq!(stack.events("p", "Requested").await.len(), 20);
    });
}

#[test]
fn a_pool_of_three_serves_twenty_callers_in_order() {
    twenty_callers_are_served_in_order_within_max(3);
}

#[test]
fn a_pool_of_none_serves_twenty_callers_in_order() {
    twenty_callers_are_served_in_order_within_max(0);
}

#[test]
fn a_caller_beyond_max_is_refused_after_its_wait_and_holders_hear_that_they_are_wanted() {
    Scenario { cache_flags: &["--max-waiters", "1"], ..Scenario::PLAIN }.run(async |stack| {
        stack.fill("p", json!({"warm": 2, "max": 2})).await;
        let (held, _) = (stack.acquire("p").await, stack.acquire("p").await);
        let began = std::time::Instant::now();
        let refusal = stack.client.acquire("p", Acquire::default().wait(seconds(2))).await.unwrap_err();
        assert!(began.elapsed().as_secs_f64() > 1.9);
        assert_eq!((refusal.reason, refusal.reason.code()), (Reason::PoolAtMax, tonic::Code::ResourceExhausted));
        assert_eq!(refusal.message, "pool p has no free pod: it is at its cap of 2 pods, with 2 leased");
        // The status and the notice lag, and could still speak of the refused call.
        queue_has(stack, 0).await;

        tokio::select! {
            outcome = stack.client.acquire("p", patiently()) => panic!("the waiter got {outcome:?}"),
            () = async {
                queue_has(stack, 1).await;
                stack.status("p", "counts the waiter", |status| status["waiting"] == 1).await;
                stack.notice(&held, "WANTED").await;
                assert_eq!(stack.client.acquire("p", patiently()).await.unwrap_err().reason, Reason::QueueFull);
            } => {}
        }
        stack.status("p", "forgets the caller who hung up", |status| status["waiting"] == 0).await;
    });
}

#[test]
fn a_misspelt_pool_is_not_found_without_a_wait() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("sandboxes", json!({"warm": 0})).await;
        for name in ["sandboxs", "Sandboxes", "x'; DROP TABLE pools; --", "a\0b"] {
            // The wait is far beyond the patience, so only a call that does not wait can pass.
            let acquire = stack.client.acquire(name, Acquire::default().wait(seconds(3600)));
            let refusal = tokio::time::timeout(PATIENCE, acquire).await.unwrap().unwrap_err();
            assert_eq!(
                (refusal.reason, refusal.reason.code()),
                (Reason::PoolNotFound, tonic::Code::NotFound)
            );
        }
        assert_eq!(
            stack.client.pods(Some("sandboxs"), false).await.unwrap_err().reason,
            Reason::PoolNotFound
        );
    });
}

#[test]
fn a_renewal_that_races_the_expiry_has_exactly_one_outcome() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"warm": 6, "max": 6})).await;
        let race = async |late_ms: u64| {
            let lease = stack.client.acquire("p", patiently().ttl(seconds(2))).await.unwrap();
            tokio::time::sleep(seconds(2) + std::time::Duration::from_millis(late_ms)).await;
            let renewal = stack.client_of(1, &stack.token).renew(&lease.id, Some(seconds(600))).await;
            throughout(seconds(2), async || match &renewal {
                Ok(_) => assert!(
                    stack.lease(&lease).await.state() == State::Active
                        && stack.kubernetes.keeps(pod_of(&lease)).await
                ),
                Err(error) => assert_eq!(
                    (error.reason, stack.lease(&lease).await.state()),
                    (Reason::LeaseEnded, State::Expired)
                ),
            })
            .await;
        };
        join_all([0, 100, 200, 300, 500].map(race)).await;

        let abandoned = stack.client.acquire("p", patiently().ttl(seconds(1))).await.unwrap();
        assert_eq!(stack.ended(&abandoned).await.state(), State::Expired);
        assert_eq!(stack.client.renew(&abandoned.id, None).await.unwrap_err().reason, Reason::LeaseEnded);
        assert_eq!(stack.client.release(&abandoned.id).await.unwrap().state(), State::Expired);
        stack.event(pod_of(&abandoned), "Gone").await;
    });
}

#[test]
fn no_renewal_outlasts_max_duration() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 1, "max": 1, "lease": {"maxDuration": "15s"}})).await;
        let lease = stack.client.acquire("p", patiently().ttl(seconds(600))).await.unwrap();
        assert_eq!(lease.expires_at, lease.max_expires_at);
        let mut hold = stack.client.hold(lease.clone());
        let mut news = async || tokio::time::timeout(PATIENCE, hold.changed()).await.unwrap().unwrap();
        let mut ended = news().await;
        // The warning lasts for too short a time to be sure of seeing it.
        if ended.notice_messages.contains_key("ENDING") {
            ended = news().await;
        }
        assert_eq!((ended.state(), ended.expires_at), (State::Expired, lease.max_expires_at));
    });
}

#[test]
fn a_hold_keeps_its_lease_alive_when_somebody_else_shortens_the_ttl() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 1, "max": 1})).await;
        let lease = stack.client.acquire("p", patiently().ttl(seconds(3000))).await.unwrap();
        let hold = stack.client.hold(lease.clone());
        let shortened = stack.client.renew(&lease.id, Some(seconds(20))).await.unwrap();
        let renewed = until("the hold renews it", async || {
            Some(stack.client.get(&lease.id).await.unwrap())
                .filter(|it| it.expires_at != shortened.expires_at)
        });
        assert_eq!(renewed.await.ttl, shortened.ttl);
        assert_eq!(hold.release().await.unwrap().state(), State::Released);
    });
}

#[test]
fn a_pod_in_a_long_deletion_is_not_granted_though_it_answers() {
    Scenario::PLAIN.run(async |stack| {
        // The shell ignores SIGTERM, so the server runs on through the grace period. If it could restart, a kubelet
        // that had not yet acted on the deletion would start it again after the kill.
        let lingering = template(
            json!({"command": ["sh", "-c", "warmpod-example; :"]}),
            json!({"restartPolicy": "Never"}),
        );
        let pod = stack.fill("p", json!({"warm": 1, "max": 1, "template": lingering})).await.remove(0);
        stack.kubernetes.delete(&format!("pods/{}?gracePeriodSeconds=600", pod.name)).await;
        assert_eq!(stack.event(&pod.name, "Retired").await.reason, "Deleted");

        let dying = Lease { address: format!("{}:8080", pod.ip), ..Lease::default() };
        assert_eq!(ask(&dying, Method::GET, "/healthz", "").await.unwrap().0, 200);
        assert_says(&stack.refusal("p").await.message, "waiting for retired pods to stop");
        signal_server(&pod.uid, Signal::SIGKILL);
        assert_ne!(pod_of(&stack.acquire("p").await), pod.name);
    });
}

#[test]
fn grpc_and_tcp_probes_make_pods_ready_and_a_wrong_one_is_explained() {
    Scenario::PLAIN.run(async |stack| {
        for (pool, probe) in
            [("grpc", json!({"grpc": {"port": 8080}})), ("tcp", json!({"tcpSocket": {"port": "http"}}))]
        {
            stack.fill(pool, json!({"max": 1, "probe": merge(probe, json!({"timeoutSeconds": 10}))})).await;
            stack.acquire(pool).await;
        }
        stack
            .apply(
                "wrong",
                json!({"probe": {"httpGet": {"port": 8080, "path": "nowhere"}, "timeoutSeconds": 10}}),
            )
            .await;
        eventually("the refusal explains", async || {
            stack.refusal("wrong").await.message.contains("GET /nowhere on")
        })
        .await;
    });
}
