use std::net::SocketAddr;

use bytes::Bytes;
use http::Request;
use http::header::{ACCEPT, CONNECTION, HOST, USER_AGENT};
use http::response::Parts;
use http_body_util::Full;
use hyper::client::conn::http1::Builder;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::connection::{HEAD_LIMIT, exchange};
use crate::failure::Failure;

pub async fn get(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    address: SocketAddr,
    path: &str,
    headers: &[(String, String)],
) -> Result<Parts, Failure> {
    let mut request = Request::get(path);
    for (name, value) in headers {
        request = request.header(name, value);
    }
    send(stream, address, request.body(Full::default()).map_err(Failure::of)?).await
}

/// Reads the status and the headers only: the pod may be hostile.
pub async fn send(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    address: SocketAddr,
    mut request: Request<Full<Bytes>>,
) -> Result<Parts, Failure> {
    let host = address.to_string();
    for (name, value) in [
        (HOST, host.as_str()),
        (USER_AGENT, crate::connection::USER_AGENT),
        (ACCEPT, "*/*"),
        (CONNECTION, "close"),
    ] {
        request.headers_mut().entry(name).or_insert(value.parse().map_err(Failure::of)?);
    }
    let handshake =
        Builder::new().max_buf_size(HEAD_LIMIT).title_case_headers(true).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(Failure::of)?;
    Ok(exchange(connection, sender.send_request(request)).await.map_err(Failure::of)?.into_parts().0)
}
