//! The agent's port, and the socket on which programs in the pod read the lease's variables.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustix::io::Errno;
use rustix::net::sockopt;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener};

use crate::error::{Error, Result};
use crate::routes::Agent;
use crate::strangers::{Place, Strangers, is_from_pod};
use crate::work;

pub const PORT: u16 = 49983;
const ENV_SOCKET: &str = "\0warmpod-agent/env";
const HEAD_LIMIT: usize = 64 << 10;
const BUFFER_LIMIT: usize = 256 << 10;
const BACKLOG: u32 = 4096;
/// After so long a silence, TCP asks whether the peer is still there.
const SILENCE: Duration = Duration::from_secs(60);

/// Apart, so that the sandbox's code closes no connection of the probe, the hook or the holder.
static FROM_POD: Strangers = Strangers::at_most(64);
static FROM_OUTSIDE: Strangers = Strangers::at_most(256);

pub struct Listeners {
    api: TcpListener,
    port: u16,
    env: UnixListener,
}

impl Listeners {
    /// Port 0 is any free one. Off the usual port, the socket's name ends in the port, so that agents can share a host.
    pub fn bind(port: u16) -> Result<Listeners> {
        let cannot = |error| Error::io(format_args!("cannot listen on port {port}"), error);
        let api = bind(port).map_err(cannot)?;
        let port = api.local_addr().map_err(cannot)?.port();
        let name = if port == PORT { ENV_SOCKET.into() } else { format!("{ENV_SOCKET}-{port}") };
        let env = UnixListener::bind(&name);
        let env = env.map_err(|error| Error::io(format_args!("cannot listen on @{}", &name[1..]), error))?;
        Ok(Listeners { api, port, env })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn serve(self, agent: &'static Agent) {
        work::spawn_lasting(serve_api(self.api, agent));
        work::spawn_lasting(serve_env(self.env, agent));
    }
}

/// While it listens on every address without SO_REUSEPORT, no other socket can have the port on any.
fn bind(port: u16) -> io::Result<TcpListener> {
    let (socket, any) = match TcpSocket::new_v6() {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::AFNOSUPPORT) => {
            (TcpSocket::new_v4()?, IpAddr::from(Ipv4Addr::UNSPECIFIED))
        }
        socket => (socket?, IpAddr::from(Ipv6Addr::UNSPECIFIED)),
    };
    if any.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, false)?;
    }
    // A restarted container finds its last connections in TIME_WAIT.
    socket.set_reuseaddr(true)?;
    // Connections inherit these.
    socket.set_nodelay(true)?;
    socket.set_keepalive(true)?;
    sockopt::set_tcp_keepidle(&socket, SILENCE)?;
    sockopt::set_tcp_keepintvl(&socket, SILENCE / 6)?;
    socket.bind((any, port).into())?;
    socket.listen(BACKLOG)
}

async fn serve_api(listener: TcpListener, agent: &'static Agent) {
    for number in 0.. {
        let Ok((stream, peer)) = listener.accept().await else {
            pause().await;
            continue;
        };
        agent.count_connection();
        let is_near = stream.local_addr().map_or(true, |local| is_from_pod(peer.ip(), local.ip()));
        let strangers = if is_near { &FROM_POD } else { &FROM_OUTSIDE };
        strangers.serve(number, |place| serve_connection(stream, place, agent));
        // So that a connection's first request is read before a flood behind it closes it.
        tokio::task::yield_now().await;
    }
}

async fn serve_connection(stream: TcpStream, place: Place, agent: &'static Agent) {
    let answer = |request| {
        let reply = agent.answer(request, &place);
        async { Ok::<_, Infallible>(reply.await) }
    };
    let mut server = http1::Builder::new();
    server.max_header_size(HEAD_LIMIT).max_buf_size(BUFFER_LIMIT);
    let cut = work::ResetIfCut::arm(&stream);
    // A failure is the peer's affair, and to log it would let the sandbox's code fill the log in the agent's name.
    let _ = server.serve_connection(TokioIo::new(stream), service_fn(answer)).with_upgrades().await;
    cut.disarm();
}

/// One caller at a time, so callers cost nothing. None waits for another, as the socket's buffer holds any payload.
async fn serve_env(listener: UnixListener, agent: &'static Agent) {
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            pause().await;
            continue;
        };
        let Ok(tenancy) = agent.seat.current() else { continue };
        let env = serde_json::to_vec(tenancy.lease.env()).expect("variables are JSON");
        let _ = tokio::time::timeout(Duration::from_secs(1), stream.write_all(&env)).await;
    }
}

/// `accept` fails at once for as long as descriptors or memory are short.
async fn pause() {
    tokio::time::sleep(Duration::from_millis(20)).await;
}
