//! The adapter's own responses, and what it makes of a pod's that no browser may render.

use bytes::Bytes;
use http::header::*;
use http::{Response, StatusCode};
use http_body_util::{Either, Full};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use warmpod_proxy::Reply;

use crate::error::Error;

pub type Outgoing = Either<Reply, Full<Bytes>>;

/// Of a pod's headers, those that describe its body or an upgrade. The others may act on the whole origin.
const HARMLESS: [&str; 13] = [
    "accept-ranges",
    "connect-accept-encoding",
    "connect-content-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-range",
    "content-type",
    "last-modified",
    "sec-websocket-accept",
    "sec-websocket-extensions",
    "sec-websocket-protocol",
    "upgrade",
];

pub fn empty() -> Response<Outgoing> {
    let mut response = Response::new(Either::Right(Full::default()));
    *response.status_mut() = StatusCode::NO_CONTENT;
    response
}

pub fn json(status: StatusCode, body: &Value) -> Response<Outgoing> {
    let mut response = Response::new(Either::Right(body.to_string().into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub fn refusal(error: Error, is_head: bool) -> Response<Outgoing> {
    let mut response = json(error.status, &json!({"code": error.status.as_u16(), "message": error.message}));
    let should_retry = if error.should_retry { "true" } else { "false" };
    response.headers_mut().insert("should-retry", HeaderValue::from_static(should_retry));
    // hyper would send a body in answer to HEAD over HTTP/2, which is a protocol error.
    if is_head {
        *response.body_mut() = Either::Right(Full::default());
    }
    response
}

/// A browser runs nothing of such a response, gives it no origin, and keeps nothing of it.
pub fn make_inert(headers: &mut HeaderMap) {
    let given = std::mem::take(headers);
    headers.extend(
        HARMLESS.iter().filter_map(|name| Some((HeaderName::from_static(name), given.get(*name)?.clone()))),
    );
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox; default-src 'none'"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
}

/// A signed URL is its own credential, so a page of any origin may use one.
pub fn make_download(headers: &mut HeaderMap, file_name: &str) {
    let value = format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(file_name, NON_ALPHANUMERIC));
    headers.insert(CONTENT_DISPOSITION, HeaderValue::try_from(value).expect("it is percent-encoded"));
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
}

/// For a browser that asks before it uploads to a signed URL. It allows no header that names a sandbox.
pub fn preflight() -> Response<Outgoing> {
    let mut response = empty();
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    headers.insert(ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static("content-type, content-encoding"));
    response
}
