//! A fresh connection to a pod, for one exchange.

use std::net::SocketAddr;

use tokio::net::TcpStream;

use crate::failure::Failure;

pub const USER_AGENT: &str = "warmpod-probe";

/// No more of a reply's headers is read.
pub const HEAD_LIMIT: usize = 32 * 1024;

pub async fn connect(address: SocketAddr) -> Result<TcpStream, Failure> {
    let stream = TcpStream::connect(address).await.map_err(|error| match error.kind() {
        std::io::ErrorKind::ConnectionRefused => Failure::Refused,
        _ => Failure::of(error),
    })?;
    stream.set_nodelay(true).map_err(Failure::of)?;
    Ok(stream)
}

/// An orderly close stays in each host's connection tracking for two minutes, and a busy pool would fill that
/// table. A reset does not, and is harmless once the server has closed its side.
pub fn hang_up(stream: TcpStream) {
    if matches!(stream.try_read(&mut [0]), Ok(0)) {
        // Failing that, the close is orderly.
        let _ = stream.set_zero_linger();
    }
}

/// Drives a connection for as long as its one exchange lasts, so that no task outlives the probe.
pub async fn exchange<T>(
    connection: impl Future<Output = hyper::Result<()>>,
    call: impl Future<Output = T>,
) -> T {
    let drive = async {
        // A broken connection shows as the call's own error.
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        reply = call => reply,
        never = drive => never,
    }
}
