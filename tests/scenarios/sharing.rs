use std::collections::BTreeMap;

use crate::prelude::*;

fn loads(leases: &[Lease]) -> Vec<usize> {
    let mut loads = BTreeMap::<&str, usize>::new();
    leases.iter().for_each(|lease| *loads.entry(pod_of(lease)).or_default() += 1);
    let mut loads = Vec::from_iter(loads.into_values());
    loads.sort();
    loads
}

#[test]
fn cold_callers_get_as_few_pods_as_seat_them_and_the_pool_shrinks_to_nothing() {
    Scenario::REPLICATED.run(async |stack| {
        stack.apply("p", json!({"warm": 0, "max": 3, "sharing": {"slots": 3}})).await;
        let clients = [0, 1].map(|replica| stack.client_of(replica, &stack.token));
        let acquire = async |number: usize| clients[number % 2].acquire("p", patiently()).await.unwrap();
        let mut leases = join_all((0..6).map(acquire)).await;
        assert_eq!(loads(&leases), [3, 3]);
        assert_eq!(stack.events("p", "Requested").await.len(), 2);
        assert!(leases.iter().all(|lease| lease.shared && !lease.repeatable));

        leases.extend(join_all((0..3).map(acquire)).await);
        assert_eq!(loads(&leases), [3, 3, 3]);
        assert_eq!(stack.refusal("p").await.reason, Reason::PoolAtMax);

        // A release on one replica serves a caller who waits on the other.
        let given_back = leases.remove(0);
        let (next, ()) = tokio::join!(acquire(1), async {
            stack.notice(&given_back, "WANTED").await;
            for _ in 0..2 {
                assert_eq!(clients[0].release(&given_back.id).await.unwrap().state(), State::Released);
            }
        });
        assert_eq!(pod_of(&next), pod_of(&given_back));
        assert_answers(&next).await;

        stack.edit("p", json!({"idleTimeout": "1s"})).await;
        join_all(leases.iter().map(async |lease| clients[1].release(&lease.id).await.unwrap())).await;
        eventually("only the held pod is left", async || stack.pods("p").await.len() == 1).await;
        assert_eq!(stack.lease(&next).await.state(), State::Active);
        clients[0].release(&next.id).await.unwrap();
        eventually("no pod is left", async || stack.kubernetes.list("pods").await.is_empty()).await;
        assert_eq!(stack.event(pod_of(&next), "Retired").await.reason, "Surplus");
    });
}

#[test]
fn the_least_loaded_pod_is_chosen_and_nobody_waits_for_a_starting_one() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 2, "max": 2, "sharing": {"slots": 3, "repeatable": true}})).await;
        let mut leases = Vec::new();
        for expected in [&[1][..], &[1, 1], &[1, 2], &[2, 2]] {
            // On a busy machine the best pod's probe may be slow, and the next best win.
            eventually("the least loaded pod is granted", async || {
                leases.push(stack.acquire("p").await);
                let is_even = loads(&leases) == expected;
                if !is_even {
                    stack.client.release(&leases.pop().unwrap().id).await.unwrap();
                }
                is_even
            })
            .await;
        }
        assert!(leases[0].repeatable);
        let pod = stack.pods("p").await.remove(0);
        assert_eq!((pod.leases, pod.slots, pod.lease.as_str()), (2, 3, ""));

        // The new template never answers.
        stack.edit("p", json!({"max": 3, "template": script("sleep 1000")})).await;
        stack.status("p", "starts a pod", |status| status["starting"] == 1).await;
        let more = stack.client.acquire("p", at_once()).await.unwrap();
        assert!(leases.iter().any(|lease| pod_of(lease) == pod_of(&more)));
    });
}

#[test]
fn steady_use_keeps_a_pod_for_longer_than_the_idle_timeout() {
    Scenario::PLAIN.run(async |stack| {
        stack.apply("p", json!({"warm": 0, "max": 1, "idleTimeout": "6s", "sharing": {}})).await;
        let mut pods = BTreeSet::new();
        let mut call = async || {
            let lease = stack.acquire("p").await;
            pods.insert(uid_of(&lease).to_owned());
            stack.client.release(&lease.id).await.unwrap();
        };
        call().await;
        throughout(seconds(9), call).await;
        assert_eq!(pods.len(), 1);
    });
}

#[test]
fn racing_replicas_never_grant_a_slot_twice() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"warm": 2, "max": 2, "sharing": {"slots": 3}})).await;
        let held = std::cell::RefCell::new(BTreeMap::<String, usize>::new());
        let caller = async |number: usize| {
            let client = stack.client_of(number, &stack.token);
            for _ in 0..10 {
                let lease = client.acquire("p", patiently()).await.unwrap();
                let pod = pod_of(&lease).to_owned();
                *held.borrow_mut().entry(pod.clone()).or_default() += 1;
                assert!(held.borrow()[&pod] <= 3, "{pod} has more holders than slots");
                assert_answers(&lease).await;
                *held.borrow_mut().entry(pod).or_default() -= 1;
                assert_eq!(client.release(&lease.id).await.unwrap().state(), State::Released);
            }
        };
        join_all((0..12).map(caller)).await;
        assert_eq!(stack.client.leases(Some("p"), true).await.unwrap().len(), 120);
        assert_eq!(stack.client.leases(Some("p"), false).await.unwrap(), []);
    });
}

#[test]
fn a_discard_a_rollout_and_a_lone_expiry_drain_a_pod_and_a_deletion_loses_all_its_leases() {
    Scenario::PLAIN.run(async |stack| {
        stack.apply("p", json!({"warm": 0, "max": 2, "sharing": {"slots": 2}})).await;
        let (first, second) = (stack.acquire("p").await, stack.acquire("p").await);
        assert_eq!(pod_of(&first), pod_of(&second));
        let reply = stack.http(Method::DELETE, &format!("/leases/{}?discard=true", first.id)).send().await;
        assert_eq!(reply.unwrap().status(), 200);
        assert_says(&stack.notice(&second, "DRAINING").await, "Discarded");
        let (third, fourth) = (stack.acquire("p").await, stack.acquire("p").await);
        assert_ne!(pod_of(&third), pod_of(&second));
        assert_answers(&second).await;
        stack.client.release(&second.id).await.unwrap();
        stack.event(pod_of(&second), "Gone").await;

        stack.edit("p", json!({"sharing": {"slots": 1}})).await;
        stack.kubernetes.delete(&format!("pods/{}", pod_of(&third))).await;
        for lease in [&third, &fourth] {
            assert_eq!(stack.ended(lease).await.state(), State::Lost);
        }
        // Until the new revision's trial pod is ready, a caller could get an old pod, which would retire as outdated.
        stack.free_pods("p", 1).await;
        let abandoned = stack.client.acquire("p", patiently().ttl(seconds(1))).await.unwrap();
        assert_eq!(stack.ended(&abandoned).await.state(), State::Expired);
        assert_eq!(stack.event(pod_of(&abandoned), "Retired").await.reason, "Abandoned");

        stack.edit("p", json!({"max": 6})).await;
        let old = stack.acquire("p").await;
        stack.edit("p", json!({"sharing": {"slots": 4}})).await;
        assert_says(&stack.notice(&old, "DRAINING").await, "Outdated");
        assert_ne!(pod_of(&stack.acquire("p").await), pod_of(&old));

        let unshare = stack.kubernetes.call("PATCH", "warmpools/p", json!({"spec": {"sharing": null}})).await;
        assert_says(&unshare.unwrap_err().1, "sharing cannot be added or removed");
    });
}
