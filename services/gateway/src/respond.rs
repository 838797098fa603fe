//! What the caller gets: the pod's response, or a refusal in the caller's own protocol.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::{ACCEPT, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::{Either, Full};
use hyper::body::{Body, Frame, SizeHint};
use tonic::{Code, Status};
use tracing::Span;
use warmpod_listen::Client;
use warmpod_proxy::headers::ERROR;
use warmpod_proxy::{Error, Reply, grpc};

use crate::metrics::ERRORS;

pub type Outgoing = Either<Relayed, Full<Bytes>>;

pub struct Relayed {
    pub reply: Reply,
    pub is_grpc: bool,
    /// Its caller may stop reading a stream for any time, as a pager does with a command's output.
    pub is_patient: bool,
    /// Ends with the body.
    pub _span: Span,
}

/// Has the connection closed if a stream's caller takes nothing for long. HTTP/2 has its pings for this.
pub fn watch_pace(client: &Client, response: &Response<Outgoing>, version: Version) {
    let is_watched = matches!(response.body(), Either::Left(it) if it.reply.is_stream() && !it.is_patient);
    client.set_must_keep_up(is_watched && version != Version::HTTP_2);
}

fn add_status(headers: &mut HeaderMap, error: Error) {
    Status::from(error).add_header(headers).expect("a status's message and details are encoded");
}

/// What a refusal's form depends on.
#[derive(Clone, Copy)]
pub enum Form {
    Grpc,
    Json,
    /// For a person at a browser.
    Text,
    /// hyper would send a body in answer to HEAD over HTTP/2, which is a protocol error.
    HeadOnly,
}

impl Form {
    pub fn of<B>(request: &Request<B>) -> Form {
        match *request.method() {
            Method::HEAD => Form::HeadOnly,
            _ if grpc::is_grpc(request.headers()) => Form::Grpc,
            _ => Form::Json,
        }
    }

    pub fn for_visitor<B>(request: &Request<B>) -> Form {
        let wants_page =
            request.headers().get(ACCEPT).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
        match Form::of(request) {
            Form::Json if wants_page => Form::Text,
            other => other,
        }
    }
}

pub fn refusal(error: Error, form: Form) -> Response<Outgoing> {
    let reason = error.reason();
    let mut response = Response::new(Either::Right(Full::default()));
    response.headers_mut().insert(ERROR, HeaderValue::from_static(reason.as_str()));
    match form {
        Form::Grpc => {
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
            add_status(response.headers_mut(), error);
            return response;
        }
        Form::Json => {
            let body = format!("{}\n", warmpod_client::Error::from(error).json());
            *response.body_mut() = Either::Right(body.into());
        }
        Form::Text => *response.body_mut() = Either::Right(format!("{error}\n").into()),
        Form::HeadOnly => {}
    }
    *response.status_mut() = StatusCode::from_u16(reason.http_status()).unwrap_or(StatusCode::BAD_GATEWAY);
    let headers = response.headers_mut();
    let content_type =
        if matches!(form, Form::Text) { "text/plain; charset=utf-8" } else { "application/json" };
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if reason.code() == Code::Unauthenticated {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if let Some(delay) = reason.retry_after() {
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
        ERRORS.inc(error.reason().as_str());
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
