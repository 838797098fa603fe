//! One connection to a pod.

use std::io;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::rt::{Executor, Read, Write};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use warmpod_client::Lease;

use crate::Error;
use crate::rules::MOMENT;
use crate::socket::{HEAD_LIMIT, Socket};
use crate::upload::Playback;
use crate::way::{Way, through_agent};

/// Some servers close a connection after two idle seconds, and a call that crosses the closing is lost.
const IDLE_LIMIT: Duration = Duration::from_secs(1);
/// For a peer whose kernel acknowledges nothing.
const DEAD_AFTER: Duration = Duration::from_secs(5);
/// With their defaults, gRPC servers hang up on a client that pings more often than every five minutes.
const PING_EVERY: Duration = Duration::from_secs(310);
const GREETING_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Http1,
    /// For an upgrade or a large body. The pod may leave these unread for long, which the kernel's timeout for
    /// unacknowledged data would take for death.
    BulkyHttp1,
    Http2,
}

enum Sender {
    Http1(http1::SendRequest<Playback>),
    Http2(http2::SendRequest<Playback>),
}

/// It carries one call at a time, and closes when dropped.
pub struct Connection {
    address: String,
    inner_port: Option<u16>,
    pub kind: Kind,
    pub opened: Instant,
    pub used: Instant,
    sender: Sender,
    _tasks: DropGuard,
}

/// Runs a connection's tasks until it is dropped. Left alone, HTTP/2's would go on for as long as a request's body does.
#[derive(Clone, Default)]
struct Tasks(CancellationToken);

impl<F: Future<Output: Send> + Send + 'static> Executor<F> for Tasks {
    fn execute(&self, task: F) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}

async fn dial(address: &str, limit: Duration) -> io::Result<TcpStream> {
    let late = |_| io::Error::other(format!("no connection within {limit:?}"));
    let stream = timeout(limit, TcpStream::connect(address)).await.map_err(late)??;
    stream.set_nodelay(true)?;
    Ok(stream)
}

impl Sender {
    async fn over(
        socket: impl Read + Write + Unpin + Send + 'static,
        kind: Kind,
        tasks: &Tasks,
    ) -> io::Result<Sender> {
        if kind == Kind::Http2 {
            let mut builder = http2::Builder::new(tasks.clone());
            builder.timer(TokioTimer::new()).keep_alive_interval(PING_EVERY);
            builder.max_header_list_size(HEAD_LIMIT as u32).initial_stream_window_size(1 << 20);
            let (sender, driver) = builder.handshake(socket).await.map_err(io::Error::other)?;
            tasks.execute(driver);
            return Ok(Sender::Http2(sender));
        }
        let handshake = http1::Builder::new().max_buf_size(HEAD_LIMIT).handshake(socket);
        let (sender, driver) = handshake.await.map_err(io::Error::other)?;
        tasks.execute(driver.with_upgrades());
        Ok(Sender::Http1(sender))
    }
}

impl Connection {
    /// The inner error is one that no other try would mend.
    pub async fn open(
        way: Way<'_>,
        lease: &Lease,
        kind: Kind,
        turns: &Semaphore,
        limit: Duration,
    ) -> io::Result<Result<Connection, Error>> {
        let (turn, opened) = (turns.acquire().await, Instant::now());
        let stream = dial(way.address, limit).await?;
        drop(turn);
        let second = Duration::from_secs(1);
        let keepalive = TcpKeepalive::new().with_time(2 * second).with_interval(second).with_retries(3);
        SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
        #[cfg(target_os = "linux")]
        SockRef::from(&stream).set_tcp_user_timeout((kind != Kind::BulkyHttp1).then_some(DEAD_AFTER))?;

        let (socket, tasks) = (TokioIo::new(Socket::new(stream)), Tasks::default());
        let _tasks = tasks.0.clone().drop_guard();
        let sender = match way.inner_port {
            None => Sender::over(socket, kind, &tasks).await?,
            Some(port) => match through_agent(socket, port, lease).await? {
                Ok(tunnel) => Sender::over(tunnel, kind, &tasks).await?,
                Err(refusal) => return Ok(Err(refusal)),
            },
        };
        let (address, inner_port) = (way.address.into(), way.inner_port);
        Ok(Ok(Connection { address, inner_port, kind, opened, used: opened, sender, _tasks }))
    }

    pub fn way(&self) -> Way<'_> {
        Way { address: &self.address, inner_port: self.inner_port }
    }

    pub fn is_fresh(&self, now: Instant) -> bool {
        now < self.used + IDLE_LIMIT
    }

    /// Whether it can take another call. Its task may be a moment behind the end of the last one.
    pub async fn is_ready(&mut self) -> bool {
        match &mut self.sender {
            Sender::Http1(sender) => {
                sender.is_ready() || matches!(timeout(MOMENT, sender.ready()).await, Ok(Ok(())))
            }
            Sender::Http2(sender) => sender.is_ready(),
        }
    }

    /// Whether it is known by now to have nothing left to send.
    pub fn is_idle(&self) -> bool {
        matches!(&self.sender, Sender::Http1(sender) if sender.is_ready())
    }

    /// Waits until an HTTP/1.1 request has been sent whole, or the pod has closed the connection.
    pub async fn sent(&mut self) {
        if let Sender::Http1(sender) = &mut self.sender {
            drop(sender.ready().await);
        }
    }

    pub async fn send(
        &mut self,
        request: Request<Playback>,
    ) -> Result<Response<Incoming>, Box<TrySendError<Request<Playback>>>> {
        match &mut self.sender {
            Sender::Http1(sender) => sender.try_send_request(request).await,
            Sender::Http2(sender) => sender.try_send_request(request).await,
        }
        .map_err(Box::new)
    }
}

/// Does a ping's job, on a connection of its own, where it cannot count against a call. An HTTP/2 server
/// answers the preface with its settings, however busy its handlers are; a frozen one does not.
pub async fn knock(address: &str, connect_limit: Duration) -> io::Result<()> {
    const PREFACE_AND_SETTINGS: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    let mut stream = dial(address, connect_limit).await?;
    stream.write_all(PREFACE_AND_SETTINGS).await?;
    let late = |_| io::Error::other(format!("no HTTP/2 greeting within {GREETING_LIMIT:?}"));
    timeout(GREETING_LIMIT, stream.read(&mut [0; 256])).await.map_err(late)?.map(drop)
}
