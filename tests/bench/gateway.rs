//! The gateway, with its caller checked, beside a direct call and beside nginx as a plain proxy.
//! The three take turns, so that each meets the same noise.

use std::process::Command;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::net::TcpStream;
use warmpod_tests::{Process, Stack, eventually, free_port, http};

use crate::machine::{Memory, settle};
use crate::samples::{Samples, millis};
use crate::{size, target};

const WAYS: [&str; 3] = ["direct", "nginx", "gateway"];
const CALLERS: usize = 32;
const TURN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Http,
    Grpc,
}

enum Sender {
    Http(http1::SendRequest<Full<Bytes>>),
    Grpc(http2::SendRequest<Full<Bytes>>),
}

/// One connection. It sends the same request whichever way it goes.
struct Caller {
    sender: Sender,
    request: Request<Full<Bytes>>,
}

impl Caller {
    async fn connect(address: &str, protocol: Protocol, token: &str) -> Caller {
        let stream = TcpStream::connect(address).await.expect("it listens");
        stream.set_nodelay(true).expect("it is a TCP socket");
        let token = HeaderValue::try_from(format!("Bearer {token}")).expect("a token is text");
        let request = Request::builder().header("authorization", token).header("warmpod-pool", "p");
        let (sender, request) = if protocol == Protocol::Http {
            let (sender, driver) = http1::handshake(TokioIo::new(stream)).await.expect("it speaks HTTP/1.1");
            tokio::spawn(driver);
            (Sender::Http(sender), request.uri("/healthz").header("host", address).body(Full::default()))
        } else {
            let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
            let (sender, driver) = handshake.await.expect("it speaks HTTP/2");
            tokio::spawn(driver);
            let request = request.method("POST").uri(format!("http://{address}/grpc.health.v1.Health/Check"));
            let request = request.header("content-type", "application/grpc").header("te", "trailers");
            (Sender::Grpc(sender), request.body(Full::new(Bytes::from_static(&[0; 5]))))
        };
        Caller { sender, request: request.expect("the request is valid") }
    }

    async fn call(&mut self) {
        let response = match &mut self.sender {
            Sender::Http(sender) => {
                sender.ready().await.expect("the connection stays open");
                sender.send_request(self.request.clone()).await
            }
            Sender::Grpc(sender) => sender.send_request(self.request.clone()).await,
        };
        let (head, body) = response.expect("the call is answered").into_parts();
        let body = body.collect().await.expect("the response is whole");
        assert!(head.status == 200 && head.headers.contains_key("warmpod-pod-uid"), "{head:?}");
        if let Sender::Grpc(_) = self.sender {
            assert_eq!(body.trailers().expect("gRPC has trailers")["grpc-status"], "0");
        }
    }
}

/// Its workers would outlive a master that is killed.
struct Nginx(Process);

impl Drop for Nginx {
    fn drop(&mut self) {
        if self.0.is_running() {
            self.0.signal(Signal::SIGTERM);
            std::thread::sleep(TURN);
        }
    }
}

