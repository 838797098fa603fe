use std::net::SocketAddr;

use bytes::Bytes;
use http::header::{ACCEPT, CONNECTION, HOST, USER_AGENT};
use http::response::Parts;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::Builder;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::connection::{HEAD_LIMIT, exchange};
use crate::failure::Failure;

/// Reads the status and the headers only: the pod may be hostile.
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
    let request = request.body(Full::default()).map_err(Failure::of)?;
    send(stream, address, request, |response| std::future::ready(response.into_parts().0)).await
}

/// The connection lasts for as long as `read` takes.
pub async fn send<F: Future>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    address: SocketAddr,
    mut request: Request<Full<Bytes>>,
    read: impl FnOnce(Response<Incoming>) -> F,
) -> Result<F::Output, Failure> {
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
    let call = async {
        let response = sender.send_request(request).await.map_err(Failure::of)?;
        Ok(read(response).await)
    };
    exchange(connection, call).await
}
