//! A client's socket, which fails when the client has vanished without closing it.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

/// A quiet connection fails 39 s after its client was last heard.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(15))
    .with_interval(Duration::from_secs(3))
    .with_retries(8);
/// It can pass twice within a minute: almost once in quiet, and once more after the next write.
const UNACKNOWLEDGED_LIMIT: Duration = Duration::from_secs(25);

/// The other end of a connection.
#[derive(Clone)]
pub struct Client {
    pub address: SocketAddr,
    must_keep_up: Arc<AtomicBool>,
}

impl Client {
    /// The kernel sends no keepalives while data is unacknowledged, and retransmits that for a quarter of an hour.
    /// This makes it give up soon, but then also on a client that only does not read. So it suits a socket or a stream
    /// of events, and not a download.
    pub fn set_must_keep_up(&self, must: bool) {
        self.must_keep_up.store(must, Ordering::Relaxed);
    }
}

pub struct Socket {
    stream: TcpStream,
    pub client: Client,
    /// What the kernel was last told of `must_keep_up`.
    is_limited: bool,
}

impl Socket {
    pub fn new((stream, address): (TcpStream, SocketAddr)) -> io::Result<Socket> {
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
        Ok(Socket { stream, client: Client { address, must_keep_up: Arc::default() }, is_limited: false })
    }

    fn for_writing(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        if self.is_limited != self.client.must_keep_up.load(Ordering::Relaxed) {
            self.is_limited = !self.is_limited;
            #[cfg(target_os = "linux")]
            SockRef::from(&self.stream)
                .set_tcp_user_timeout(self.is_limited.then_some(UNACKNOWLEDGED_LIMIT))?;
        }
        Ok(Pin::new(&mut self.stream))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.for_writing()?.poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.for_writing()?.poll_write_vectored(cx, pieces)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// Fails after a reset, which a read no longer shows once the client has closed its side.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // This asks the runtime what it has heard, and makes no system call.
        if self.stream.try_io(Interest::ERROR, || Ok(())).is_ok() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_flush_tells_a_client_that_is_gone_from_one_that_has_only_closed_its_side() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let mut socket = Socket::new(listener.accept().await.unwrap()).unwrap();
        client.shutdown().await.unwrap();
        assert_eq!(socket.read(&mut [0]).await.unwrap(), 0);
        socket.flush().await.unwrap();

        SockRef::from(&client).set_linger(Some(Duration::ZERO)).unwrap();
        drop(client);
        let fails = async {
            while socket.flush().await.is_ok() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), fails).await.expect("the reset is noticed");
    }
}
