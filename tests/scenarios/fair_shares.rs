//! One caller beside another's flood.

use warmpod_client::{Client, Priority};

use crate::prelude::*;

/// Of an identity of its own, which has used the pool `p` once.
async fn person(stack: &Stack) -> Client {
    let client = stack.client_of(1, &stack.new_caller("person").await);
    let lease = client.acquire("p", patiently()).await.unwrap();
    client.release(&lease.id).await.unwrap();
    client
}

/// Runs `beside` while 200 acquires are queued, none of which is to be served.
async fn with_flood(stack: &Stack, priority: Priority, beside: impl Future<Output = ()>) {
    let options = || Acquire::default().wait(seconds(3600)).priority(priority);
    let flood = futures::future::select_all((0..200).map(|_| Box::pin(stack.client.acquire("p", options()))));
    let queued = stack.status("p", "has the flood", |status| status["waiting"].as_u64() >= Some(200));
    tokio::select! {
        (outcome, ..) = flood => panic!("the flood got {outcome:?}"),
        () = async { queued.await; beside.await } => {}
    }
}

#[test]
fn a_flood_of_low_priority_leaves_the_reserve_to_a_caller_who_does_not_wait() {
    Scenario { log_level: "debug", ..Scenario::REPLICATED }.run(async |stack| {
        stack.fill("p", json!({"max": 1, "reserve": 2, "sharing": {"slots": 3}})).await;
        let (person, low) = (person(stack).await, || at_once().priority(Priority::Low));
        stack.client.acquire("p", low()).await.unwrap();
        assert_says(&stack.client.acquire("p", low()).await.unwrap_err().message, "beyond its reserve of 2");
        with_flood(stack, Priority::Low, async {
            for _ in 0..20 {
                let lease = person.acquire("p", at_once()).await.unwrap();
                person.release(&lease.id).await.unwrap();
            }
        })
        .await;
    });
}

#[test]
fn a_caller_gets_the_next_pod_however_many_acquires_another_has_queued() {
    Scenario { log_level: "debug", ..Scenario::REPLICATED }.run(async |stack| {
        stack.fill("p", json!({"max": 1, "sharing": {"slots": 1}})).await;
        let (person, first) = (person(stack).await, stack.acquire("p").await);
        // The flood's identity has had its turn once it has been served from the queue.
        let (held, _) = tokio::join!(stack.acquire("p"), async {
            stack.status("p", "has a waiter", |status| status["waiting"] == 1).await;
            stack.client.release(&first.id).await.unwrap()
        });
        with_flood(stack, Priority::Normal, async {
            let (lease, _) = tokio::join!(person.acquire("p", patiently()), async {
                stack.status("p", "has the person", |status| status["waiting"] == 201).await;
                stack.client.release(&held.id).await.unwrap()
            });
            assert_answers(&lease.unwrap()).await;
        })
        .await;
    });
}

#[test]
fn a_caller_at_its_limit_is_refused_at_once_but_finds_its_keys_and_hinders_nobody() {
    Scenario::REPLICATED.run(async |stack| {
        stack.fill("p", json!({"max": 1, "sharing": {"slots": 4}, "lease": {"maxPerCaller": 3}})).await;
        let (person, for_long) = (person(stack).await, || Acquire::default().wait(seconds(3600)));
        let first = stack.client.acquire("p", at_once().key("session")).await.unwrap();
        assert_eq!(stack.client.acquire_many("p", 3, Some(1), at_once()).await.unwrap().len(), 2);
        let assert_refused = async || {
            let refusal = tokio::time::timeout(PATIENCE, stack.client.acquire("p", for_long()))
                .await
                .unwrap()
                .unwrap_err();
            assert_eq!((refusal.reason, refusal.reason.http_status()), (Reason::CallerAtMax, 429));
            assert_says(&refusal.message, "may hold 3 leases of pool p");
            assert_eq!(stack.client.acquire("p", at_once().key("session")).await.unwrap().id, first.id);
        };
        assert_refused().await;
        person.acquire("p", at_once()).await.unwrap();
        // The same with no slot free.
        assert_refused().await;
        stack.client.release(&first.id).await.unwrap();
        stack.client.acquire("p", at_once()).await.unwrap();
    });
}
