//! One try of a call, on one pod.

use std::collections::VecDeque;
use std::error::Error as _;
use std::future::poll_fn;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING, UPGRADE};
use http::uri::{PathAndQuery, Scheme};
use http::{HeaderValue, Request, Uri, Version};
use hyper::body::{Body, Frame, Incoming};
use tokio::time::{Instant, timeout};
use warmpod_client::Reason;
use warmpod_runtime::describe;

use crate::budget::Share;
use crate::connection::{Connection, Kind};
use crate::journey::{Hold, Journey};
use crate::tenancy::Tenancy;
use crate::upload::Playback;
use crate::{Error, grpc};

/// It fits in the buffers between the two kernels.
const SMALL_BODY: usize = 64 * 1024;
/// A response of unknown length that takes longer than this is a stream, and must not be delayed further.
const BRIEFLY: Duration = Duration::from_millis(50);

pub struct Answer {
    pub head: http::response::Parts,
    pub held: VecDeque<Frame<Bytes>>,
    pub share: Share,
    /// Absent once it has ended.
    pub rest: Option<Incoming>,
    pub connection: Connection,
}

pub struct Failure {
    pub what_happened: String,
    /// The pod may have acted on the call.
    pub reached: bool,
    /// It is no sign of life, as a refusal is.
    pub is_silence: bool,
}

impl Failure {
    pub fn of(error: &hyper::Error) -> Failure {
        let said =
            error.source().and_then(|source| source.downcast_ref::<h2::Error>()).filter(|it| it.is_remote());
        let declined = said.is_some_and(|said| match said.reason() {
            Some(h2::Reason::REFUSED_STREAM) => true,
            Some(h2::Reason::NO_ERROR) => said.is_go_away(),
            _ => false,
        });
        let is_silence = said.is_none() && !error.is_parse() && !error.is_user();
        Failure { what_happened: describe(error), reached: !declined, is_silence }
    }
}

