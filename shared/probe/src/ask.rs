//! One probe's exchange with a pod.

use std::net::SocketAddr;

use http::HeaderMap;
use tokio::net::TcpStream;
use warmpod_model::Check;

use crate::{Failure, grpc, http1, tls};

/// The headers of a reply that passes.
pub async fn ask(check: &Check, address: SocketAddr) -> Result<HeaderMap, Failure> {
    let mut stream = connect(address).await?;
    Ok(match check {
        Check::Tcp => HeaderMap::new(),
        Check::Http { path, headers, tls: false } => {
            let headers = http1::get(&mut stream, address, path, headers).await?;
            hang_up(stream);
            headers
        }
        Check::Http { path, headers, tls: true } => {
            let over_tls =
                async { http1::get(tls::connect(stream, address).await?, address, path, headers).await };
            Box::pin(over_tls).await?
        }
        Check::Grpc { service } => Box::pin(grpc::check(stream, address, service)).await?,
    })
}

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
fn hang_up(stream: TcpStream) {
    if matches!(stream.try_read(&mut [0]), Ok(0)) {
        // Failing that, the close is orderly.
        let _ = stream.set_zero_linger();
    }
}
