//! What a holder leaves in the agent itself, and how the next one looks for it.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use warmpod_client::Lease;
use warmpod_model::agent::{PORT_NAME, TOKEN_HEADER};

use crate::PATIENCE;

/// Each with whether it is rare.
pub const KINDS: [(&str, bool); 11] = [
    ("variables", false),
    ("watcher", false),
    ("watch-stream", false),
    ("tagged-command", false),
    ("terminal", false),
    ("half-upload", false),
    ("half-call", false),
    ("idle-connection", false),
    ("tunnel", false),
    ("closed-tunnel", false),
    ("stalled-download", true),
];

/// The program's kinds that these need.
pub const SERVERS: [(&str, &str); 2] = [("tunnel", "listeners"), ("closed-tunnel", "closing-server")];
const LISTENER_PORT: u16 = 7001;
const CLOSING_PORT: u16 = 7004;
const UPGRADE: &str = "connection: upgrade\r\nupgrade: tcp\r\n";
/// More than the buffers on the way hold.
const DOWNLOAD_BYTES: usize = 24 << 20;
const STREAM: &str = "content-type: application/connect+json\r\n";
/// The agent answers this once it has admitted the call and waits for the body.
const EXPECT: &str = "expect: 100-continue\r\n";

/// One lease's way to its agent.
pub struct Holder {
    http: reqwest::Client,
    address: String,
    token: String,
    mark: String,
    watcher: Option<Value>,
    connections: Vec<Connection>,
}

/// It stays open when its lease is released.
struct Connection {
    kind: String,
    stream: TcpStream,
    /// What would finish its call.
    rest: Vec<u8>,
}

impl Holder {
    pub fn new(lease: &Lease, mark: &str) -> Holder {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build();
        Holder {
            http: http.expect("the client's settings are valid"),
            address: lease.endpoints[PORT_NAME].clone(),
            token: lease.agent_token.clone(),
            mark: mark.into(),
            watcher: None,
            connections: Vec::new(),
        }
    }

    /// A call with no body is a GET.
    async fn call(&self, token: &str, path: &str, body: Option<&Value>) -> (StatusCode, Value) {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let request = self.http.request(method, format!("http://{}{path}", self.address));
        let request = body.into_iter().fold(request.header(TOKEN_HEADER, token), |it, body| it.json(body));
        let response = request.send().await.expect("the agent answers");
        (response.status(), response.json().await.unwrap_or_default())
    }

    /// What it finds of the earlier holder, whose connections get `patience` to turn out closed.
    pub async fn look(&self, earlier: Holder, variables: &Value, patience: Duration) -> Vec<String> {
        let mut findings = Vec::new();
        for connection in earlier.connections {
            findings.extend(connection.sign_of_life(patience).await);
        }
        let (status, found) = self.call(&self.token, "/envs", None).await;
        if (status, &found) != (StatusCode::OK, variables) {
            findings.push(format!("/envs gives {status} and {found}"));
        }
        let (status, found) = self.call(&self.token, "/process.Process/List", Some(&json!({}))).await;
        if status != StatusCode::OK || found["processes"].get(0).is_some() {
            findings.push(format!("List gives {status} and {found}"));
        }
        if let Some(watcher) = &earlier.watcher {
            let path = "/filesystem.Filesystem/GetWatcherEvents";
            let (status, found) = self.call(&self.token, path, Some(watcher)).await;
            if status != StatusCode::NOT_FOUND || found["message"] != "there is no watcher with that ID" {
                findings.push(format!("the earlier watcher gives {status} and {found}"));
            }
        }
        let (status, _) = self.call(&earlier.token, "/envs", None).await;
        if status != StatusCode::UNAUTHORIZED {
            findings.push(format!("the earlier token gives {status}"));
        }
        findings
    }

