//! A response's body, which keeps its lease busy until its end.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{HeaderMap, Response, StatusCode};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::Notify;
use tokio_util::io::InspectReader;

use crate::Error;
use crate::attempt::{Answer, Failure};
use crate::budget::Share;
use crate::connection::Connection;
use crate::pool::Slot;
use crate::tenancy::Tenancy;

pub struct Reply {
    held: VecDeque<Frame<Bytes>>,
    share: Share,
    rest: Option<Incoming>,
    /// Dropped early, the connection closes, which tells the pod to stop, and then the lease is free.
    busy: Option<(Connection, Slot)>,
    tenancy: Arc<Tenancy>,
    /// Present while the pod is awaited.
    silence: Option<BoxFuture<'static, Error>>,
}

/// A response that has been read to its end.
pub struct Whole {
    pub head: http::response::Parts,
    pub body: Bytes,
    pub trailers: HeaderMap,
    /// The name of the pod that gave it.
    pub pod: String,
}

impl Whole {
    pub fn grpc_status(&self) -> Option<tonic::Status> {
        [&self.trailers, &self.head.headers].into_iter().find_map(tonic::Status::from_header_map)
    }
}

impl Reply {
    pub(crate) fn to(answer: Answer, slot: Slot) -> Response<Reply> {
        let Answer { head, held, share, rest, connection } = answer;
        let tenancy = slot.tenancy.clone();
        let mut reply = Reply { held, share, rest, busy: Some((connection, slot)), tenancy, silence: None };
        if reply.rest.is_none() && head.status != StatusCode::SWITCHING_PROTOCOLS {
            reply.finish();
        }
        Response::from_parts(head, reply)
    }

    /// The name of the pod that answers.
    pub fn pod(&self) -> &str {
        self.tenancy.pod()
    }

    fn finish(&mut self) {
        self.rest = None;
        if let Some((connection, _slot)) = self.busy.take() {
            self.tenancy.keep_spare(connection);
        }
    }

    fn fail(&mut self, error: Error) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        (self.rest, self.busy, self.silence) = (None, None, None);
        Poll::Ready(Some(Err(error)))
    }

    pub(crate) fn into_whole(self, head: http::response::Parts) -> Whole {
        let (pod, mut trailers) = (self.pod().to_owned(), HeaderMap::new());
        let mut body = BytesMut::with_capacity(self.held_bytes());
        for frame in self.held {
            match frame.into_data() {
                Ok(piece) => body.extend_from_slice(&piece),
                Err(other) => trailers = other.into_trailers().unwrap_or_default(),
            }
        }
        Whole { head, body: body.freeze(), trailers, pod }
    }

    fn held_bytes(&self) -> usize {
        self.held.iter().filter_map(Frame::data_ref).map(Bytes::len).sum()
    }

    /// After a 101, passes bytes both ways until either side has done.
    pub async fn tunnel(self, caller: OnUpgrade, pod: OnUpgrade) {
        let Ok((caller, pod)) = tokio::try_join!(caller, pod) else { return };
        let heard = Notify::new();
        let mut pod = InspectReader::new(TokioIo::new(pod), |_| heard.notify_one());
        let given_up = async {
            loop {
                tokio::select! {
                    biased;
                    _ = self.tenancy.given_up() => break,
                    () = heard.notified() => {}
                }
            }
        };
        let mut caller = TokioIo::new(caller);
        // An error is the two ends' affair: each sees its connection close.
        tokio::select! {
            _ = tokio::io::copy_bidirectional(&mut caller, &mut pod) => {}
            () = given_up => {}
        }
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let this = self.get_mut();
        if let Some(frame) = this.held.pop_front() {
            return Poll::Ready(Some(Ok(frame)));
        }
        this.share = Share::default();
        let Some(body) = &mut this.rest else { return Poll::Ready(None) };
        if !this.tenancy.own && this.tenancy.standing().ended {
            return this.fail(this.tenancy.end());
        }
        match Pin::new(&mut *body).poll_frame(cx).map(Option::transpose) {
            Poll::Ready(Ok(frame)) => {
                this.silence = None;
                // The server does not ask again once it has all that the head announced.
                if frame.as_ref().is_none_or(Frame::is_trailers) || body.is_end_stream() {
                    this.finish();
                }
                Poll::Ready(frame.map(Ok))
            }
            Poll::Ready(Err(error)) => {
                // Nobody is blamed: a caller who breaks off its request has the same effect.
                let what_happened = Failure::of(&error).what_happened;
                this.fail(Error::PodFailed(format!(
                    "pod {} broke off its response: {what_happened}",
                    this.pod()
                )))
            }
            Poll::Pending => {
                let silence = this.silence.get_or_insert_with(|| {
                    let tenancy = this.tenancy.clone();
                    async move { tenancy.given_up().await }.boxed()
                });
                let error = std::task::ready!(silence.poll_unpin(cx));
                this.fail(error)
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_empty() && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        // With a length, HTTP/1.1 would have no place for the trailers.
        let has_trailers = self.held.back().is_some_and(Frame::is_trailers);
        let rest = self.rest.as_ref().map_or(Some(0), |body| body.size_hint().exact());
        let length = rest.filter(|_| !has_trailers).map(|rest| rest + self.held_bytes() as u64);
        length.map(SizeHint::with_exact).unwrap_or_default()
    }
}
