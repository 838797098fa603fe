//! A gateway whose pod and lease API the test plays itself, so that it decides every byte and its time.

use std::convert::Infallible;
use std::process::Command;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::client::conn::http2::SendRequest;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::*;
use crate::holders::stand_in::{ending_in, respond};

pub type Body = BoxBody<Bytes, Infallible>;
pub type Pieces = mpsc::UnboundedSender<Frame<Bytes>>;

pub const GRPC: (&str, &str) = ("content-type", "application/grpc");

pub struct Rig {
    pub caller: Caller,
    /// What the lease API says of every lease. An error is its answer to every call.
    pub lease: Arc<Mutex<Result<Lease, Reason>>>,
    /// The `authorization` of the latest renewal. The gateway's own token is `gateway`.
    pub renewed_with: Arc<Mutex<String>>,
    gateway: Process,
    pod: TcpListener,
    _folder: TempDir,
}

/// One end of a connection.
pub struct Wire(pub TcpStream);

fn serve_http2<F, B>(stream: TcpStream, handle: impl Fn(::http::Request<Incoming>) -> F + Send + 'static)
where
    F: Future<Output = ::http::Response<B>> + Send + 'static,
    B: hyper::body::Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let service = service_fn(move |request| futures::FutureExt::map(handle(request), Ok::<_, Infallible>));
    let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
}

async fn serve_leases(
    listener: TcpListener,
    lease: Arc<Mutex<Result<Lease, Reason>>>,
    renewed_with: Arc<Mutex<String>>,
) {
    loop {
        let (lease, renewed_with) = (lease.clone(), renewed_with.clone());
        serve_http2(listener.accept().await.unwrap().0, move |request| {
            if request.uri().path().contains("/Renew") {
                *renewed_with.lock() = request.headers()["authorization"].to_str().unwrap().into();
            }
            let is_list = request.uri().path().contains("/List");
            std::future::ready(respond(&if is_list {
                Err(Reason::RouteNotFound)
            } else {
                lease.lock().clone()
            }))
        });
    }
}

/// A body that is sent piece by piece, and ends when its sender is dropped.
pub fn piecemeal() -> (Pieces, Body) {
    let (pieces, frames) = mpsc::unbounded();
    (pieces, BodyExt::boxed(StreamBody::new(frames.map(Ok))))
}

impl Rig {
    /// Calls go to the repeatable pool `p`, unless they name a lease.
    pub async fn start(flags: &[&str]) -> Rig {
        let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (pod, api, folder) = (bind().await, bind().await, TempDir::new().unwrap());
        let lease = Lease {
            namespace: "default".into(),
            pool: "p".into(),
            address: pod.local_addr().unwrap().to_string(),
            shared: true,
            repeatable: true,
            ..ending_in(3600)
        };
        let (address, admin_port) = (format!("127.0.0.1:{}", free_port()), free_port());
        let mut command = Command::new(binary("warmpod"));
        command.args(["serve", "gateway", "--auth", "none", "--namespace", "default", "--pool", "p"]);
        command.args(["--listen", &address, "--admin-listen", &format!("127.0.0.1:{admin_port}")]);
        command.args(["--lease-idle", "100ms", "--connect-timeout", "1m"]).args(flags);
        command.env("WARMPOD_URL", api.local_addr().unwrap().to_string()).env("WARMPOD_TOKEN", "gateway");
        let (lease, renewed_with) = (Arc::new(Mutex::new(Ok(lease))), Arc::<Mutex<String>>::default());
        tokio::spawn(serve_leases(api, lease.clone(), renewed_with.clone()));
        let gateway = Process::new("gateway".into(), command, folder.path(), admin_port);
        gateway.start().await;
        let channel = Channel::from_shared(format!("http://{address}")).unwrap().connect_lazy();
        let caller = Caller { address, token: "any".into(), channel };
        Rig { caller, lease, renewed_with, gateway, pod, _folder: folder }
    }

