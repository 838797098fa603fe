//! One try of a call, on one pod.

use std::error::Error as _;

use http::header::{CONTENT_LENGTH, HOST, TRAILER, TRANSFER_ENCODING, UPGRADE};
use http::uri::{PathAndQuery, Scheme};
use http::{HeaderValue, Method, Request, Uri, Version};
use hyper::body::Body;
use tokio::time::Instant;
use warmpod_client::Reason;
use warmpod_runtime::describe;

use crate::answer::Answer;
use crate::connection::{Connection, Kind};
use crate::journey::{Hold, Journey};
use crate::tenancy::Tenancy;
use crate::upload::{Playback, SMALL_BODY};
use crate::way::{Way, shows_end};
use crate::{Error, grpc};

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
        let (way, kind) = (Way::to(&tenancy.lease, self.call.port)?, self.kind());
        let (address, patience) = (way.address, tenancy.settings.connect_timeout);
        if way.inner_port.is_some() {
            tenancy.check_agent_token()?;
        }
        let mut spare = tenancy.take_spare(way, kind, Instant::now());
        if let Some(connection) = &mut spare
            && !connection.is_ready().await
        {
            spare = None;
        }
        let mut connection = match spare {
            Some(spare) => spare,
            None => {
                match Box::pin(Connection::open(way, &tenancy.lease, kind, &tenancy.dials, patience)).await {
                    Ok(Err(refusal)) if refusal.reason() == Reason::LeaseEnded => {
                        return Err(tenancy.note_end());
                    }
                    Ok(connection) => connection?,
                    Err(error) => {
                        let what_happened = format!("cannot connect to {address}: {}", describe(&error));
                        return Ok(Err(Failure { what_happened, reached: false, is_silence: true }));
                    }
                }
            }
        };
        let (Hold::Briefly(limit) | Hold::Whole(limit)) = self.hold;
        // A little is always kept, for a server that declines a call as it closes its connection.
        let body = self.upload.play(if may_repeat { limit } else { SMALL_BODY });
        let body =
            body.ok_or_else(|| Error::PodFailed("the request is too large to be sent again".into()))?;
        let response = match connection.send(self.request(address, body)?).await {
            Ok(response) => response,
            Err(error) if error.message().is_some() => {
                let what_happened = describe(error.error());
                return Ok(Err(Failure { what_happened, reached: false, is_silence: false }));
            }
            Err(error) => return Ok(Err(Failure::of(error.error()))),
        };
        if way.inner_port.is_none() && shows_end(&tenancy.lease, response.headers()) {
            return Err(tenancy.note_end());
        }
        let mut answer = Answer::new(response, connection, self.deadline.clone());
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
        let (given, is_empty) = (&self.head.uri, body.is_end_stream());
        let is_unsized = body.size_hint().exact().is_none();
        let path = given.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
        let mut request = Request::new(body);
        *request.method_mut() = self.head.method.clone();
        *request.headers_mut() = self.head.headers.clone();
        if let Some(left) = request.headers_mut().get_mut(grpc::TIMEOUT) {
            *left = grpc::show_timeout(self.deadline.at() - Instant::now());
        }
        // The target's host goes before the header, and neither may carry a user's name.
        let target = given.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        let header = || self.head.headers.get(HOST)?.to_str().ok().filter(|host| !host.is_empty());
        let host = target.or_else(header).unwrap_or(address);
        if self.head.version == Version::HTTP_2 {
            let uri = Uri::builder().scheme(Scheme::HTTP).authority(host).path_and_query(path).build();
            (*request.uri_mut(), *request.version_mut()) = (uri.map_err(|it| invalid(&it))?, Version::HTTP_2);
            request.headers_mut().remove(HOST);
            return Ok(request);
        }
        *request.uri_mut() = path.into();
        let headers = request.headers_mut();
        if target.is_some() || !headers.contains_key(HOST) {
            headers.insert(HOST, HeaderValue::try_from(host).map_err(|it| invalid(&it))?);
        }
        if is_empty {
            // Many servers answer 411 without it.
            if matches!(self.head.method, Method::POST | Method::PUT | Method::PATCH) {
                headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
            }
        } else if is_unsized || headers.contains_key(TRAILER) {
            // Or else a GET would lose its body, and a body with a length its trailers.
            headers.remove(CONTENT_LENGTH);
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        Ok(request)
    }
}
