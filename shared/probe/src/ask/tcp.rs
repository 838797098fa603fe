//! A mesh's sidecar accepts every connection, and closes it when it finds no server behind it. So a connection
//! passes once the server has sent something, or once it has stayed open for a moment.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt;

use super::connect;
use crate::Failure;

/// For the sidecar's own work. A healthy server that says nothing makes every grant wait this long.
const BRIEF: Duration = Duration::from_millis(2);
const LONGEST: Duration = Duration::from_millis(100);

pub async fn check(address: SocketAddr) -> Result<(), Failure> {
    let began = Instant::now();
    let mut stream = connect(address).await?;
    // The close is one more round trip away, and connecting took one.
    let moment = (BRIEF + began.elapsed()).min(LONGEST);
    match tokio::time::timeout(moment, stream.read(&mut [0])).await {
        Ok(Ok(0) | Err(_)) => Err(Failure::Other(
            "the connection was closed at once, as by a sidecar with no server behind it".into(),
        )),
        Ok(Ok(_)) | Err(_) => Ok(()),
    }
}
