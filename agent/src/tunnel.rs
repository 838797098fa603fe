//! `GET /ports/N` turns a connection into one to that port on the pod's loopback.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hyper::StatusCode;
use hyper::header::{CONNECTION, HeaderValue, UPGRADE};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, Interest};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use crate::error::{Code, Result};
use crate::http::{self, Request, Response};
use crate::work;

const LIMIT: usize = 1024;
const BUFFER: usize = 32 << 10;
/// Loopback answers at once, unless the server's backlog is full.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

static OPEN: Semaphore = Semaphore::const_new(LIMIT);
/// How many of the connections that the kernel counts the agent itself has opened. One too many would hide a lease's.
pub static DIALS: AtomicU64 = AtomicU64::new(0);

pub async fn open(port: &str, own_port: u16, request: Request) -> Result<Response> {
    let port = other_port(port, own_port)?;
    if !http::header(&request, "upgrade").is_some_and(|protocol| protocol.eq_ignore_ascii_case("tcp")) {
        return Err(Code::InvalidArgument.because("a tunnel needs the header `Upgrade: tcp`"));
    }
    let full = |_| Code::ResourceExhausted.because(format!("the limit of {LIMIT} open tunnels is reached"));
    let permit = OPEN.try_acquire().map_err(full)?;
    let server = tokio::time::timeout(CONNECT_TIMEOUT, connect(port))
        .await
        .map_err(|_| {
            Code::NothingListens.because(format!("the server on port {port} accepts no connection"))
        })?
        .ok_or_else(|| Code::NothingListens.because(format!("nothing listens on port {port} in the pod")))?;
    work::spawn(async move {
        if let Ok(Ok(caller)) =
            hyper::upgrade::on(request).await.map(|io| io.downcast::<TokioIo<TcpStream>>())
        {
            let cuts = [caller.io.inner(), &server].map(work::ResetIfCut::arm);
            let _ = join(&caller.read_buf, caller.io.into_inner(), server).await;
            cuts.into_iter().for_each(work::ResetIfCut::disarm);
        }
        drop(permit);
    });
    let mut response = http::empty(StatusCode::SWITCHING_PROTOCOLS);
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("upgrade"));
    response.headers_mut().insert(UPGRADE, HeaderValue::from_static("tcp"));
    Ok(response)
}

fn other_port(text: &str, own_port: u16) -> Result<u16> {
    match text.parse() {
        Ok(0) | Err(_) => Err(Code::InvalidArgument.because("a port is a number from 1 to 65535")),
        Ok(port) if port == own_port => {
            Err(Code::PermissionDenied.because(format!("port {port} is the agent's")))
        }
        Ok(port) => Ok(port),
    }
}

/// A server that was told `localhost` may have taken either address.
async fn connect(port: u16) -> Option<TcpStream> {
    for address in [IpAddr::from(Ipv4Addr::LOCALHOST), IpAddr::from(Ipv6Addr::LOCALHOST)] {
        let dialled = TcpStream::connect((address, port)).await;
        if dialled.as_ref().err().is_none_or(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
            DIALS.fetch_add(1, Ordering::SeqCst);
        }
        if let Ok(stream) = dialled
            // TCP connects a socket to itself if it happens to get the very port that it dials.
            && stream.local_addr().is_ok_and(|local| local.port() != port)
            && stream.set_nodelay(true).is_ok()
        {
            return Some(stream);
        }
    }
    None
}

/// `early` is what the caller sent behind its request.
async fn join(early: &[u8], mut caller: TcpStream, mut server: TcpStream) -> io::Result<()> {
    let ((mut from_caller, to_caller), (from_server, to_server)) = (caller.split(), server.split());
    let (is_answering, mut answered) = tokio::sync::oneshot::channel::<()>();
    let outward = async {
        let _until_done = is_answering;
        pass(from_server, to_caller).await
    };
    let inward = async {
        // A server that has stopped reading may still have an answer on its way.
        let _ = pass(early.chain(&mut from_caller), to_server).await;
        // A silent one must not hold the tunnel after a reset, or TCP's keepalive, has shown the caller gone.
        tokio::select! {
            _ = &mut answered => Ok(()),
            _ = from_caller.ready(Interest::ERROR) => Err(io::ErrorKind::ConnectionReset.into()),
        }
    };
    tokio::try_join!(outward, inward).map(drop)
}

async fn pass(from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    let copied = tokio::io::copy_buf(&mut BufReader::with_capacity(BUFFER, from), &mut to).await;
    copied.and(to.shutdown().await)
}