impl Journey<'_> {
    pub fn kind(&self) -> Kind {
        let is_small = || self.upload.length().is_some_and(|length| length <= SMALL_BODY as u64);
        match self.head.version {
            Version::HTTP_2 => Kind::Http2,
            _ if is_small() && !self.head.headers.contains_key(UPGRADE) => Kind::Http1,
            _ => Kind::BulkyHttp1,
        }
    }

    /// The outer error is one that no other try would mend.
    pub async fn attempt(
        &self,
        tenancy: &Tenancy,
        may_repeat: bool,
    ) -> Result<Result<Answer, Failure>, Error> {
        let (address, kind) = (tenancy.address(self.call.port)?, self.kind());
        let mut spare = tenancy.take_spare(address, kind, Instant::now());
        if let Some(connection) = &mut spare
            && !connection.is_ready().await
        {
            spare = None;
        }
        let mut connection = match spare {
            Some(spare) => spare,
            None => match Box::pin(Connection::open(address, kind, tenancy.settings.connect_timeout)).await {
                Ok(connection) => connection,
                Err(error) => {
                    let what_happened = format!("cannot connect to {address}: {}", describe(&error));
                    return Ok(Err(Failure { what_happened, reached: false, is_silence: true }));
                }
            },
        };
        let (Hold::Briefly(limit) | Hold::Whole(limit)) = self.hold;
        // A little is always kept, for a server that declines a call as it closes its connection.
        let body = self.upload.play(if may_repeat { limit } else { SMALL_BODY });
        let body =
            body.ok_or_else(|| Error::PodFailed("the request is too large to be sent again".into()))?;
        let (head, body) = match connection.send(self.request(address, body)?).await {
            Ok(response) => response.into_parts(),
            Err(error) if error.message().is_some() => {
                let what_happened = describe(error.error());
                return Ok(Err(Failure { what_happened, reached: false, is_silence: false }));
            }
            Err(error) => return Ok(Err(Failure::of(error.error()))),
        };
        let rest = Some(body).filter(|body| !body.is_end_stream());
        let mut answer = Answer { head, held: VecDeque::new(), share: Share::default(), rest, connection };
        let held = match self.hold {
            Hold::Whole(_) => answer.read_whole(limit).await?,
            Hold::Briefly(_) if may_repeat && self.upload.has_ended() && self.upload.can_play() => {
                answer.read_ahead(limit).await
            }
            Hold::Briefly(_) => Ok(()),
        };
        Ok(held.map(|()| answer).map_err(|error| Failure { reached: true, ..Failure::of(&error) }))
    }

    fn request(&self, address: &str, body: Playback) -> Result<Request<Playback>, Error> {
        let invalid = |error: &dyn std::error::Error| -> Error {
            Reason::InvalidArgument.because(format!("the request's target is not valid: {error}")).into()
        };
        let (given, is_unsized) = (&self.head.uri, body.size_hint().exact().is_none());
        let path = given.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
        let mut request = Request::new(body);
        *request.method_mut() = self.head.method.clone();
        *request.headers_mut() = self.head.headers.clone();
        if let Some(left) = request.headers_mut().get_mut(grpc::TIMEOUT) {
            *left = grpc::show_timeout(self.call.deadline - Instant::now());
        }
        let host = given.authority().map_or(address, |authority| authority.as_str());
        if self.head.version == Version::HTTP_2 {
            let uri = Uri::builder().scheme(Scheme::HTTP).authority(host).path_and_query(path).build();
            (*request.uri_mut(), *request.version_mut()) = (uri.map_err(|it| invalid(&it))?, Version::HTTP_2);
            request.headers_mut().remove(HOST);
            return Ok(request);
        }
        *request.uri_mut() = path.into();
        let headers = request.headers_mut();
        if !headers.contains_key(HOST) {
            headers.insert(HOST, HeaderValue::try_from(host).map_err(|it| invalid(&it))?);
        }
        // Or else a GET would lose its body.
        if is_unsized {
            headers.remove(CONTENT_LENGTH);
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        Ok(request)
    }
}

impl Answer {
    /// Returns the size of one more frame, or `None` at the end.
    async fn read(&mut self) -> hyper::Result<Option<usize>> {
        let Some(body) = &mut self.rest else { return Ok(None) };
        let frame = poll_fn(|cx| Pin::new(&mut *body).poll_frame(cx)).await.transpose()?;
        if frame.as_ref().is_none_or(Frame::is_trailers) || body.is_end_stream() {
            self.rest = None;
        }
        let size = frame.as_ref().map(|frame| frame.data_ref().map_or(0, Bytes::len));
        self.held.extend(frame);
        Ok(size)
    }

    async fn read_whole(&mut self, limit: usize) -> Result<hyper::Result<()>, Error> {
        let mut total = 0;
        while total <= limit {
            match self.read().await {
                Ok(Some(size)) => total += size,
                other => return Ok(other.map(drop)),
            }
        }
        Err(Error::TooLarge(format!("the response is over the limit of {limit} bytes")))
    }

    async fn read_ahead(&mut self, limit: usize) -> hyper::Result<()> {
        let Some(length) = self.rest.as_ref().map(|body| body.size_hint().exact()) else { return Ok(()) };
        let is_events = |kind: &HeaderValue| kind.as_bytes().starts_with(b"text/event-stream");
        match length {
            Some(length) if length <= limit as u64 => self.fill(limit).await,
            None if !self.head.headers.get(CONTENT_TYPE).is_some_and(is_events) => {
                timeout(BRIEFLY, self.fill(limit)).await.unwrap_or(Ok(()))
            }
            _ => Ok(()),
        }
    }

    async fn fill(&mut self, limit: usize) -> hyper::Result<()> {
        while let Some(size) = self.read().await? {
            if self.rest.is_none() || !self.share.add(size, limit) {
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
