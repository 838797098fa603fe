//! A response's body, which keeps its lease busy until its end.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{HeaderMap, Response, StatusCode};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::upgrade::OnUpgrade;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::answer::Answer;
use crate::attempt::Failure;
use crate::budget::Share;
use crate::connection::{Connection, Kind};
use crate::deadline::Deadline;
use crate::pool::Slot;
use crate::tenancy::Tenancy;
use crate::upload::Progress;
use crate::{Error, tunnel};

type Polled = Poll<Option<Result<Frame<Bytes>, Error>>>;

pub struct Reply {
    held: VecDeque<Frame<Bytes>>,
    share: Share,
    rest: Option<Incoming>,
    /// Dropped early, the connection closes, which tells the pod to stop, and then the lease is free.
    busy: Arc<Mutex<Option<(Connection, Slot)>>>,
    tenancy: Arc<Tenancy>,
    upload: Progress,
    is_success: bool,
    is_stream: bool,
    deadline: Deadline,
    /// Empties `busy` at the deadline, or when the caller's right ends. It is a task, since nothing polls a body whose
    /// caller has stopped reading.
    watchdog: Option<AbortOnDropHandle<()>>,
    /// Present while the pod is awaited.
    given_up: Option<BoxFuture<'static, Error>>,
    /// Present from a break in the body until its cause is known.
    broken: Option<BoxFuture<'static, Error>>,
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
    pub(crate) fn to(answer: Answer, slot: Slot, upload: Progress) -> Response<Reply> {
        let is_upgrade = answer.head.status == StatusCode::SWITCHING_PROTOCOLS;
        let is_stream = is_upgrade || answer.is_stream();
        let Answer { head, held, share, rest, connection, deadline } = answer;
        let mut reply = Reply {
            held,
            share,
            rest,
            tenancy: slot.tenancy.clone(),
            busy: Arc::new(Mutex::new(Some((connection, slot)))),
            upload,
            is_success: head.status.is_success(),
            is_stream,
            deadline,
            watchdog: None,
            given_up: None,
            broken: None,
        };
        if reply.rest.is_none() && !is_upgrade {
            reply.finish();
        }
        Response::from_parts(head, reply)
    }

    /// The name of the pod that answers.
    pub fn pod(&self) -> &str {
        self.tenancy.pod()
    }

    /// Whether it is a socket or a stream of messages, which may be quiet for any time.
    pub fn is_stream(&self) -> bool {
        self.is_stream
    }

    /// After a 101, passes bytes both ways until the two ends have done. The lease stays busy for that long.
    pub(crate) fn tunnel(
        &mut self,
        caller: OnUpgrade,
        pod: OnUpgrade,
        is_agents: bool,
    ) -> impl Future<Output = ()> + use<> {
        let (busy, tenancy, deadline) =
            (self.busy.lock().take(), self.tenancy.clone(), self.deadline.clone());
        async move {
            tokio::select! {
                () = tunnel::pass(caller, pod, &tenancy, tunnel::half_closed_limit(deadline.silence, is_agents)) => {}
                _ = tenancy.revoked(deadline.until) => {}
            }
            drop(busy);
        }
    }

    fn finish(&mut self) {
        self.rest = None;
        let Some((mut connection, slot)) = self.busy.lock().take() else { return };
        let is_under_way = self.upload.is_under_way();
        // The end of a large upload may have left its caller, and not yet have reached a pod that reads slowly.
        let may_be_unsent = is_under_way || (connection.kind == Kind::BulkyHttp1 && !connection.is_idle());
        if self.is_success && may_be_unsent && connection.kind != Kind::Http2 {
            // The pod has accepted an upload before its end, and must get the rest.
            let deadline = self.deadline.clone();
            tokio::spawn(async move {
                tokio::select! {
                    () = connection.sent() => {}
                    () = deadline.passed() => {}
                    _ = slot.tenancy.revoked(deadline.until) => {}
                }
                if connection.is_idle() {
                    slot.tenancy.keep_spare(connection);
                }
                drop(slot);
            });
        } else if !is_under_way {
            self.tenancy.keep_spare(connection);
        }
    }

    fn fail(&mut self, error: Error) -> Polled {
        (self.rest, self.given_up, self.broken) = (None, None, None);
        self.busy.lock().take();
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

    /// How long the body may stall, if there is a limit.
    fn stall_limit(&self) -> Option<Duration> {
        self.deadline.silence.filter(|_| !self.is_stream)
    }

    fn start_watchdog(&mut self) {
        let can_stall = self.stall_limit().is_some();
        if self.watchdog.is_some() || (self.tenancy.own && !can_stall) {
            return;
        }
        let (deadline, tenancy, busy) =
            (self.deadline.clone(), self.tenancy.clone(), Arc::downgrade(&self.busy));
        self.watchdog = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::select! {
                () = deadline.passed(), if can_stall => {}
                _ = tenancy.revoked(deadline.until) => {}
            }
            drop(busy.upgrade().and_then(|busy| busy.lock().take()));
        })));
    }

    fn explain(&self, error: &hyper::Error) -> Error {
        if let Some(revocation) = self.tenancy.revocation(self.deadline.until) {
            return revocation;
        }
        let pod = self.pod();
        match self.stall_limit() {
            Some(silence) if self.busy.lock().is_none() => {
                Error::Deadline(format!("the response of pod {pod} did not move for {silence:?}"))
            }
            // Nobody is blamed: a caller who breaks off its request has the same effect.
            _ => Error::PodFailed(format!(
                "pod {pod} broke off its response: {}",
                Failure::of(error).what_happened
            )),
        }
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Polled {
        if let Some(frame) = self.held.pop_front() {
            return Poll::Ready(Some(Ok(frame)));
        }
        self.share = Share::default();
        if self.rest.is_some()
            && let Some(revocation) = self.tenancy.revocation(self.deadline.until)
        {
            return self.fail(revocation);
        }
        if let Some(broken) = &mut self.broken {
            let error = ready!(broken.poll_unpin(cx));
            return self.fail(error);
        }
        let Some(body) = &mut self.rest else { return Poll::Ready(None) };
        match Pin::new(&mut *body).poll_frame(cx).map(Option::transpose) {
            Poll::Ready(Ok(frame)) => {
                self.given_up = None;
                // The server does not ask again once it has all that the head announced.
                if frame.as_ref().is_none_or(Frame::is_trailers) || body.is_end_stream() {
                    self.finish();
                }
                Poll::Ready(frame.map(Ok))
            }
            Poll::Ready(Err(error)) => {
                let (tenancy, error) = (self.tenancy.clone(), self.explain(&error));
                self.broken = Some(async move { tenancy.explain_break(error).await }.boxed());
                self.poll_next(cx)
            }
            Poll::Pending => {
                let given_up = self.given_up.get_or_insert_with(|| {
                    let tenancy = self.tenancy.clone();
                    async move { tenancy.given_up().await }.boxed()
                });
                let error = ready!(given_up.poll_unpin(cx));
                self.fail(error)
            }
        }
    }
}

impl Body for Reply {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let polled = self.poll_next(cx);
        if polled.is_ready() {
            self.deadline.note_progress();
        }
        if self.rest.is_some() {
            self.start_watchdog();
        }
        polled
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
