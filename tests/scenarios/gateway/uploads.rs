//! An answer that comes before the request's end reaches the caller, even one who reads nothing until it has sent all.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame};
use tokio::io::AsyncReadExt;

use super::stand_in::{Body, GRPC, Rig, piecemeal};
use super::*;

/// More than the kernels' buffers hold.
const LARGE: usize = 40 << 20;

#[tokio::test]
async fn a_pods_early_refusal_reaches_the_caller() {
    let (rig, body) = (Rig::start(&["--timeout", "1h"]).await, "x".repeat(LARGE));
    // Whether a write or a read first meets the pod's reset is a matter of chance.
    for closes in [true; 8].into_iter().chain([false]) {
        let (mut caller, mut pod) = rig.call("PUT", &format!("content-length: {LARGE}\r\n")).await;
        let refuse = async {
            pod.0.read_exact(&mut vec![0; 1 << 20]).await.unwrap();
            pod.send("HTTP/1.1 403 Forbidden\r\ncontent-length: 7\r\n\r\nno room").await;
            (!closes).then_some(pod)
        };
        let (_, _pod) = tokio::join!(caller.send(&body), refuse);
        assert_says(&caller.until("no room").await, " 403 ");
    }
    rig.slots_are_freed().await;
}

#[tokio::test]
async fn a_pod_that_accepts_an_upload_early_gets_all_of_it() {
    let rig = Rig::start(&[]).await;
    let (mut caller, mut pod) = rig.call("PUT", "content-length: 8\r\n").await;
    pod.send("HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n").await;
    assert_says(&caller.head().await, " 202 ");
    // It would take the same lease, if that were free.
    drop(rig.call("PUT", "content-length: 8\r\n").await);
    caller.send("the rest").await;
    pod.until("the rest").await;
    rig.slots_are_freed().await;
}

#[tokio::test]
async fn an_accepted_upload_that_has_left_its_caller_still_reaches_a_slow_pod_whole() {
    let rig = Rig::start(&["--timeout", "1h", "--replay-limit", "64Mi"]).await;
    let (body, length) = ("x".repeat(LARGE), format!("content-length: {LARGE}\r\n"));
    // Only in a repeat is it certain that the gateway has read all of a body, and cannot yet have sent it.
    let (mut caller, mut first) = rig.call("PUT", &length).await;
    let mut arrived = vec![0; LARGE];
    tokio::join!(caller.send(&body), first.0.read_exact(&mut arrived)).1.unwrap();
    first.send("not HTTP\r\n\r\n").await;

    let (mut pod, _) = rig.arrival().await;
    pod.send("HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n").await;
    assert_says(&caller.head().await, " 202 ");
    // It would close the connection, if it found that among the spares.
    drop(rig.call("PUT", &length).await);
    assert_eq!(pod.rest().await.len(), LARGE);
    rig.slots_are_freed().await;
}

#[tokio::test]
async fn an_upload_over_the_limit_is_told_the_limit() {
    let (rig, body) = (Rig::start(&["--max-request-size", "1Mi"]).await, "x".repeat(LARGE));
    let announced = format!("PUT / HTTP/1.1\r\nhost: h\r\ncontent-length: {LARGE}\r\n");
    let limit = "limit of 1048576 bytes";
    rig.send(&format!("{announced}\r\n{body}")).await.assert_refused(413, limit).await;
    // Not 100, which would have the caller send it all.
    rig.send(&format!("{announced}expect: 100-continue\r\n\r\n")).await.assert_refused(413, limit).await;

    let (mut caller, mut pod) = rig.call("PUT", "transfer-encoding: chunked\r\n").await;
    let chunks = format!("{LARGE:x}\r\n{body}\r\n0\r\n\r\n");
    let (_, arrived) = tokio::join!(caller.send(&chunks), pod.rest());
    assert!(!arrived.ends_with("0\r\n\r\n"), "the pod takes a part for the whole");
    caller.assert_refused(413, limit).await;
}

#[tokio::test]
async fn a_grpc_refusal_passes_as_trailers_only_while_the_caller_still_sends() {
    let rig = Rig::start(&[]).await;
    let refusal = || ::http::Response::builder().header(GRPC.0, GRPC.1).header("grpc-status", "7");
    let pod = rig.serve_grpc(move |_| std::future::ready(refusal().body(Body::default()).unwrap()));
    let call = async {
        let (pieces, body) = piecemeal();
        pieces.unbounded_send(Frame::data(Bytes::from(vec![0; LARGE]))).unwrap();
        let response = rig.http2(Method::POST, &[GRPC], body).await.await;
        assert_eq!(response.headers()["grpc-status"], "7");
        assert!(response.is_end_stream());
        assert!(response.collect().await.unwrap().trailers().is_none());
        rig.slots_are_freed().await;
    };
    tokio::select! { never = pod => match never {}, () = call => {} }
}
