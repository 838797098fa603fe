//! The socket to a pod, on which a failed write does not hide what the pod has said.
//!
//! A server that refuses an upload answers and closes. The next write then fails, and hyper would report that without
//! reading the answer. So such writes count as done, and the reading side finds the end.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Of a response.
pub const HEAD_LIMIT: usize = 64 * 1024;

pub struct Socket {
    stream: TcpStream,
    /// The kernel reports a reset only once. A read must not take it for an orderly end because a write came first.
    was_reset: bool,
    is_read_to_end: bool,
}

impl Socket {
    pub fn new(stream: TcpStream) -> Socket {
        Socket { stream, was_reset: false, is_read_to_end: false }
    }

    fn forgive(&mut self, error: io::Error, length: usize) -> io::Result<usize> {
        self.was_reset |= error.kind() == ErrorKind::ConnectionReset;
        let is_closed = matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset);
        if is_closed && !self.is_read_to_end { Ok(length) } else { Err(error) }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let outcome = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer));
        if room > 0 && buffer.remaining() == room {
            self.is_read_to_end = true;
            if self.was_reset {
                return Poll::Ready(Err(ErrorKind::ConnectionReset.into()));
            }
        }
        Poll::Ready(outcome)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let outcome = ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, pieces));
        Poll::Ready(
            outcome.or_else(|error| self.forgive(error, pieces.iter().map(|piece| piece.len()).sum())),
        )
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
