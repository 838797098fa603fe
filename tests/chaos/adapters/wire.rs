//! One call to an adapter, on a connection of its own. Only the adapter keeps its deadline: a gRPC library would
//! end the call itself, and so hide a hang.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpStream;

use crate::record::Outcome;

/// The first fields of Porch's request. Its response has the text in the same field, and so has an echo.
#[derive(Clone, PartialEq, Message)]
struct Evaluation {
    #[prost(string, tag = 1)]
    text: String,
    #[prost(string, tag = 2)]
    image: String,
}

/// What gRPC puts before a message: a flag and its length.
const PREFIX: usize = 5;

pub fn plain(url: &str, text: &str, deadline: Duration) -> Request<Full<Bytes>> {
    let request = Request::post(url).header("host", "gateway");
    let request = request.header("warmpod-timeout", format!("{}ms", deadline.as_millis()));
    request.body(text.to_owned().into()).expect("the request is valid")
}

pub fn grpc(method: &str, text: &str, image: &str, deadline: Duration) -> Request<Full<Bytes>> {
    let message = Evaluation { text: text.into(), image: image.into() }.encode_to_vec();
    let mut body = vec![0];
    body.put_u32(message.len() as u32);
    body.extend(message);
    let request = Request::post(format!("http://adapter/{method}")).version(http::Version::HTTP_2);
    let request = request.header("content-type", "application/grpc").header("te", "trailers");
    let request = request.header("grpc-timeout", format!("{}m", deadline.as_millis()));
    request.body(body.into()).expect("the request is valid")
}

/// Returns when the response begins. `None`: the connection was refused, or broke.
pub async fn send(address: &str, request: Request<Full<Bytes>>) -> Option<Response<Incoming>> {
    let stream = TokioIo::new(TcpStream::connect(address).await.ok()?);
    if request.version() == http::Version::HTTP_2 {
        let (mut sender, connection) = http2::handshake(TokioExecutor::new(), stream).await.ok()?;
        tokio::spawn(connection);
        sender.send_request(request).await.ok()
    } else {
        let (mut sender, connection) = http1::handshake(stream).await.ok()?;
        tokio::spawn(connection);
        sender.send_request(request).await.ok()
    }
}

pub async fn read(response: Response<Incoming>) -> Outcome {
    let (head, body) = response.into_parts();
    let Ok(body) = body.collect().await else { return Outcome::Broken };
    let trailers = body.trailers().cloned().unwrap_or_else(HeaderMap::new);
    let field = |name: &str| head.headers.get(name).or(trailers.get(name))?.to_str().ok();
    let body = body.to_bytes();
    match (field("warmpod-error"), field("grpc-status"), head.version == http::Version::HTTP_2) {
        (Some(reason), ..) => Outcome::Refused(reason.into()),
        (_, Some("0"), _) => {
            let message = body.get(PREFIX..).and_then(|message| Evaluation::decode(message).ok());
            Outcome::Reply(message.unwrap_or_default().text)
        }
        (_, Some(code), _) => Outcome::Refused(format!("{:?}", tonic::Code::from_bytes(code.as_bytes()))),
        // gRPC's clients take a response without a status for a failure.
        (_, None, true) => Outcome::Broken,
        (_, None, false) if head.status.is_success() => Outcome::Reply(String::from_utf8_lossy(&body).into()),
        (_, None, false) => Outcome::Refused(head.status.as_str().into()),
    }
}
