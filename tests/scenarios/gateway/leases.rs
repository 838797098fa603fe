//! Calls on a lease that the caller holds.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Frame;

use super::stand_in::{GRPC, Rig, piecemeal};
use super::*;
use crate::holders::stand_in::ending_in;

#[test]
fn use_keeps_a_lease_alive_and_only_its_holders_does() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"max": 1, "sharing": {"slots": 4}})).await;
        let (_gateway, admin) = start(stack, PATIENT).await;
        let alice =
            Caller { token: stack.kubernetes.caller("alice", &["create"], &["p"]).await, ..admin.clone() };
        eventually("the gateway knows of the role", async || alice.check(pool("p")).await.is_ok()).await;
        let client = stack.client_of(0, &alice.token);
        let acquire = async || {
            until("the role is in force", async || {
                client.acquire("p", patiently().ttl(seconds(12))).await.ok()
            })
            .await
        };
        let has_expired =
            async |lease: &Lease| client.get(&lease.id).await.unwrap().state() == State::Expired;

        let (called, connected) = (acquire().await, acquire().await);
        let socket = alice.socket(("warmpod-lease", &connected.id)).await;
        let use_both = async || {
            alice.echo(("warmpod-lease", &called.id), "").await;
            assert!(!has_expired(&connected).await);
        };
        use_both().await;
        let unused = acquire().await;
        eventually("a lease that only a stranger calls expires", async || {
            use_both().await;
            assert_refused(admin.get(("warmpod-lease", &unused.id), "/"), 403, "FORBIDDEN", "does not hold")
                .await;
            has_expired(&unused).await
        })
        .await;
        throughout(seconds(2), use_both).await;

        drop(socket);
        eventually("they expire without use", async || {
            has_expired(&called).await && has_expired(&connected).await
        })
        .await;
    });
}

#[tokio::test]
async fn a_call_without_a_token_is_renewed_as_the_gateway_and_not_as_an_earlier_caller() {
    let rig = Rig::start(&[]).await;
    for (header, renewer, ttl) in
        [("authorization: Bearer alice\r\n", "Bearer alice", 1800), ("", "Bearer gateway", 900)]
    {
        let _open = rig.call("GET", &format!("warmpod-lease: a\r\n{header}")).await;
        // A shorter ttl ends the pause between renewals.
        rig.lease.lock().as_mut().unwrap().ttl = Some(seconds(ttl).into());
        eventually(&format!("it renews with {renewer}"), async || *rig.renewed_with.lock() == renewer).await;
    }
}

#[tokio::test]
async fn a_response_warns_of_its_leases_last_end() {
    let rig = Rig::start(&[]).await;
    let warning = async || {
        let (mut caller, mut pod) = rig.call("GET", "warmpod-lease: a\r\n").await;
        pod.send("HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n").await;
        let head = caller.head().await;
        let value = head.lines().find_map(|line| line.strip_prefix("warmpod-lease-ends-in: "))?;
        Some(humantime::parse_duration(value).unwrap())
    };
    assert_eq!(warning().await, None);
    rig.lease.lock().as_mut().unwrap().max_expires_at = ending_in(200).max_expires_at;
    assert!((seconds(1)..=seconds(200)).contains(&until("it warns", warning).await));
}

#[tokio::test]
async fn a_grpc_caller_can_send_nothing_more_once_its_lease_has_ended() {
    let (rig, (calls, mut arrived)) = (Rig::start(&[]).await, mpsc::unbounded());
    let pod = rig.serve_grpc(move |request| {
        let (replies, body) = piecemeal();
        calls.unbounded_send((request, replies)).unwrap();
        std::future::ready(::http::Response::builder().header(GRPC.0, GRPC.1).body(body).unwrap())
    });
    let call = async {
        let (pieces, body) = piecemeal();
        let response = rig.http2(Method::POST, &[GRPC, ("warmpod-lease", "a")], body).await.await;
        let (mut request, replies) = arrived.next().await.unwrap();
        // The caller leaves these unread, which must not keep its way to the pod open.
        replies.unbounded_send(Frame::data(Bytes::from(vec![0; 8 << 20]))).unwrap();
        pieces.unbounded_send(Frame::data(Bytes::from("in time"))).unwrap();
        request.frame().await.unwrap().unwrap();
        rig.lease.lock().as_mut().unwrap().set_state(State::Released);
        let next = tokio::time::timeout(PATIENCE, request.frame()).await.expect("the request is cut off");
        assert!(matches!(next, Some(Err(_))), "{next:?}");
        assert_eq!(response.collect().await.unwrap().trailers().unwrap()["grpc-status"], "9");
    };
    tokio::select! { never = pod => match never {}, () = call => {} }
}

#[tokio::test]
async fn a_refusal_of_the_gateways_token_is_not_put_down_to_the_caller() {
    let rig = Rig::start(&[]).await;
    *rig.lease.lock() = Err(Reason::Unauthenticated);
    for to in [pool("p"), ("warmpod-lease", "a")] {
        assert_refused(rig.caller.get(to, "/"), 500, "INTERNAL", "the proxy may not").await;
    }
}
