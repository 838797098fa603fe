//! The queue, as commits keep it.

use warmpod_model::PoolSpec;
use warmpod_model::grant::Loss;
use warmpod_model::request::{Priority, Request};

use crate::bed::spec;
use crate::calls::{batch, filled, keyed, propose, request};

fn low(holder: &str) -> Request {
    Request { priority: Priority::Low, ..request(holder) }
}

#[tokio::test]
async fn a_newcomer_cannot_take_the_pod_of_a_waiter_unless_that_place_has_lapsed() {
    let (bed, _) = filled(spec(1, 1)).await;
    let ticket = bed.join(&request("me")).await;
    assert!(!bed.commits_at_once(&propose(&bed.stock().await, request("me"), [0])).await);
    assert_eq!(bed.acquire(request("me"), None).await, Err(Loss::NotItsTurn));
    bed.sql("UPDATE waiters SET alive_until = 'epoch'").await;
    assert!(bed.commits_at_once(&propose(&bed.stock().await, request("me"), [0])).await);
    assert_eq!(bed.try_to_join(&request("me"), ticket, 0).await, ticket, "it gets its old place back");
    assert!(!bed.stock().await.queue.is_empty());
}

#[tokio::test]
async fn identities_take_turns_whoever_came_first() {
    let (bed, _) = filled(spec(1, 1)).await;
    let mut flood = Vec::new();
    for _ in 0..3 {
        flood.push(bed.join(&request("flood")).await);
    }
    let free_the_pod = || bed.sql("DELETE FROM leases");
    assert_eq!(
        bed.acquire(request("person"), None).await,
        Err(Loss::NotItsTurn),
        "the flood has had no turn yet"
    );
    bed.acquire(request("flood"), flood[0]).await.unwrap();
    free_the_pod().await;
    assert_eq!(bed.acquire(request("flood"), flood[2]).await, Err(Loss::NotItsTurn));
    bed.acquire(request("person"), None).await.unwrap();
    free_the_pod().await;
    assert_eq!(bed.acquire(request("person"), None).await, Err(Loss::NotItsTurn));
    bed.acquire(request("flood"), flood[1]).await.unwrap();
    assert_eq!(bed.number("SELECT count(*) FROM waiters").await, 1);
}

#[tokio::test]
async fn a_waiting_batch_keeps_a_pod_for_each_that_has_gone_past_it() {
    let (bed, _) = filled(spec(4, 9)).await;
    bed.join(&batch("job", 5, 5)).await;
    for _ in 0..2 {
        bed.acquire(request("person"), None).await.unwrap();
    }
    assert_eq!(bed.acquire(request("person"), None).await, Err(Loss::NotItsTurn));
}

#[tokio::test]
async fn low_priority_leaves_the_reserve_to_a_grant_that_takes_no_turn() {
    let (bed, _) = filled(PoolSpec { reserve: 2, ..spec(3, 3) }).await;
    let waiting = [bed.join(&low("job")).await, bed.join(&low("job")).await];
    bed.acquire(low("job"), waiting[0]).await.unwrap();
    assert_eq!(bed.acquire(low("job"), waiting[1]).await, Err(Loss::NotItsTurn));
    assert!(bed.commits_at_once(&propose(&bed.stock().await, request("person"), [0])).await);
}

#[tokio::test]
async fn two_waiters_with_one_key_are_demand_for_one_pod_and_leave_together() {
    let (bed, pool) = filled(spec(1, 9)).await;
    let call = keyed("k", request("me"));
    let (first, _) = (bed.join(&call).await, bed.join(&call).await);
    let waiting = async || bed.store().pool_state(&pool.uid).await.unwrap().unwrap().waiting;
    assert_eq!(waiting().await, 1);
    bed.acquire(call, first).await.unwrap();
    assert_eq!(waiting().await, 0);
}

#[tokio::test]
async fn a_full_queue_still_takes_an_identity_that_has_no_place() {
    let (bed, _) = filled(spec(0, 0)).await;
    let mut joined = Vec::new();
    for holder in ["flood", "flood", "flood", "person", "person"] {
        joined.push(bed.try_to_join(&request(holder), None, 2).await.is_some());
    }
    assert_eq!(joined, [true, true, false, true, false]);
}
