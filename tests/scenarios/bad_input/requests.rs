use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use proptest::collection::{btree_map, vec};
use proptest::prelude::{Just, Strategy, any, prop_oneof};
use proptest::sample::select;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::{Code, Status};

use super::*;

const MEBIBYTE: usize = 1 << 20;
const FIELDS: &[&str] =
    &["key", "wait", "ttl", "labels", "annotations", "payload", "payloadBase64", "message"];
const QUERY_FIELDS: &[&str] = &["pageSize", "pageToken", "all", "discard", "ttl", "key", "x"];
const METHODS: &[&str] = &[
    "Acquire",
    "Renew",
    "Release",
    "Report",
    "Get",
    "Watch",
    "ListPools",
    "ListPods",
    "ListLeases",
    "ListEvents",
];

#[test]
fn a_malformed_or_oversized_request_gets_a_clear_refusal_and_harms_no_lease() {
    QUIET.run(async |stack| {
        let allowing =
            json!({"warm": 0, "max": 0, "onLease": {}, "lease": {"metadataPrefixes": ["example.com/"]}});
        tokio::join!(fill_bystander(stack), stack.apply("empty", allowing));
        let (held, ended) = (stack.acquire("bystander").await, stack.acquire("bystander").await);
        stack.client.release(&ended.id).await.unwrap();
        let peaks = Peaks::of(stack);

        send_http(stack, &ended.id).await;
        send_grpc(stack, &ended.id).await;
        send_bytes(stack).await;
        send_oversized(stack).await;

        peaks.assert_bounded(stack);
        assert_eq!(stack.lease(&held).await.expires_at, held.expires_at);
        assert_eq!(stack.lease(&held).await.state(), State::Active);
        assert_eq!(stack.lease(&ended).await.state(), State::Released);
        assert_bystander_is_served(stack).await;
    });
}

fn escape(text: &str) -> String {
    text.bytes()
        .map(
            |byte| {
                if byte.is_ascii_alphanumeric() { char::from(byte).into() } else { format!("%{byte:02X}") }
            },
        )
        .collect()
}

fn body() -> impl Strategy<Value = Vec<u8>> {
    let valid = json!({"key": "k", "wait": "0s", "ttl": "1m", "labels": {"example.com/a": "b"}});
    prop_oneof![
        5 => btree_map(select(FIELDS), junk::json(), 1..3).prop_map(|fields| json!(fields).to_string().into()),
        1 => junk::json().prop_map(|value| value.to_string().into()),
        1 => junk::damaged(valid.to_string().into()),
        1 => select(&["[", "{\"a\":"][..]).prop_map(|open| format!("{{\"payload\":{}", open.repeat(2000)).into()),
    ]
}

/// Whatever is sent, the reply is a success, or an error with a reason that blames the request.
async fn send_http(stack: &Stack, ended: &str) {
    let routes = vec![
        (Method::POST, "/pools/{pool}/leases"),
        (Method::POST, "/pools/{pool}/leases"),
        (Method::POST, "/leases/{id}/renew"),
        (Method::POST, "/leases/{id}/report"),
        (Method::DELETE, "/leases/{id}"),
        (Method::GET, "/leases/{id}/watch"),
        (Method::GET, "/pools/{pool}/leases"),
        (Method::GET, "/pools/{pool}/events"),
        (Method::GET, "/pods/{pool}/events"),
        (Method::GET, "/pods"),
        (Method::PUT, "/pools"),
    ];
    let query =
        (select(QUERY_FIELDS), junk::text()).prop_map(|(name, text)| format!("?{name}={}", escape(&text)));
    let input = prop_oneof![3 => (Just(String::new()), body()), 1 => (query, Just(Vec::new()))];
    let name = proptest::option::weighted(0.2, junk::text().prop_map(|text| escape(&text)));
    let mut reasons = BTreeSet::new();
    for case in cases(400, (select(routes), name, input)) {
        let ((method, route), name, (query, body)) = case.clone();
        let path = route.replace("{pool}", name.as_deref().unwrap_or("bystander"));
        let path = path.replace("{id}", name.as_deref().unwrap_or(ended));
        let response = stack.http(method, &format!("{path}{query}")).body(body).send().await.unwrap();
        let (status, text) = (response.status(), response.text().await.unwrap());
        if !status.is_success() {
            let error = serde_json::from_str::<Value>(&text).unwrap_or_default()["error"].take();
            let explained =
                error["message"].as_str().is_some_and(|message| (1..2000).contains(&message.len()));
            assert!(status.is_client_error() && explained, "{status} {} for {}", show(&text), show(&case));
            reasons.insert(error["reason"].as_str().unwrap().to_owned());
        }
    }
    for reason in ["INVALID_ARGUMENT", "POOL_NOT_FOUND", "LEASE_NOT_FOUND", "METHOD_NOT_ALLOWED"] {
        assert!(reasons.contains(reason), "no case led to {reason}");
    }
}

fn frame(message: &[u8]) -> Vec<u8> {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat()
}