    pub async fn leave(&mut self, kind: &str) {
        let (start, mark) = ("POST /process.Process/Start", self.mark.clone());
        let sleep = json!({"cmd": "sleep", "args": ["600"], "envs": {"LEFT": mark}});
        let (request, awaited, rest) = match kind {
            // They came with the acquire.
            "variables" => return,
            "watcher" => {
                let order = json!({"path": "/tmp"});
                let (status, watcher) =
                    self.call(&self.token, "/filesystem.Filesystem/CreateWatcher", Some(&order)).await;
                assert_eq!(status, StatusCode::OK, "{watcher}");
                self.watcher = Some(watcher);
                return;
            }
            "watch-stream" => {
                let order = frame(json!({"path": "/tmp"}));
                (self.whole("POST /filesystem.Filesystem/WatchDir", STREAM, &order), r#"{"start""#, vec![])
            }
            "tagged-command" => {
                let order = frame(json!({"process": sleep, "tag": mark, "stdin": true}));
                (self.whole(start, STREAM, &order), r#"{"start""#, vec![])
            }
            "terminal" => {
                let order = frame(json!({"process": sleep, "pty": {"size": {"cols": 80, "rows": 24}}}));
                (self.whole(start, STREAM, &order), r#"{"start""#, vec![])
            }
            "half-upload" => {
                let line = format!("POST /files?path=/tmp/{mark}.upload");
                let headers = format!("content-type: application/octet-stream\r\n{EXPECT}");
                let mut request = self.whole(&line, &headers, mark.as_bytes());
                let rest = request.split_off(request.len() - 4);
                (request, "100 Continue", rest)
            }
            "half-call" => {
                let order =
                    frame(json!({"process": {"cmd": "touch", "args": [format!("/tmp/{mark}.late")]}}));
                let mut request = self.whole(start, &format!("{STREAM}{EXPECT}"), &order);
                let rest = request.split_off(request.len() - 4);
                (request, "100 Continue", rest)
            }
            "idle-connection" => {
                let request = self.whole("GET /envs", "", b"");
                (request.clone(), "200 OK", request)
            }
            "tunnel" => {
                (self.whole(&format!("GET /ports/{LISTENER_PORT}"), UPGRADE, b""), "101 Switching", vec![])
            }
            "closed-tunnel" => {
                let request = self.whole(&format!("GET /ports/{CLOSING_PORT}"), UPGRADE, b"");
                let mut stream = self.open(&request, "101 Switching").await;
                let end = tokio::time::timeout(PATIENCE, stream.read_to_end(&mut Vec::new())).await;
                assert!(matches!(end, Ok(Ok(_))), "the server has not closed the tunnel");
                return;
            }
            "stalled-download" => {
                let path = format!("/files?path=/tmp/{mark}.download");
                let upload = self.http.post(format!("http://{}{path}", self.address));
                let upload = upload.header("content-type", "application/octet-stream");
                let reply =
                    upload.header(TOKEN_HEADER, &self.token).body(vec![0; DOWNLOAD_BYTES]).send().await;
                reply.and_then(|reply| reply.error_for_status()).expect("the file is written");
                (self.whole(&format!("GET {path}"), "", b""), "200 OK", vec![])
            }
            _ => panic!("there is no kind {kind}"),
        };
        let opening = tokio::time::timeout(PATIENCE, self.open(&request, awaited)).await;
        let stream = opening.unwrap_or_else(|_| panic!("{kind}: the agent has not said {awaited}"));
        self.connections.push(Connection { kind: kind.into(), stream, rest });
    }

    /// A request's bytes, since no client stops halfway through one.
    fn whole(&self, line: &str, headers: &str, body: &[u8]) -> Vec<u8> {
        let (token, length) = (&self.token, body.len());
        let head = format!(
            "{line} HTTP/1.1\r\nhost: agent\r\n{TOKEN_HEADER}: {token}\r\ncontent-length: {length}\r\n{headers}\r\n"
        );
        [head.as_bytes(), body].concat()
    }

    async fn open(&self, request: &[u8], awaited: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).await.expect("the agent listens");
        stream.write_all(request).await.expect("the agent reads");
        let mut reply = Vec::with_capacity(1024);
        while !String::from_utf8_lossy(&reply).contains(awaited) {
            let count = stream.read_buf(&mut reply).await.expect("the agent answers");
            assert!(count > 0, "instead of {awaited}: {}", String::from_utf8_lossy(&reply));
        }
        stream
    }
}

impl Connection {
    async fn sign_of_life(mut self, patience: Duration) -> Option<String> {
        let _ = self.stream.write_all(&self.rest).await;
        let mut reply = Vec::new();
        let is_open = tokio::time::timeout(patience, self.stream.read_to_end(&mut reply)).await.is_err();
        let is_served = reply.len() > DOWNLOAD_BYTES - 4096
            || !self.rest.is_empty() && String::from_utf8_lossy(&reply).contains("200 OK");
        (is_open || is_served)
            .then(|| format!("the earlier {} is {}", self.kind, if is_served { "served" } else { "open" }))
    }
}

/// A message of a Connect stream.
fn frame(message: Value) -> Vec<u8> {
    let text = message.to_string();
    [&[0][..], &(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
}