    pub async fn send(&self, bytes: &str) -> Wire {
        let mut caller = Wire(TcpStream::connect(&self.caller.address).await.unwrap());
        caller.send(bytes).await;
        caller
    }

    /// The pod's end of the next connection, and the head of its request.
    pub async fn arrival(&self) -> (Wire, String) {
        let mut pod = Wire(timeout(PATIENCE, self.pod.accept()).await.expect("the pod is called").unwrap().0);
        let head = pod.head().await;
        (pod, head)
    }

    /// Sends the start of an HTTP/1.1 request, and returns the caller's end and the pod's.
    pub async fn call(&self, method: &str, headers: &str) -> (Wire, Wire) {
        let caller = self.send(&format!("{method} / HTTP/1.1\r\nhost: h\r\n{headers}\r\n")).await;
        (caller, self.arrival().await.0)
    }

    pub async fn socket(&self) -> (Wire, Wire) {
        let upgrade = "connection: upgrade\r\nupgrade: websocket\r\n";
        let (mut caller, mut pod) = self.call("GET", upgrade).await;
        pod.send(&format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\n")).await;
        assert_says(&caller.head().await, " 101 ");
        (caller, pod)
    }

    /// Starts a call over HTTP/2, on a connection of its own.
    pub async fn http2(
        &self,
        method: Method,
        headers: &[(&str, &str)],
        body: Body,
    ) -> impl Future<Output = ::http::Response<Incoming>> + use<> {
        let stream = TokioIo::new(TcpStream::connect(&self.caller.address).await.unwrap());
        let (mut sender, driver): (SendRequest<Body>, _) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(driver);
        let request = ::http::Request::builder().method(method).uri("http://h/");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = sender.send_request(request.body(body).unwrap());
        async move {
            let _keeps_the_connection = sender;
            timeout(PATIENCE, response).await.expect("no call hangs").unwrap()
        }
    }

    /// From now on the pod speaks HTTP/2, for as long as this is polled.
    pub async fn serve_grpc<F>(&self, handle: impl Fn(Incoming) -> F + Clone + Send + 'static) -> Infallible
    where
        F: Future<Output = ::http::response::Response<Body>> + Send + 'static,
    {
        loop {
            let handle = handle.clone();
            serve_http2(self.pod.accept().await.unwrap().0, move |request| handle(request.into_body()));
        }
    }

    pub async fn slots_are_freed(&self) {
        let is_free = |metrics: String| metrics.lines().any(|line| line == "warmpod_proxy_leases 0.0");
        eventually("every lease is back", async || self.gateway.admin("metrics").await.is_some_and(is_free))
            .await;
    }
}

impl Wire {
    pub async fn send(&mut self, bytes: &str) {
        timeout(PATIENCE, self.0.write_all(bytes.as_bytes())).await.expect("the other end reads").unwrap();
    }

    /// Reads up to the end of `part`, and no further.
    pub async fn until(&mut self, part: &str) -> String {
        let mut text = String::new();
        while !text.ends_with(part) {
            let byte = timeout(PATIENCE, self.0.read_u8()).await;
            text.push(
                byte.ok().and_then(Result::ok).unwrap_or_else(|| panic!("no {part:?} in {text:?}")).into(),
            );
        }
        text
    }

    pub async fn head(&mut self) -> String {
        self.until("\r\n\r\n").await
    }

    /// Checks that the gateway answers by itself.
    pub async fn assert_refused(&mut self, status: u16, part: &str) {
        assert_says(&self.head().await, &format!(" {status} "));
        assert_says(&self.until("}\n").await, part);
    }

    /// All that comes before the connection is closed or reset.
    pub async fn rest(&mut self) -> String {
        let mut bytes = Vec::new();
        drop(timeout(PATIENCE, self.0.read_to_end(&mut bytes)).await.expect("the connection ends"));
        String::from_utf8(bytes).unwrap()
    }
}
