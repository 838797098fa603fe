//! A connection inside a WebSocket, which is how the `warmpod` command gets through the API server's Service proxy.
//!
//! That proxy verifies no certificate, drops the Authorization header and closes both directions when one ends. So the
//! connection inside has its own TLS and credentials, and an empty message says that one direction has ended.

mod inside;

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
use tokio_util::sync::CancellationToken;

pub use self::inside::Inside;

pub const PATH: &str = "/.warmpod/tunnel";
const CHUNK: usize = 32 * 1024;
/// A load balancer before the API server cuts a connection that is silent, often after a minute.
const BEAT_EVERY: Duration = Duration::from_secs(15);
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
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

/// Returns the connection inside, and the work of carrying it, which ends soon after either end has dropped its own.
pub fn open(link: Upgraded, role: Role) -> (Inside, impl Future<Output = ()> + Send) {
    over(TokioIo::new(link), role)
}

fn over(link: impl AsyncRead + AsyncWrite + Unpin, role: Role) -> (Inside, impl Future<Output = ()>) {
    let (inside, carried, gone) = Inside::new(2 * CHUNK);
    let carry = async move {
        // A broken link shows to the connection's user as its end, which TLS and HTTP can tell from a proper one.
        let _ = carry(link, role, carried, &gone).await;
        gone.cancel();
    };
    (inside, carry)
}

/// Ends with an error if the link breaks.
async fn carry(
    link: impl AsyncRead + AsyncWrite + Unpin,
    role: Role,
    carried: DuplexStream,
    dropped: &CancellationToken,
) -> io::Result<()> {
    let limits = WebSocketConfig::default().read_buffer_size(CHUNK);
    let limits = limits.max_message_size(Some(CHUNK)).max_frame_size(Some(CHUNK));
    let (mut sink, mut source) = WebSocketStream::from_raw_socket(link, role, Some(limits)).await.split();
    let (mut reader, mut writer) = tokio::io::split(carried);
    // Unlike a ping, it asks for no answer, which a peer that is not reading could not give.
    let beat = || Message::Pong(Bytes::new());
    let outward = async {
        let (mut buffer, mut has_ended) = (vec![0; CHUNK], false);
        while !has_ended {
            let read = timeout(BEAT_EVERY, reader.read(&mut buffer)).await.ok().transpose()?;
            has_ended = read == Some(0);
            let message =
                read.map_or_else(beat, |count| Message::Binary(Bytes::copy_from_slice(&buffer[..count])));
            sink.send(message).await.map_err(io::Error::other)?;
        }
        while timeout(BEAT_EVERY, dropped.cancelled()).await.is_err() {
            sink.send(beat()).await.map_err(io::Error::other)?;
        }
        sink.close().await.map_err(io::Error::other)
    };
    let inward = async {
        loop {
            // A server waits for a client that is suspended, as it would without a tunnel.
            let message = match role {
                Role::Client => timeout(SILENCE_LIMIT, source.next()).await?,
                Role::Server => source.next().await,
            };
            // What is written after the connection was dropped is lost, but its last reply is still to be sent.
            match message {
                Some(Ok(Message::Binary(bytes))) if bytes.is_empty() => drop(writer.shutdown().await),
                Some(Ok(Message::Binary(bytes))) => drop(writer.write_all(&bytes).await),
                Some(Ok(Message::Pong(_))) => {}
                Some(Ok(Message::Close(_))) => return io::Result::Ok(()),
                _ => return Err(io::ErrorKind::ConnectionReset.into()),
            }
        }
    };
    // Only the peer's close ends a sound link. A socket that is closed sooner is reset by the peer's next beat, and a slow
    // reader would lose the end of its reply. For the same reason, a client reads on when it can no longer send.
    let outward = async {
        match outward.await {
            Err(error) if role == Role::Server => error,
            _ => std::future::pending().await,
        }
    };
    tokio::select! {
        error = outward => return Err(error),
        outcome = inward => outcome?,
    }
    // A write that failed at once could keep the connection's user from reading what has arrived.
    let linger = async {
        let _ = sink.close().await;
        tokio::io::copy(&mut reader, &mut tokio::io::sink()).await?;
        dropped.cancelled().await;
        Ok(())
    };
    timeout(CLOSING_LIMIT, linger).await?
}

#[cfg(test)]
mod tests {
    use tokio::io::duplex;
    use tokio::task::JoinSet;
    use tokio::time::sleep;

    use super::*;

    fn ends() -> (Inside, Inside, JoinSet<()>) {
        let ((left, right), mut carriers) = (duplex(1000), JoinSet::new());
        let ((client, near), (server, far)) = (over(left, Role::Client), over(right, Role::Server));
        carriers.spawn(near);
        carriers.spawn(far);
        (client, server, carriers)
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_has_dropped_its_end_does_not_wait_for_an_idle_client() {
        let (left, right) = duplex(1000);
        let ((_client, near), (server, far)) = (over(left, Role::Client), over(right, Role::Server));
        tokio::spawn(near);
        drop(server);
        timeout(CLOSING_LIMIT / 2, far).await.expect("the client answers the close");
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_gives_up_on_a_silent_link() {
        let (left, _unanswered) = duplex(1000);
        let (mut client, near) = over(left, Role::Client);
        timeout(SILENCE_LIMIT * 2, near).await.expect("it gives up");
        assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_flush_tells_a_client_that_is_gone_from_one_that_has_only_closed_its_side() {
        let (mut client, mut server, _carriers) = ends();
        client.shutdown().await.unwrap();
        sleep(SILENCE_LIMIT * 2).await;
        server.flush().await.unwrap();
        drop(client);
        sleep(CLOSING_LIMIT * 2).await;
        server.flush().await.unwrap_err();
    }

    #[tokio::test(start_paused = true)]
    async fn an_end_that_has_closed_its_side_reads_a_late_and_long_reply() {
        let (mut client, mut server, _carriers) = ends();
        let reply = Vec::from_iter((0..300_000u32).map(|number| number as u8));
        client.write_all(b"question").await.unwrap();
        client.shutdown().await.unwrap();
        let (mut asked, mut answered) = (Vec::new(), Vec::new());
        server.read_to_end(&mut asked).await.unwrap();
        sleep(SILENCE_LIMIT * 2).await;
        let answer = async {
            server.write_all(&reply).await.unwrap();
            drop(server);
        };
        tokio::join!(answer, client.read_to_end(&mut answered)).1.unwrap();
        assert!(asked == b"question" && answered == reply);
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

    #[tokio::test(start_paused = true)]
    async fn a_reader_that_pauses_gets_the_end_of_a_reply_whose_server_has_left() {
        let (left, right) = duplex(1 << 20);
        let ((mut client, near), (mut server, far)) = (over(left, Role::Client), over(right, Role::Server));
        tokio::spawn(near);
        tokio::spawn(far);
        server.write_all(&vec![7; 300_000]).await.unwrap();
        drop(server);
        sleep(SILENCE_LIMIT * 5).await;
        assert_eq!(client.read_to_end(&mut Vec::new()).await.unwrap(), 300_000);
    }

    #[test]
    fn a_web_page_gets_no_tunnel() {
        assert!(accept(&request("").body(()).unwrap()).is_some());
        assert!(accept(&request("").header(ORIGIN, "http://a.localhost").body(()).unwrap()).is_none());
        assert!(accept(&request("/other").body(()).unwrap()).is_none());
    }
}
