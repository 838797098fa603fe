//! The Connect protocol, with JSON messages.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::Incoming;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use crate::error::{Code, Result};
use crate::frames::{self, MESSAGE_LIMIT, Parser};
use crate::http::{self, Request, Response};
use crate::work;

const STREAM_TYPE: &str = "application/connect+json";
/// Under the minute after which many proxies drop a silent connection.
const KEEPALIVE: Duration = Duration::from_secs(50);

/// Answers a call that has one message each way.
pub async fn unary<In: DeserializeOwned, Out: Serialize>(
    request: Request,
    handle: impl AsyncFnOnce(In) -> Result<Out>,
) -> Result<Response> {
    let timeout = timeout(&request)?;
    Ok(http::json(StatusCode::OK, &within(timeout, handle(message(request).await?)).await?))
}

/// The one message of such a call.
pub async fn message<In: DeserializeOwned>(request: Request) -> Result<In> {
    parse(&http::read(request.into_body(), MESSAGE_LIMIT).await?)
}

/// Answers a call that sends a stream, and gets one empty message.
pub async fn consume(request: Request, handle: impl AsyncFnOnce(Messages) -> Result<()>) -> Result<Response> {
    Ok(finished_stream(within(timeout(&request)?, handle(Messages::of(request))).await))
}

/// Answers a call's one message with a stream. `handle` runs in a task of its own, which is dropped when the caller
/// hangs up or its deadline passes. Its result becomes the stream's last frame.
pub async fn stream<In, F>(request: Request, handle: impl FnOnce(In, Replies) -> F) -> Result<Response>
where
    In: DeserializeOwned,
    F: Future<Output = Result<()>> + Send + 'static,
{
    let timeout = timeout(&request)?;
    let seconds = number(&request, "keepalive-ping-interval")?.filter(|seconds| *seconds > 0);
    let keepalive = seconds.map_or(KEEPALIVE, Duration::from_secs);
    // The reply must not begin sooner: E2B's blocking client drops what it has not yet sent when the headers come.
    let message = within(timeout, Messages::of(request).only()).await?;
    let (sender, body) = http::channel();
    let work = handle(message, Replies { sender: sender.clone(), keepalive });
    work::spawn(async move {
        let outcome = tokio::select! {
            biased;
            () = sender.closed() => return,
            outcome = within(timeout, work) => outcome,
        };
        let _ = sender.send(Ok(end_frame(outcome))).await;
    });
    Ok(http::reply(StatusCode::OK, STREAM_TYPE, body))
}

/// A stream that is over before its reply begins: it has an error, or one empty message.
pub fn finished_stream(outcome: Result<()>) -> Response {
    let message = if outcome.is_ok() { frames::encode(frames::MESSAGE, &json!({})) } else { Bytes::new() };
    http::reply(StatusCode::OK, STREAM_TYPE, http::full([message, end_frame(outcome)].concat()))
}

pub fn is_stream(request: &Request) -> bool {
    http::header(request, "content-type").is_some_and(|kind| kind.starts_with("application/connect+"))
}

/// What the caller gave as `Connect-Timeout-Ms`. Zero means none.
fn timeout(request: &Request) -> Result<Option<Duration>> {
    Ok(number(request, "connect-timeout-ms")?.filter(|millis| *millis > 0).map(Duration::from_millis))
}

async fn within<T>(timeout: Option<Duration>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let Some(timeout) = timeout else { return work.await };
    let passed = |_| Code::DeadlineExceeded.because(format!("the call's timeout of {timeout:?} has passed"));
    tokio::time::timeout(timeout, work).await.map_err(passed)?
}

fn number(request: &Request, name: &str) -> Result<Option<u64>> {
    let Some(text) = http::header(request, name) else { return Ok(None) };
    // The protocol's limit of ten digits also keeps a deadline from overflowing.
    let number = text.parse().ok().filter(|_| text.len() <= 10);
    let wrong =
        || Code::InvalidArgument.because(format!("{name} is not a whole number of at most 10 digits"));
    number.map(Some).ok_or_else(wrong)
}

fn end_frame(outcome: Result<()>) -> Bytes {
    let end = outcome.map_or_else(|error| json!({"error": error.as_connect()}), |()| json!({}));
    frames::encode(frames::END, &end)
}

pub fn parse<T: DeserializeOwned>(message: &[u8]) -> Result<T> {
    let message = message.strip_prefix(b"\xef\xbb\xbf").unwrap_or(message).trim_ascii();
    serde_json::from_slice(if message.is_empty() { b"{}" } else { message }).map_err(|error| {
        Code::InvalidArgument.because(format!("the message is not this call's JSON: {error}"))
    })
}

/// What the caller of a stream sends.
pub struct Messages {
    body: Incoming,
    parser: Parser,
}

impl Messages {
    fn of(request: Request) -> Messages {
        Messages { body: request.into_body(), parser: Parser::default() }
    }

    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        loop {
            if let Some(message) = self.parser.pop()? {
                return parse(&message).map(Some);
            }
            match self.body.frame().await {
                Some(Ok(frame)) => self.parser.push(frame.data_ref().map_or(&[], |data| data)),
                None if !self.parser.is_within_frame() => return Ok(None),
                _ => return Err(Code::InvalidArgument.because("the request broke off")),
            }
        }
    }

    /// It reads to the request's end, after which the server notices a caller that hangs up.
    async fn only<T: DeserializeOwned>(mut self) -> Result<T> {
        match (self.next().await?, self.next::<serde::de::IgnoredAny>().await?) {
            (Some(message), None) => Ok(message),
            _ => Err(Code::InvalidArgument.because("this call takes exactly one message")),
        }
    }
}

/// Where a stream's messages go.
pub struct Replies {
    sender: mpsc::Sender<io::Result<Bytes>>,
    keepalive: Duration,
}

impl Replies {
    /// It waits for a slow reader.
    pub async fn send(&self, message: &impl Serialize) {
        self.send_frame(frames::encode(frames::MESSAGE, message)).await;
    }

    pub async fn send_frame(&self, frame: Bytes) {
        if self.sender.send(Ok(frame)).await.is_err() {
            // The caller has hung up, so `stream` drops this future as soon as it yields.
            std::future::pending().await
        }
    }

    /// Ticks whenever the caller wants to hear that the stream is alive.
    pub fn keepalives(&self) -> Interval {
        let mut ticks = tokio::time::interval_at(Instant::now() + self.keepalive, self.keepalive);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks
    }
}