/// Returns it with its addresses for HTTP and for gRPC. Like the gateway, it drops the token.
async fn nginx(stack: &Stack, pod: &str) -> (Nginx, [String; 2]) {
    let (ports, folder) = ([free_port(), free_port()], stack.folder.display());
    let [http_port, grpc_port] = ports;
    let keep = "keepalive 64; keepalive_requests 1000000000;";
    let config = format!(
        r#"daemon off; user root; worker_processes auto; pid {folder}/nginx.pid; events {{}}
        http {{
            access_log off; keepalive_requests 1000000000; client_body_temp_path {folder}/nginx-body;
            upstream plain {{ server {pod}; {keep} }}
            upstream grpc {{ server {pod}; {keep} }}
            server {{
                listen 127.0.0.1:{http_port} reuseport;
                location = /readyz {{ return 200; }}
                location / {{
                    proxy_pass http://plain; proxy_http_version 1.1;
                    proxy_set_header Connection ""; proxy_set_header Authorization "";
                }}
            }}
            server {{
                listen 127.0.0.1:{grpc_port} http2 reuseport;
                location / {{ grpc_pass grpc://grpc; grpc_set_header Authorization ""; }}
            }}
        }}"#
    );
    let path = stack.folder.join("nginx.conf");
    std::fs::write(&path, config).expect("a file can be written");
    let mut command = Command::new("nginx");
    command.args(["-e", "stderr", "-c"]).arg(path);
    let nginx = Nginx(Process::new("nginx".into(), command, &stack.folder, http_port));
    nginx.0.start().await;
    (nginx, ports.map(|port| format!("127.0.0.1:{port}")))
}

pub async fn measure(stack: &Stack) -> bool {
    let pods = stack.fill("p", json!({"warm": 1, "max": 1, "sharing": {"slots": CALLERS}})).await;
    let (pod, address) = (format!("{}:8080", pods[0].ip), format!("127.0.0.1:{}", free_port()));
    let flags = ["--listen", &address, "--namespace", stack.namespace(), "--lease-idle", "1m"];
    let gateway = stack.adapter("gateway", &flags).await;
    eventually("the gateway's role is in force", async || {
        let request = http().get(format!("http://{address}/")).bearer_auth(&stack.token);
        request.header("warmpod-pool", "p").send().await.is_ok_and(|response| response.status() == 200)
    })
    .await;
    let (nginx, [nginx_http, nginx_grpc]) = nginx(stack, &pod).await;

    settle(TURN * 20).await;

    let mut met = true;
    for (name, protocol, nginx) in
        [("HTTP/1.1", Protocol::Http, nginx_http), ("gRPC", Protocol::Grpc, nginx_grpc)]
    {
        println!("  {name}, one caller and then {CALLERS}");
        let mut ways = Vec::new();
        for address in [&pod, &nginx, &address] {
            ways.push(join_all((0..CALLERS).map(|_| Caller::connect(address, protocol, &stack.token))).await);
        }
        met &= compare(name, &mut ways).await;
    }
    let peak = Memory::of(gateway.id()).peak;
    met &= target("the gateway's peak memory", format!("{peak:.1} MiB"), "64 MiB", peak <= 64.0);
    tokio::join!(nginx.0.stop(), gateway.stop());
    met
}

async fn compare(name: &str, ways: &mut [Vec<Caller>]) -> bool {
    for callers in ways.iter_mut() {
        calls_a_second(callers).await;
    }
    let mut times: [Samples; 3] = Default::default();
    for _ in 0..size(5000, 100) {
        for (callers, times) in ways.iter_mut().zip(&mut times) {
            times.time(callers[0].call()).await;
        }
    }
    let (mut rates, turns) = ([0.0; 3], size(7, 1));
    for _ in 0..turns {
        for (callers, rate) in ways.iter_mut().zip(&mut rates) {
            *rate += calls_a_second(callers).await / f64::from(turns);
        }
    }
    WAYS.iter().zip(&times).for_each(|(way, times)| times.print(way));
    WAYS.iter().zip(rates).for_each(|(way, rate)| println!("  {way:<34} {rate:.0} calls a second"));
    let (added, share) =
        (times[2].percentile(50).saturating_sub(times[0].percentile(50)), rates[2] / rates[1]);
    let is_quick = added <= Duration::from_micros(300);
    target(&format!("{name}: added at the median"), millis(added), "0.3 ms", is_quick)
        & target(
            &format!("{name}: of nginx's throughput"),
            format!("{:.0}%", share * 100.0),
            "70%",
            share >= 0.7,
        )
}

async fn calls_a_second(callers: &mut [Caller]) -> f64 {
    let began = Instant::now();
    let counts = join_all(callers.iter_mut().map(async |caller| {
        let mut count = 0;
        while began.elapsed() < TURN {
            caller.call().await;
            count += 1;
        }
        count
    }));
    f64::from(counts.await.into_iter().sum::<u32>()) / began.elapsed().as_secs_f64()
}
