use std::net::SocketAddr;

use bytes::{BufMut, Bytes, BytesMut};
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::net::TcpStream;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};

use crate::connection::{HEAD_LIMIT, USER_AGENT, exchange};
use crate::failure::Failure;

/// A compression flag and a length precede each message.
const FRAME_PREFIX: usize = 5;
const BODY_LIMIT: usize = 4096;
const UNIMPLEMENTED: &str = "12";

pub async fn check(stream: TcpStream, address: SocketAddr, service: &str) -> Result<HeaderMap, Failure> {
    let message = HealthCheckRequest { service: service.into() }.encode_to_vec();
    let mut frame = BytesMut::new();
    frame.put_u8(0);
    frame.put_u32(message.len() as u32);
    frame.put_slice(&message);
    let request = Request::post(format!("http://{address}/grpc.health.v1.Health/Check"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("user-agent", USER_AGENT)
        .body(Full::<Bytes>::new(frame.freeze()))
        .map_err(Failure::of)?;

    let mut builder = Builder::new(TokioExecutor::new());
    builder.max_header_list_size(HEAD_LIMIT as u32).initial_stream_window_size(BODY_LIMIT as u32);
    let (mut sender, connection) = builder.handshake(TokioIo::new(stream)).await.map_err(Failure::of)?;
    let call = async {
        let (head, body) = sender.send_request(request).await.map_err(Failure::of)?.into_parts();
        let body = Limited::new(body, BODY_LIMIT)
            .collect()
            .await
            .map_err(|error| Failure::Other(error.to_string()))?;
        Ok((head, body))
    };
    let (head, body) = exchange(connection, call).await?;

    let status =
        body.trailers().unwrap_or(&head.headers).get("grpc-status").and_then(|status| status.to_str().ok());
    match status {
        Some("0") => {}
        // A server without the health service has still shown that it serves, unless one was named.
        Some(UNIMPLEMENTED) if service.is_empty() => return Ok(head.headers),
        Some(code) => return Err(Failure::Other(format!("gRPC status {code}"))),
        None => return Err(Failure::Other(format!("not a gRPC reply (HTTP status {})", head.status))),
    }
    let body = body.to_bytes();
    let reply =
        HealthCheckResponse::decode(body.get(FRAME_PREFIX..).unwrap_or_default()).map_err(Failure::of)?;
    match reply.status() {
        ServingStatus::Serving => Ok(head.headers),
        other => Err(Failure::Other(other.as_str_name().into())),
    }
}
