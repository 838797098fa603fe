//! A connection inside a WebSocket, which is how the `warmpod` command gets through the API server's Service proxy.
//!
//! That proxy verifies no certificate, drops the Authorization header and closes both directions when one ends. So the
//! connection inside has its own TLS and credentials, and an empty message says that one direction has ended.

use std::io;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use hyper::body::Bytes;
use hyper::header::{CONNECTION, HeaderValue, ORIGIN, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY};
use hyper::header::{SEC_WEBSOCKET_VERSION, UPGRADE};
use hyper::upgrade::Upgraded;
use hyper::{Request, Response, StatusCode, http};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
pub use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

pub const PATH: &str = "/.warmpod/tunnel";
const CHUNK: usize = 32 * 1024;
/// A load balancer before the API server cuts a connection that is silent, often after a minute.
const PING_EVERY: Duration = Duration::from_secs(15);
const CLOSING_LIMIT: Duration = Duration::from_secs(10);

/// The request for a tunnel to the server that `prefix` leads to.
pub fn request(prefix: &str) -> http::request::Builder {
    Request::get(format!("{prefix}{PATH}"))
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, generate_key())
}

/// The reply to a request for a tunnel, if this is one. A web page, which always names its origin, gets none.
pub(crate) fn accept<B>(request: &Request<B>) -> Option<Response<()>> {
    if request.uri().path() != PATH || request.headers().contains_key(ORIGIN) {
        return None;
    }
    let key = derive_accept_key(request.headers().get(SEC_WEBSOCKET_KEY)?.as_bytes());
    let reply = Response::builder().status(StatusCode::SWITCHING_PROTOCOLS).header(CONNECTION, "Upgrade");
    reply
        .header(UPGRADE, HeaderValue::from_static("websocket"))
        .header(SEC_WEBSOCKET_ACCEPT, key)
        .body(())
        .ok()
}

/// Returns the connection inside, and the work of carrying it, which ends soon after the connection does.
pub fn open(link: Upgraded, role: Role) -> (DuplexStream, impl Future<Output = ()> + Send) {
    let (inside, carried) = tokio::io::duplex(2 * CHUNK);
    // A broken link shows to the connection's user as its end, which TLS and HTTP can tell from a proper one.
    (inside, async move { drop(carry(TokioIo::new(link), role, carried).await) })
}

async fn carry(
    link: impl AsyncRead + AsyncWrite + Unpin,
    role: Role,
    carried: DuplexStream,
) -> io::Result<()> {
    let limits = WebSocketConfig::default().read_buffer_size(CHUNK);
    let limits = limits.max_message_size(Some(CHUNK)).max_frame_size(Some(CHUNK));
    let (mut sink, mut source) = WebSocketStream::from_raw_socket(link, role, Some(limits)).await.split();
    let (mut reader, mut writer) = tokio::io::split(carried);
    let outward = async {
        let mut buffer = vec![0; CHUNK];
        loop {
            let Ok(count) = timeout(PING_EVERY, reader.read(&mut buffer)).await else {
                // Unlike a ping, it asks for no answer, which a peer that is not reading could not give.
                sink.send(Message::Pong(Bytes::new())).await.map_err(io::Error::other)?;
                continue;
            };
            let bytes = Bytes::copy_from_slice(&buffer[..count?]);
            let is_last = bytes.is_empty();
            sink.send(Message::Binary(bytes)).await.map_err(io::Error::other)?;
            if is_last {
                return io::Result::Ok(());
            }
        }
    };
    let inward = async {
        loop {
            match source.next().await {
                Some(Ok(Message::Binary(bytes))) if bytes.is_empty() => return writer.shutdown().await,
                // Whoever has stopped reading may have written a reply that is still to be sent.
                Some(Ok(Message::Binary(bytes))) if writer.write_all(&bytes).await.is_err() => return Ok(()),
                Some(Ok(Message::Binary(_) | Message::Pong(_))) => {}
                _ => return Err(io::ErrorKind::ConnectionReset.into()),
            }
        }
    };
    tokio::try_join!(outward, inward)?;
    // A socket that is closed with data unread is reset, which could lose what was sent last.
    let close = async {
        let _ = sink.close().await;
        while let Some(Ok(_)) = source.next().await {}
    };
    Ok(timeout(CLOSING_LIMIT, close).await?)
}

#[cfg(test)]
mod tests {
    use tokio::io::duplex;
    use tokio::task::JoinSet;

    use super::*;

    fn ends() -> (DuplexStream, DuplexStream, JoinSet<io::Result<()>>) {
        let ((left, right), mut carriers) = (duplex(1000), JoinSet::new());
        let ((client, near), (server, far)) = (duplex(1000), duplex(1000));
        carriers.spawn(carry(left, Role::Client, near));
        carriers.spawn(carry(right, Role::Server, far));
        (client, server, carriers)
    }

    #[tokio::test(start_paused = true)]
    async fn an_end_that_has_closed_its_side_reads_a_late_and_long_reply() {
        let (mut client, mut server, carriers) = ends();
        let reply = Vec::from_iter((0..300_000u32).map(|number| number as u8));
        client.write_all(b"question").await.unwrap();
        client.shutdown().await.unwrap();
        let (mut asked, mut answered) = (Vec::new(), Vec::new());
        server.read_to_end(&mut asked).await.unwrap();
        tokio::time::sleep(PING_EVERY * 3).await;
        let answer = async {
            server.write_all(&reply).await.unwrap();
            drop(server);
        };
        tokio::join!(answer, client.read_to_end(&mut answered)).1.unwrap();
        assert!(asked == b"question" && answered == reply);
        assert!(carriers.join_all().await.iter().all(Result::is_ok));
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_reaches_a_client_that_goes_on_sending() {
        let (client, mut server, _carriers) = ends();
        server.write_all(b"too large").await.unwrap();
        drop(server);
        let ((mut reader, mut writer), mut answered) = (tokio::io::split(client), Vec::new());
        writer.write_all(&[0; 100_000]).await.unwrap();
        reader.read_to_end(&mut answered).await.unwrap();
        assert_eq!(answered, b"too large");
    }

    #[test]
    fn a_web_page_gets_no_tunnel() {
        assert!(accept(&request("").body(()).unwrap()).is_some());
        assert!(accept(&request("").header(ORIGIN, "http://a.localhost").body(()).unwrap()).is_none());
        assert!(accept(&request("/other").body(()).unwrap()).is_none());
    }
}
