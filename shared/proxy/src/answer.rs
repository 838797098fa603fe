//! A pod's response, as far as it is read before it is passed on.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming};
use tokio::time::{Instant, timeout};

use crate::budget::Share;
use crate::connection::Connection;
use crate::deadline::Deadline;
use crate::{Error, grpc};

/// A response of unknown length that takes longer than this is a stream, and must not be delayed further.
const BRIEFLY: Duration = Duration::from_millis(50);
/// A response that is still arriving after this is passed on, or its caller would take it for silence.
const LONGEST_HOLD: Duration = Duration::from_secs(1);
const EVENTS: &str = "text/event-stream";
/// How the types start that carry messages as they come, with any time between them.
const STREAMS: [&str; 4] = ["application/grpc", "application/connect+", "application/x-ndjson", EVENTS];

pub struct Answer {
    pub head: http::response::Parts,
    pub held: VecDeque<Frame<Bytes>>,
    pub share: Share,
    /// Absent once it has ended.
    pub rest: Option<Incoming>,
    pub connection: Connection,
    pub deadline: Deadline,
}

fn has_type(headers: &HeaderMap, start: &str) -> bool {
    let given = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..start.len()));
    given.is_some_and(|given| given.eq_ignore_ascii_case(start.as_bytes()))
}

impl Answer {
    pub fn new(response: Response<Incoming>, connection: Connection, deadline: Deadline) -> Answer {
        deadline.note_progress();
        let (head, body) = response.into_parts();
        let rest = Some(body).filter(|body| !body.is_end_stream());
        Answer { head, held: VecDeque::new(), share: Share::default(), rest, connection, deadline }
    }

    pub fn is_stream(&self) -> bool {
        self.rest.as_ref().is_some_and(|body| body.size_hint().exact().is_none())
            && STREAMS.iter().any(|start| has_type(&self.head.headers, start))
    }

    /// Returns the size of one more frame, or `None` at the end.
    async fn read(&mut self) -> hyper::Result<Option<usize>> {
        let Some(body) = &mut self.rest else { return Ok(None) };
        let frame = body.frame().await.transpose()?;
        self.deadline.note_progress();
        if frame.as_ref().is_none_or(Frame::is_trailers) || body.is_end_stream() {
            self.rest = None;
        }
        let size = frame.as_ref().map(|frame| frame.data_ref().map_or(0, Bytes::len));
        self.held.extend(frame);
        Ok(size)
    }

    pub async fn read_whole(&mut self, limit: usize) -> Result<hyper::Result<()>, Error> {
        let mut total = 0;
        while total <= limit {
            match self.read().await {
                Ok(Some(size)) => total += size,
                other => return Ok(other.map(drop)),
            }
        }
        Err(Error::TooLarge(format!("the response is over the limit of {limit} bytes")))
    }

    pub async fn read_ahead(&mut self, limit: usize) -> hyper::Result<()> {
        let Some(length) = self.rest.as_ref().map(|body| body.size_hint().exact()) else { return Ok(()) };
        match length {
            Some(length) if length <= limit as u64 => self.fill(limit).await,
            None if !has_type(&self.head.headers, EVENTS) => {
                timeout(BRIEFLY, self.fill(limit)).await.unwrap_or(Ok(()))
            }
            _ => Ok(()),
        }
    }

    async fn fill(&mut self, limit: usize) -> hyper::Result<()> {
        let began = Instant::now();
        while let Some(size) = self.read().await? {
            if self.rest.is_none() || !self.share.add(size, limit) || began.elapsed() >= LONGEST_HOLD {
                break;
            }
        }
        Ok(())
    }

    pub fn says_unavailable(&self) -> bool {
        let trailers = self.held.back().and_then(Frame::trailers_ref);
        grpc::says_unavailable(trailers.unwrap_or(&self.head.headers))
    }
}
