//! Only silence times out, and a caller who is gone holds no slot.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Frame;
use tokio::io::AsyncWriteExt;
use tokio::time::sleep;
use warmpod_tests::cluster::run;

use super::stand_in::{Body, GRPC, Rig, Wire, piecemeal};
use super::*;

const TIMEOUT: &[&str] = &["--timeout", "8s"];
/// With a `step` after each, they outlast the timeout.
const PIECES: usize = 90;

async fn step() {
    sleep(seconds(1) / 10).await;
}

async fn trickle(wire: &mut Wire) {
    for _ in 0..PIECES {
        wire.send("x").await;
        step().await;
    }
}

#[tokio::test]
async fn a_slow_call_outlasts_the_timeout() {
    let upload = async {
        let rig = Rig::start(TIMEOUT).await;
        let (mut caller, mut pod) = rig.call("PUT", &format!("content-length: {PIECES}\r\n")).await;
        trickle(&mut caller).await;
        pod.until(&"x".repeat(PIECES)).await;
        pod.send("HTTP/1.1 204 No Content\r\n\r\n").await;
        assert_says(&caller.head().await, " 204 ");
    };
    let download = async {
        let rig = Rig::start(TIMEOUT).await;
        let (mut caller, mut pod) = rig.call("GET", "").await;
        pod.send(&format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", PIECES + 1)).await;
        trickle(&mut pod).await;
        // The pool is repeatable, and still the caller need not wait for the whole.
        assert_says(&caller.head().await, " 200 ");
        pod.send("!").await;
        assert_eq!(caller.until("!").await.len(), PIECES + 1);
    };
    let grpc = async {
        let rig = Rig::start(TIMEOUT).await;
        let pod = rig.serve_grpc(async |request| {
            let heard = request.collect().await.unwrap().to_bytes();
            ::http::Response::new(Full::new(heard).boxed())
        });
        let call = async {
            let (pieces, body) = piecemeal();
            let response = rig.http2(Method::POST, &[GRPC], body).await;
            for _ in 0..PIECES {
                pieces.unbounded_send(Frame::data(Bytes::from("x"))).unwrap();
                step().await;
            }
            drop(pieces);
            assert_eq!(response.await.collect().await.unwrap().to_bytes().len(), PIECES);
        };
        tokio::select! { never = pod => match never {}, () = call => {} }
    };
    tokio::join!(upload, download, grpc);
}

#[tokio::test]
async fn a_stalled_body_times_out_and_a_quiet_stream_does_not() {
    let rig = Rig::start(TIMEOUT).await;
    let chunked =
        |kind| format!("HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ntransfer-encoding: chunked\r\n\r\n");
    let (mut listener, mut teller) = rig.call("GET", "").await;
    teller.send(&chunked("text/event-stream; charset=utf-8")).await;
    listener.head().await;
    let (mut socket, mut pods_socket) = rig.socket().await;

    let (mut uploader, _pod) = rig.call("PUT", "content-length: 2\r\n").await;
    uploader.send("x").await;
    let mut downloads = Vec::new();
    for start in
        ["HTTP/1.1 200 OK\r\ncontent-length: 9999999\r\n\r\nx".into(), chunked("text/plain") + "1\r\nx\r\n"]
    {
        let (mut caller, mut pod) = rig.call("GET", "").await;
        pod.send(&start).await;
        assert_says(&caller.head().await, " 200 ");
        downloads.push((caller, pod));
    }
    uploader.assert_refused(504, "the request's body had not ended").await;
    for (mut caller, mut pod) in downloads {
        assert!(!caller.rest().await.ends_with("0\r\n\r\n"), "the body looks whole");
        pod.rest().await;
    }

    teller.send("4\r\nnews\r\n").await;
    listener.until("news").await;
    socket.send("hello").await;
    pods_socket.until("hello").await;
}

#[tokio::test]
async fn a_caller_that_stops_reading_loses_its_slot() {
    let rig = Rig::start(TIMEOUT).await;
    let response = rig.http2(Method::GET, &[], Body::default()).await;
    let (mut pod, _) = rig.arrival().await;
    pod.send("HTTP/1.1 200 OK\r\ncontent-length: 99999999999\r\n\r\n").await;
    let _unread = response.await;
    let flood = async { while pod.0.write_all(&[0; 1 << 16]).await.is_ok() {} };
    tokio::join!(tokio::time::timeout(PATIENCE, flood), rig.slots_are_freed()).0.unwrap();
}

#[tokio::test]
async fn a_socket_that_only_its_caller_closes_frees_its_slot() {
    let rig = Rig::start(TIMEOUT).await;
    let (mut caller, mut pod) = rig.socket().await;
    caller.0.shutdown().await.unwrap();
    assert_eq!(pod.rest().await, "");
    pod.send("last words").await;
    caller.until("last words").await;
    drop(caller);
    rig.slots_are_freed().await;
}

/// Loses every packet of one connection, as if its caller's machine were switched off.
struct Vanished(String, #[expect(dead_code, reason = "it must not be closed")] Wire);

impl Vanished {
    fn new(caller: Wire) -> Vanished {
        let (from, to) = (caller.0.local_addr().unwrap().port(), caller.0.peer_addr().unwrap().port());
        let rules = format!("tcp sport {from} tcp dport {to} drop; tcp sport {to} tcp dport {from} drop;");
        let table = format!("vanished{from}");
        run(
            "nft",
            &[&format!("table ip {table} {{ chain in {{ type filter hook input priority 0; {rules} }}; }}")],
        );
        Vanished(table, caller)
    }
}

impl Drop for Vanished {
    fn drop(&mut self) {
        run("nft", &["delete", "table", "ip", &self.0]);
    }
}

#[tokio::test]
async fn a_caller_that_vanishes_frees_its_slot() {
    let rig = Rig::start(&["--timeout", "1h"]).await;
    let (mut living, mut its_pod) = rig.socket().await;
    let ((quiet, mut quiet_pod), (told, mut telling_pod)) = (rig.socket().await, rig.socket().await);
    let (mut listener, mut events) = rig.call("GET", "").await;
    events.send("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n").await;
    listener.head().await;

    let _vanished = [quiet, told, listener].map(Vanished::new);
    telling_pod.send("news").await;
    events.send("news").await;
    tokio::join!(quiet_pod.rest(), telling_pod.rest(), events.rest());

    living.send("still here").await;
    its_pod.until("still here").await;
    drop((living, its_pod));
    rig.slots_are_freed().await;
}
