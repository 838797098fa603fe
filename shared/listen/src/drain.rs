//! Reading on in a request's body that nobody wants any more.
//!
//! Many clients read no response until they have sent their whole request. If the connection or the stream were reset
//! under them, they would report that, and not the response which says why.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};
use hyper::header::{CONTENT_TYPE, EXPECT};
use hyper::{Request, Version};
use tokio::runtime::Handle;
use tokio::time::timeout;

const LONGEST: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A request's body. If it is dropped before its end, the rest is read and thrown away, for a limited time.
pub struct Drained {
    /// Absent once it has been dropped.
    body: Option<Incoming>,
    most: usize,
    is_finished: bool,
    /// The client sends nothing until the body is first read.
    awaits_continue: bool,
    /// A gRPC client reads while it sends, and expects the reset.
    is_grpc: bool,
}

/// At most about `most` bytes are thrown away.
pub fn drained(request: Request<Incoming>, most: usize) -> Request<Drained> {
    let header = |name| request.headers().get(name).map_or(&[][..], |value| value.as_bytes());
    let awaits_continue =
        request.version() == Version::HTTP_11 && header(EXPECT).eq_ignore_ascii_case(b"100-continue");
    let is_grpc =
        request.version() == Version::HTTP_2 && header(CONTENT_TYPE).starts_with(b"application/grpc");
    request.map(|body| Drained { body: Some(body), most, is_finished: false, awaits_continue, is_grpc })
}

/// Why a body was not read whole.
pub enum Unread {
    TooLarge,
    TooSlow,
    Broken(axum::BoxError),
}

impl Drained {
    /// All of a small body.
    pub async fn read(self, limit: usize) -> Result<Bytes, Unread> {
        match timeout(LONGEST, Limited::new(self, limit).collect()).await {
            Ok(Ok(body)) => Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => Err(Unread::TooLarge),
            Ok(Err(error)) => Err(Unread::Broken(error)),
            Err(_) => Err(Unread::TooSlow),
        }
    }
}

impl Body for Drained {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.awaits_continue = false;
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(body).poll_frame(cx));
        self.is_finished = !matches!(&frame, Some(Ok(frame)) if frame.is_data());
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map(Body::size_hint).unwrap_or_default()
    }
}

impl Drop for Drained {
    fn drop(&mut self) {
        if self.is_finished || self.awaits_continue || self.is_grpc || self.is_end_stream() {
            return;
        }
        if let (Some(body), Ok(runtime)) = (self.body.take(), Handle::try_current()) {
            runtime.spawn(timeout(LONGEST, discard(body, self.most)));
        }
    }
}

async fn discard(mut body: Incoming, most: usize) {
    let mut taken = 0;
    while taken <= most
        && let Ok(Some(Ok(frame))) = timeout(LONGEST_PAUSE, body.frame()).await
    {
        taken += frame.data_ref().map_or(0, Bytes::len);
    }
}
