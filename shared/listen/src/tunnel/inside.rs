//! The connection inside a tunnel.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, DuplexStream, ReadBuf};
use tokio_util::sync::CancellationToken;

pub struct Inside {
    stream: DuplexStream,
    gone: CancellationToken,
}

impl Inside {
    /// Also returns the carrier's end of the stream, and a token that is cancelled once this or the carrier is gone.
    pub(super) fn new(buffer: usize) -> (Inside, DuplexStream, CancellationToken) {
        let ((stream, carried), gone) = (tokio::io::duplex(buffer), CancellationToken::new());
        (Inside { stream, gone: gone.clone() }, carried, gone)
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        self.gone.cancel();
    }
}

impl AsyncRead for Inside {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Inside {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    /// As with a socket, this tells a peer that is gone from one that has only closed its side.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(if self.gone.is_cancelled() {
            Err(io::ErrorKind::ConnectionReset.into())
        } else {
            Ok(())
        })
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