/// Sends any bytes as the body of a gRPC call.
async fn call(stack: &Stack, method: &str, body: Vec<u8>) -> Status {
    let handshake =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(dial(stack).await));
    let (mut sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    let request = ::http::Request::post(format!("{}/warmpod.v1.Leases/{method}", stack.urls[0]))
        .header("content-type", "application/grpc")
        .header("authorization", format!("Bearer {}", stack.token));
    let reply = async {
        let (head, body) = sender
            .send_request(request.body(Full::new(Bytes::from(body))).unwrap())
            .await
            .unwrap()
            .into_parts();
        match Status::from_header_map(&head.headers) {
            Some(status) => status,
            None => Status::from_header_map(body.collect().await.unwrap().trailers().unwrap()).unwrap(),
        }
    };
    tokio::time::timeout(PATIENCE, reply).await.expect("the call ends")
}

async fn send_grpc(stack: &Stack, ended: &str) {
    // A later field overrides an earlier one, so most cases get past the namespace and the name.
    let aimed = |method: &str, junk: &[u8]| {
        let name = if method == "Acquire" || method.starts_with("List") { "bystander" } else { ended };
        let name = if method == "ListPools" { Vec::new() } else { junk::field(2, name.as_bytes()) };
        [junk, &junk::field(1, stack.namespace().as_bytes()), &name].concat()
    };
    for case in cases(200, (select(METHODS), junk::protobuf(), proptest::bool::weighted(0.8))) {
        let (method, junk, aim) = &case;
        let status = call(stack, method, frame(&if *aim { aimed(method, junk) } else { junk.clone() })).await;
        // gRPC itself prescribes INTERNAL for a message that cannot be decoded.
        let undecodable = status.code() == Code::Internal && status.message().contains("failed to decode");
        let blames_request = matches!(
            status.code(),
            Code::Ok
                | Code::PermissionDenied
                | Code::InvalidArgument
                | Code::NotFound
                | Code::FailedPrecondition
        );
        assert!(undecodable || blames_request, "{status} for {}", show(&case));
    }
    let get = frame(&aimed("Get", &[]));
    for body in cases(50, junk::damaged(get)) {
        let error = warmpod_client::Error::from(call(stack, "Get", body.clone()).await);
        assert_ne!(error.reason, Reason::Internal, "{error} for {body:?}");
    }

    let pairs = || btree_map(junk::text(), junk::text(), 0..3);
    for case in cases(100, (junk::text(), pairs(), pairs(), select(&[0, 10, 65_537][..]))) {
        let mut options = at_once().key(&case.0).payload(vec![0xff; case.3]);
        (options.labels, options.annotations) = (case.1.clone(), case.2.clone());
        let error = stack.client.acquire("empty", options).await.unwrap_err();
        let as_expected = error.reason == Reason::InvalidArgument
            || error.reason == if case.3 > 65_536 { Reason::RequestTooLarge } else { Reason::PoolAtMax };
        assert!(as_expected && error.message.len() < 2000, "{} for {}", show(&error), show(&case));
    }
}

/// Returns what came back before the server hung up, which it must do once the client has finished.
async fn exchange(stack: &Stack, request: &[u8]) -> String {
    let (mut socket, mut reply) = (dial(stack).await, Vec::new());
    let talk = async {
        // The server may hang up at any point.
        drop(socket.write_all(request).await);
        drop(socket.shutdown().await);
        drop(socket.read_to_end(&mut reply).await);
    };
    tokio::time::timeout(PATIENCE, talk).await.unwrap_or_else(|_| panic!("no end to {}", show(&request)));
    String::from_utf8_lossy(&reply).into()
}

async fn send_bytes(stack: &Stack) {
    let valid = b"POST /v1/namespaces/a/pools/b/leases HTTP/1.1\r\nhost: c\r\ntransfer-encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n";
    let noise = || vec(any::<u8>(), 0..200);
    let after_preface = noise().prop_map(|noise| [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &noise].concat());
    for request in cases(200, prop_oneof![junk::damaged(valid.into()), noise(), after_preface]) {
        let reply = exchange(stack, &request).await;
        assert!(!reply.starts_with("HTTP/") || reply[9..].starts_with('4'), "{reply} for {}", show(&request));
    }
}

async fn send_oversized(stack: &Stack) {
    let body = json!({"key": "k".repeat(256 * 1024)}).to_string();
    let response = stack.http(Method::POST, "/pools/bystander/leases").body(body).send().await.unwrap();
    assert_eq!(response.status(), 413);
    assert_says(&response.text().await.unwrap(), "REQUEST_TOO_LARGE");
    let error = stack.client.acquire("bystander", at_once().payload(vec![0; MEBIBYTE])).await.unwrap_err();
    assert_eq!(error.reason, Reason::RequestTooLarge);
    // It is refused by the length that it claims.
    assert_eq!(call(stack, "Acquire", vec![0, 0xff, 0xff, 0xff, 0xff, 0]).await.code(), Code::OutOfRange);

    let chunk = format!("{MEBIBYTE:x}\r\n{}\r\n", " ".repeat(MEBIBYTE));
    let endless = [
        (acquire_head(stack, "transfer-encoding: chunked\r\n"), chunk),
        (acquire_head(stack, "content-length: 1000000000000\r\n"), " ".repeat(MEBIBYTE)),
        (acquire_head(stack, "x: y") + "endless: ", "x".repeat(MEBIBYTE)),
    ];
    for (start, more) in endless {
        let (mut socket, mut sent) = (dial(stack).await, 0);
        socket.write_all(start.as_bytes()).await.unwrap();
        while tokio::time::timeout(PATIENCE, socket.write_all(more.as_bytes())).await.unwrap().is_ok() {
            sent += 1;
            assert!(sent < 100, "the server has taken {sent} MiB of one request");
        }
    }
}
