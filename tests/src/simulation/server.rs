//! Answers for every simulated pod as the example server does: probes, a greeting at `/`, and the hook at `/lease`.
//! The address that was dialled says which pod is meant.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpSocket, TcpStream};
use warmpod_probe::UID_HEADER;

/// It stands for the queues of thousands of pods.
const BACKLOG: u32 = 4096;

/// The pods that have been started, by address. Only the latest pod at an address answers.
#[derive(Clone, Default)]
pub struct Started(Arc<Mutex<HashMap<IpAddr, Pod>>>);

#[derive(Clone)]
struct Pod {
    name: String,
    uid: String,
    silent: bool,
    /// The lease's ID and its payload, a line apart.
    delivered: Option<Bytes>,
}

impl Started {
    pub fn add(&self, ip: IpAddr, name: String, uid: String) {
        self.0.lock().insert(ip, Pod { name, uid, silent: false, delivered: None });
    }

    pub fn set_silent(&self, is_silent: impl Fn(&str) -> bool) {
        self.0.lock().values_mut().for_each(|pod| pod.silent = is_silent(&pod.name));
    }
}

pub async fn serve(port: u16, pods: Started) {
    let socket = TcpSocket::new_v4().expect("a socket can be made");
    socket.set_reuseaddr(true).expect("the socket takes the option");
    socket.bind(([0, 0, 0, 0], port).into()).expect("the port is free");
    let listener = socket.listen(BACKLOG).expect("the socket can listen");
    loop {
        if let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(converse(stream, pods.clone()));
        }
    }
}

async fn converse(mut stream: TcpStream, pods: Started) -> Option<()> {
    let ip = stream.local_addr().ok()?.ip();
    let pod = pods.0.lock().get(&ip)?.clone();
    if pod.silent {
        // Like a frozen process: the kernel takes the connection, and the caller has to give up.
        return tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.ok().map(drop);
    }
    let service = service_fn(|request| answer(request, ip, &pod, &pods));
    Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await.ok()
}

async fn answer(
    request: Request<Incoming>,
    ip: IpAddr,
    pod: &Pod,
    pods: &Started,
) -> hyper::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let content = match (head.method, head.uri.path()) {
        (Method::GET, "/healthz") => Some("ok\n".into()),
        (Method::GET, "/") => Some(format!("hello from {}\n", pod.name).into()),
        (Method::GET, "/lease") => pod.delivered.clone(),
        (Method::POST, "/lease") => {
            let lease = head.headers.get("warmpod-lease-id").map_or(&[][..], |id| id.as_bytes());
            let delivered = [lease, b"\n", &body.collect().await?.to_bytes()].concat();
            pods.0.lock().entry(ip).and_modify(|pod| pod.delivered = Some(delivered.into()));
            Some(Bytes::new())
        }
        _ => None,
    };
    let status = if content.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
    let reply = Response::builder().status(status).header(UID_HEADER, &pod.uid);
    Ok(reply.body(Full::new(content.unwrap_or_default())).expect("a UID is a valid header"))
}
