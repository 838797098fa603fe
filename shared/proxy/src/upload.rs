//! A request's body, which streams through and is kept meanwhile, so that it can be sent again.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;
use tokio::time::Instant;
use warmpod_client::Reason;
use warmpod_runtime::describe;

use crate::Error;
use crate::budget::Share;
use crate::deadline::Deadline;

/// It fits in the buffers between the two kernels.
pub const SMALL_BODY: usize = 64 * 1024;

type Source = UnsyncBoxBody<Bytes, std::io::Error>;

pub enum Upload<B = Source> {
    Whole(Bytes),
    Streamed(Arc<Mutex<Tape<B>>>),
}

/// One try's view of the body.
pub enum Playback<B = Source> {
    Whole(Bytes),
    Streamed { tape: Arc<Mutex<Tape<B>>>, turn: u32, next: usize },
}

/// Tells whether a body is still being sent, without keeping it from being dropped.
pub struct Progress<B = Source>(Weak<Mutex<Tape<B>>>);

impl<B> Progress<B> {
    pub fn is_under_way(&self) -> bool {
        self.0.upgrade().is_some_and(|tape| !tape.lock().ended)
    }
}

pub struct Tape<B> {
    source: B,
    deadline: Deadline,
    /// When the latest piece was passed on.
    moved: Option<Instant>,
    /// The pod has had to wait for the caller.
    has_waited: bool,
    length: Option<u64>,
    kept: Vec<Bytes>,
    trailers: Option<HeaderMap>,
    share: Share,
    /// How much may be kept, or `None` once the body cannot or need not be sent again.
    room: Option<usize>,
    read: usize,
    limit: usize,
    ended: bool,
    /// Only the latest playback may read.
    turn: u32,
    fault: Option<Error>,
}

fn too_large(limit: usize) -> Error {
    Reason::RequestTooLarge.because(format!("the request's body is over the limit of {limit} bytes")).into()
}

impl<B: Body<Data = Bytes, Error: std::error::Error> + Unpin> Upload<B> {
    pub fn streamed(source: B, limit: usize, deadline: Deadline) -> Result<Upload<B>, Error> {
        if source.is_end_stream() {
            return Ok(Upload::Whole(Bytes::new()));
        }
        if source.size_hint().lower() > limit as u64 {
            return Err(too_large(limit));
        }
        Ok(Upload::Streamed(Arc::new(Mutex::new(Tape {
            length: source.size_hint().exact(),
            source,
            deadline,
            moved: None,
            has_waited: false,
            kept: Vec::new(),
            trailers: None,
            share: Share::default(),
            room: Some(0),
            read: 0,
            limit,
            ended: false,
            turn: 0,
            fault: None,
        }))))
    }

    fn ask<T>(&self, if_whole: T, question: impl FnOnce(&mut Tape<B>) -> T) -> T {
        match self {
            Upload::Whole(_) => if_whole,
            Upload::Streamed(tape) => question(&mut tape.lock()),
        }
    }

    pub fn length(&self) -> Option<u64> {
        match self {
            Upload::Whole(bytes) => Some(bytes.len() as u64),
            Upload::Streamed(tape) => tape.lock().length,
        }
    }

    /// The body from its start, of which `room` bytes are kept for a further try. Earlier playbacks fail from
    /// now on. `None`: a part of it is gone.
    pub fn play(&self, room: usize) -> Option<Playback<B>> {
        match self {
            Upload::Whole(bytes) => Some(Playback::Whole(bytes.clone())),
            Upload::Streamed(shared) => {
                let mut tape = shared.lock();
                *tape.room.as_mut()? = room;
                tape.turn += 1;
                Some(Playback::Streamed { tape: shared.clone(), turn: tape.turn, next: 0 })
            }
        }
    }

    pub fn can_play(&self) -> bool {
        self.ask(true, |tape| tape.room.is_some())
    }

    pub fn has_ended(&self) -> bool {
        self.ask(true, |tape| tape.ended)
    }

    pub fn last_moved(&self) -> Option<Instant> {
        self.ask(None, |tape| tape.moved)
    }

