use bytes::Bytes;
use warmpod_model::Hook;

use super::*;
use crate::hook::{Message, post};

/// What the pod's history is told, and what the caller is told beyond that.
async fn refusal(address: SocketAddr) -> (String, String) {
    let hook =
        Hook { port: address.port(), path: "/lease?a=secret".into(), timeout: Duration::from_secs(30) };
    let message = Message { lease: "lease", after: None, signature: None, payload: Bytes::new() };
    let Err(failure) = post(address, "the-uid", false, &hook, message).await else {
        panic!("the hook passed")
    };
    let why = failure.message.strip_prefix(&format!("POST /lease on {address}: ")).unwrap();
    (why.into(), failure.for_caller().strip_prefix(&failure.message).unwrap().into())
}

#[tokio::test]
async fn only_the_caller_hears_a_refusals_body_and_as_one_line() {
    let head = "HTTP/1.1 400 secret\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbad\n\r\n9\r\n\x1b[secret\n\r\n0\r\n\r\n";
    let told = refusal(server(head, "").await).await;
    assert_eq!(told, ("status 400 Bad Request".into(), ": bad  [secret".into()));
    assert_eq!(refusal(server("HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n", "").await).await.1, "");
}

#[tokio::test]
async fn of_an_endless_body_the_caller_hears_the_start() {
    let (_, excerpt) = refusal(server("HTTP/1.1 500 Oops\r\n\r\n", "😀").await).await;
    assert_eq!(excerpt, format!(": {}…", "😀".repeat(299)));
}

#[tokio::test]
async fn a_body_that_stalls_or_breaks_off_loses_neither_its_status_nor_its_start() {
    const REPLY: &str = "HTTP/1.1 503 Busy\r\nContent-Length: 99\r\n\r\nno disk";
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let stalling = listener.local_addr().unwrap();
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        assert_ne!(stream.read(&mut [0; 1024]).await.unwrap(), 0);
        stream.write_all(REPLY.as_bytes()).await.unwrap();
        stream.read_to_end(&mut Vec::new()).await
    });
    for address in [stalling, server(REPLY, "").await] {
        assert_eq!(refusal(address).await, ("status 503 Service Unavailable".into(), ": no disk".into()));
    }
}

#[tokio::test]
async fn another_pods_body_reaches_nobody() {
    let (why, excerpt) =
        refusal(server("HTTP/1.1 409 No\r\nWarmpod-Pod-Uid: other\r\n\r\nsecret", "").await).await;
    assert!(why.contains("another pod answered") && excerpt.is_empty(), "{why}{excerpt}");
}
