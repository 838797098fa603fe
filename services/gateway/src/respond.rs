//! What the caller gets: the pod's response, or a refusal in the caller's own protocol.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use http_body_util::{Either, Full};
use hyper::body::{Body, Frame, SizeHint};
use tonic::{Code, Status};
use tracing::Span;
use warmpod_proxy::{Error, Reply};

use crate::headers::ERROR;
use crate::metrics::ERRORS;

pub type Outgoing = Either<Relayed, Full<Bytes>>;

pub struct Relayed {
    pub reply: Reply,
    pub is_grpc: bool,
    /// Ends with the body.
    pub _span: Span,
}

fn add_status(headers: &mut HeaderMap, error: Error) {
    Status::from(error).add_header(headers).expect("a status's message and details are encoded");
}

pub fn refusal(error: Error, is_grpc: bool) -> Response<Outgoing> {
    let body = if is_grpc { Bytes::new() } else { format!("{}\n", error.json()).into() };
    let mut response = Response::new(Either::Right(Full::new(body)));
    response.headers_mut().insert(ERROR, HeaderValue::from_static(error.reason()));
    if is_grpc {
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        add_status(response.headers_mut(), error);
        return response;
    }
    *response.status_mut() = StatusCode::from_u16(error.http_status()).unwrap_or(StatusCode::BAD_GATEWAY);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    if error.code() == Code::Unauthenticated {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if let Error::Refused(error) = &error
        && let Some(delay) = error.reason.retry_after()
    {
        headers.insert(RETRY_AFTER, delay.as_secs().into());
    }
    response
}

impl Body for Relayed {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let error = match ready!(Pin::new(&mut self.reply).poll_frame(cx)) {
            Some(Err(error)) => error,
            other => return Poll::Ready(other),
        };
        ERRORS.inc(error.reason());
        // Plain HTTP has no way to say it but to break off.
        if !self.is_grpc {
            return Poll::Ready(Some(Err(error)));
        }
        let mut trailers = HeaderMap::new();
        add_status(&mut trailers, error);
        Poll::Ready(Some(Ok(Frame::trailers(trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.reply.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.reply.size_hint()
    }
}