    pub fn progress(&self) -> Progress<B> {
        match self {
            Upload::Whole(_) => Progress(Weak::new()),
            Upload::Streamed(tape) => Progress(Arc::downgrade(tape)),
        }
    }

    /// What the caller did wrong, for which no pod is to blame.
    pub fn fault(&self) -> Option<Error> {
        self.ask(None, |tape| tape.fault.clone())
    }

    /// The pod has answered, so the rest is a stream of any length.
    pub fn let_go(&self) {
        self.ask((), |tape| (tape.room, tape.limit) = (None, usize::MAX));
    }
}

impl<B: Body<Data = Bytes, Error: std::error::Error> + Unpin> Tape<B> {
    fn poll(&mut self, next: &mut usize, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        if let Some(piece) = self.kept.get(*next) {
            *next += 1;
            return Poll::Ready(Some(Ok(Frame::data(piece.clone()))));
        }
        if self.room.is_none() && !self.kept.is_empty() {
            (self.kept, self.share, *next) = (Vec::new(), Share::default(), 0);
        }
        while !self.ended {
            if let Some(fault) = &self.fault {
                return Poll::Ready(Some(Err(fault.clone())));
            }
            let polled = Pin::new(&mut self.source).poll_frame(cx);
            self.has_waited |= polled.is_pending();
            match ready!(polled).map(|frame| frame.map(Frame::into_data)) {
                None => self.ended = true,
                Some(Ok(Err(other))) => (self.trailers, self.ended) = (other.into_trailers().ok(), true),
                Some(Ok(Ok(piece))) if self.read.saturating_add(piece.len()) > self.limit => {
                    self.fault = Some(too_large(self.limit));
                }
                Some(Ok(Ok(piece))) => {
                    self.record(&piece);
                    *next = self.kept.len();
                    return Poll::Ready(Some(Ok(Frame::data(piece))));
                }
                Some(Err(error)) => {
                    let message = format!("cannot read the request's body: {}", describe(&error));
                    self.fault = Some(Reason::InvalidArgument.because(message).into());
                }
            }
        }
        // One step past the pieces stands for the trailers.
        let trailers = self.trailers.clone().filter(|_| *next == self.kept.len());
        *next = self.kept.len() + 1;
        Poll::Ready(trailers.map(|trailers| Ok(Frame::trailers(trailers))))
    }

    fn record(&mut self, piece: &Bytes) {
        self.read = self.read.saturating_add(piece.len());
        self.ended = self.source.is_end_stream();
        // A small body is a part of the call's arrival, so the wait for a pod still counts against the timeout.
        if self.read > SMALL_BODY || self.has_waited {
            self.deadline.note_progress();
        }
        self.moved = Some(Instant::now());
        match self.room {
            Some(room) if self.share.add(piece.len(), room) => self.kept.push(piece.clone()),
            _ => (self.room, self.kept, self.share) = (None, Vec::new(), Share::default()),
        }
    }
}

impl<B: Body<Data = Bytes, Error: std::error::Error> + Unpin> Body for Playback<B> {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        match self.get_mut() {
            Playback::Whole(bytes) => {
                Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes)))))
            }
            Playback::Streamed { tape, turn, next } => match &mut *tape.lock() {
                tape if tape.turn == *turn => tape.poll(next, cx),
                _ => Poll::Ready(Some(Err(Error::PodFailed("the call went to another pod".into())))),
            },
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Playback::Whole(bytes) => bytes.is_empty(),
            Playback::Streamed { tape, turn, next } => {
                let tape = tape.lock();
                tape.turn == *turn && tape.ended && tape.trailers.is_none() && *next >= tape.kept.len()
            }
        }
    }

    /// Of the whole body: it is asked only at the start.
    fn size_hint(&self) -> SizeHint {
        match self {
            Playback::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Playback::Streamed { tape, .. } => {
                tape.lock().length.map(SizeHint::with_exact).unwrap_or_default()
            }
        }
    }
}

#[cfg(test)]
mod tests;
