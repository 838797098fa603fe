//! What HTTP asks of a gateway, seen on the wire.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame};

use super::stand_in::{Body, Rig, piecemeal};
use super::*;

const EMPTY: &str = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// The head of the request as the pod gets it.
async fn passed_on(rig: &Rig, request: &str) -> String {
    let mut caller = rig.send(request).await;
    let (mut pod, head) = rig.arrival().await;
    pod.send(EMPTY).await;
    assert_says(&caller.head().await, " 200 ");
    head
}

#[tokio::test]
async fn a_request_reaches_its_pod_with_one_host_and_clear_framing() {
    let rig = Rig::start(&[]).await;
    let head = passed_on(&rig, "GET http://user@target:1/a?b HTTP/1.1\r\nhost: other\r\n\r\n").await;
    assert_says(&head, "GET /a?b HTTP/1.1\r\nhost: target:1\r\n");
    assert_says(&passed_on(&rig, "OPTIONS * HTTP/1.1\r\nhost: h\r\n\r\n").await, "OPTIONS * HTTP/1.1");
    assert_says(&passed_on(&rig, "POST / HTTP/1.1\r\nhost: h\r\n\r\n").await, "content-length: 0");
    let head = passed_on(&rig, "GET / HTTP/1.0\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n").await;
    assert!(head.contains("host: 127.0.0.1:") && !head.contains("upgrade"), "{head}");
}

#[tokio::test]
async fn a_message_that_could_be_misread_is_not_passed_on() {
    let rig = Rig::start(&["--timeout", "10s"]).await;
    rig.send("GET / HTTP/1.1\r\nhost: a\r\nhost: b\r\n\r\n")
        .await
        .assert_refused(400, "host has several")
        .await;
    let coded = "transfer-encoding: gzip, chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n";
    rig.send(&format!("PUT / HTTP/1.1\r\nhost: h\r\n{coded}"))
        .await
        .assert_refused(400, "transfer-encoding")
        .await;
    let (mut caller, mut pod) = rig.call("GET", "").await;
    pod.send(&format!("HTTP/1.1 200 OK\r\n{coded}")).await;
    caller.assert_refused(502, "transfer-encoding").await;
}

#[tokio::test]
async fn continue_and_trailers_pass_over_http1() {
    let rig = Rig::start(&[]).await;
    let (framing, chunks) =
        ("transfer-encoding: chunked\r\ntrailer: sum\r\n", "1\r\nx\r\n0\r\nsum: 1\r\n\r\n");
    let (mut caller, mut pod) =
        rig.call("PUT", &format!("expect: 100-continue\r\nte: trailers\r\n{framing}")).await;
    assert_says(&caller.head().await, " 100 ");
    caller.send(chunks).await;
    assert_eq!(pod.head().await, chunks);
    // The length must not count beside the chunks.
    pod.send(&format!(
        "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 9\r\n{framing}\r\n{chunks}"
    ))
    .await;
    let head = caller.head().await;
    assert!(head.contains(" 200 ") && !head.contains("content-length"), "{head}");
    assert_eq!(caller.head().await, chunks);
}

#[tokio::test]
async fn trailers_after_a_body_of_known_length_reach_the_pod() {
    let (rig, (pieces, body)) = (Rig::start(&[]).await, piecemeal());
    let trailers = ::http::HeaderMap::from_iter([("sum".parse().unwrap(), 1.into())]);
    for frame in [Frame::data(Bytes::from("x")), Frame::trailers(trailers)] {
        pieces.unbounded_send(frame).unwrap();
    }
    let _response = rig.http2(Method::PUT, &[("content-length", "1"), ("trailer", "sum")], body).await;
    let (mut pod, head) = rig.arrival().await;
    assert!(head.contains("chunked") && !head.contains("content-length"), "{head}");
    assert_eq!(pod.head().await, "1\r\nx\r\n0\r\nsum: 1\r\n\r\n");
}

#[tokio::test]
async fn a_response_that_has_no_body_gets_none_over_http2() {
    let rig = Rig::start(&[]).await;
    let refused = rig.http2(Method::HEAD, &[("warmpod-port", "none")], Body::default()).await.await;
    assert_eq!((refused.status().as_u16(), refused.is_end_stream()), (400, true));
    for (method, status, has_length) in
        [(Method::HEAD, 200, true), (Method::GET, 304, true), (Method::GET, 204, false)]
    {
        let response = rig.http2(method, &[], Body::default()).await;
        let (mut pod, _) = rig.arrival().await;
        pod.send(&format!("HTTP/1.1 {status} So\r\nconnection: close\r\ncontent-length: 5\r\n\r\n")).await;
        let response = response.await;
        assert_eq!(
            (response.status().as_u16(), response.headers().contains_key("content-length")),
            (status, has_length)
        );
        assert_eq!(response.collect().await.unwrap().to_bytes(), "");
    }
    rig.slots_are_freed().await;
}
