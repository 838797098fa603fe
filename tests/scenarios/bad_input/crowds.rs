use std::cell::Cell;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

const EACH: usize = 50;
const FLOOD: usize = 500;

#[test]
fn slow_clients_and_a_flood_of_waiters_keep_nobody_else_from_a_pod() {
    Scenario { cache_flags: &["--max-waiters", "40"], ..QUIET }.run(async |stack| {
        tokio::join!(fill_bystander(stack), stack.fill("p", json!({"max": 1, "sharing": {"slots": 1}})));
        let (held, peaks) = (stack.acquire("p").await, Peaks::of(stack));

        let watch = format!(
            "GET /v1/namespaces/{}/leases/{}/watch HTTP/1.1\r\nhost: warmpod\r\nauthorization: Bearer {}\r\n\r\n",
            stack.namespace(),
            held.id,
            stack.token,
        );
        // Each sends this much, and then neither writes nor reads.
        let openings = [
            acquire_head(stack, "content-length: 200000\r\n") + &" ".repeat(100_000),
            acquire_head(stack, &format!("padding: {}", "x".repeat(30_000))),
            "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(),
            watch,
            String::new(),
        ];
        let mut sockets = Vec::new();
        for opening in openings.iter().flat_map(|opening| [opening; EACH]) {
            let mut socket = dial(stack).await;
            socket.write_all(opening.as_bytes()).await.unwrap();
            sockets.push(socket);
        }
        assert_bystander_is_served(stack).await;

        flood(stack, &held).await;
        for socket in &mut sockets[..EACH] {
            let mut reply = String::new();
            tokio::time::timeout(PATIENCE, socket.read_to_string(&mut reply)).await.unwrap().unwrap();
            assert_says(&reply, "the body did not arrive");
        }
        peaks.assert_bounded(stack);
    });
}

/// Floods the pool whose one slot is `held`.
async fn flood(stack: &Stack, held: &Lease) {
    let (client, answered) = (stack.client_of(0, &stack.token), Cell::new(0));
    let call = async |index: usize| {
        let wait = if index.is_multiple_of(2) { PATIENCE * 2 } else { seconds(2) };
        let reply = client.acquire("p", Acquire::default().wait(wait)).await;
        answered.set(answered.get() + 1);
        client.release(&reply?.id).await
    };
    // The slot comes free only after the bystander was served, so that happens while callers wait.
    let bystander = async {
        assert_bystander_is_served(stack).await;
        eventually("half are refused", async || answered.get() >= FLOOD / 2).await;
        assert_bystander_is_served(stack).await;
        stack.client.release(&held.id).await.unwrap();
    };
    let (replies, ()) = tokio::join!(join_all((0..FLOOD).map(call)), bystander);

    let refusals = Vec::from_iter(replies.iter().filter_map(|reply| reply.as_ref().err()));
    for refusal in &refusals {
        assert!(
            matches!(refusal.reason, Reason::QueueFull | Reason::PoolAtMax | Reason::PoolStarting),
            "{refusal}"
        );
    }
    assert!(refusals.iter().any(|refusal| refusal.reason == Reason::QueueFull));
    assert!(refusals.len() < FLOOD, "nobody who waited was served");
    stack.status("p", "has no waiter", |status| status["waiting"] == 0).await;
}
