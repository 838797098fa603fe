//! Which request goes where, and which need the token.

use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::{CONNECTION, HeaderValue};

use crate::error::{Code, Result};
use crate::http::{self, Request, Response};
use crate::recycle::Recycler;
use crate::strangers::Place;
use crate::tenancy::{Seat, Tenancy};
use crate::{connect, files, metrics, tunnel, work};

/// The lease API's limit.
const PAYLOAD_LIMIT: usize = 64 << 10;
const TOKEN: &str = "x-access-token";
const PROCESS: &str = "/process.Process/";
const FILESYSTEM: &str = "/filesystem.Filesystem/";

pub struct Agent {
    pub seat: Seat,
    pod_uid: HeaderValue,
    port: u16,
    recycler: Option<Recycler>,
}

impl Agent {
    pub fn new(pod_uid: &str, seat: Seat, port: u16, recycler: Option<Recycler>) -> Result<&'static Agent> {
        let pod_uid =
            pod_uid.parse().map_err(|_| Code::InvalidArgument.because("WARMPOD_POD_UID is no UID"))?;
        Ok(Box::leak(Box::new(Agent { seat, pod_uid, port, recycler })))
    }

    pub fn count_connection(&self) {
        if let Some(recycler) = &self.recycler {
            recycler.count_connection();
        }
    }

    /// A connection is no stranger from the moment that it shows the token. It is then the lease's, and ends with it.
    pub fn answer(&'static self, request: Request, place: &Place) -> impl Future<Output = Response> + use<> {
        let admitted = self.seat.admit(http::header(&request, TOKEN));
        if admitted.is_ok()
            && let Some(connection) = place.admit()
        {
            work::adopt(connection);
        }
        // Boxed, so that an idle connection does not hold room for the largest call.
        Box::pin(async move {
            let is_call =
                [PROCESS, FILESYSTEM].iter().any(|service| request.uri().path().starts_with(service));
            let (is_stream, is_stranger) = (connect::is_stream(&request), admitted.is_err());
            let outcome = self.route(request, admitted).await;
            let is_turned_away = is_stranger && outcome.is_err();
            let mut response = outcome.unwrap_or_else(|error| match (is_call, is_stream && !is_stranger) {
                (true, true) => connect::finished_stream(Err(error)),
                (true, false) => http::json(error.status(), &error.as_connect()),
                (false, _) => http::json(error.status(), &error.as_plain()),
            });
            response.headers_mut().insert("warmpod-pod-uid", self.pod_uid.clone());
            // A 401 also answers a good token with an unknown user.
            if is_turned_away && response.status() == StatusCode::UNAUTHORIZED {
                response.headers_mut().insert("warmpod-token", HeaderValue::from_static("refused"));
            }
            if is_turned_away {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    }

    async fn route(&'static self, request: Request, admitted: Result<Arc<Tenancy>>) -> Result<Response> {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let done = |()| http::empty(StatusCode::NO_CONTENT);
        let tenancy = match (method.as_str(), uri.path()) {
            ("GET" | "HEAD", "/health") => {
                let Some(recycler) = &self.recycler else { return Ok(done(())) };
                // An earlier holder asks whether its sandbox still runs, and it does not.
                if request.headers().contains_key(TOKEN) {
                    admitted?;
                }
                return recycler.health().map(done);
            }
            ("POST", "/lease") => return self.hook(request).await.map(done),
            ("POST", "/reset") if let Some(recycler) = &self.recycler => {
                let [id, signature] = id_and_signature(&request);
                self.seat.key.check_reset(&id, &signature)?;
                return recycler.reset(&self.seat, id).await.map(done);
            }
            _ => admitted?,
        };
        match (method.as_str(), uri.path()) {
            ("POST", path) if let Some(name) = path.strip_prefix(PROCESS) => {
                tenancy.processes.clone().call(name, request).await
            }
            ("POST", path) if let Some(name) = path.strip_prefix(FILESYSTEM) => {
                tenancy.files.call(name, request).await
            }
            ("GET", "/files") => files::download(request).await,
            ("POST", "/files") => files::upload(request).await,
            ("GET", "/metrics") => metrics::reply(uri.query().unwrap_or_default()).await,
            ("GET", "/envs") => Ok(http::json(StatusCode::OK, tenancy.lease.env())),
            ("GET", path) if let Some(port) = path.strip_prefix("/ports/") => {
                tunnel::open(port, self.port, request).await
            }
            (method, path) => {
                Err(Code::Unimplemented.because(format!("the agent does not serve {method} {path}")))
            }
        }
    }

    async fn hook(&self, request: Request) -> Result<()> {
        let [id, signature] = id_and_signature(&request);
        let after = http::header(&request, "warmpod-after").map(String::from);
        let payload = http::read(request.into_body(), PAYLOAD_LIMIT).await?;
        // Only now, since a reset may have come while the payload was on its way.
        let lease = &self.seat.current()?.lease;
        let is_repeat = lease.is_granted();
        lease.take_hook(&id, after.as_deref(), &signature, &payload)?;
        if !is_repeat && let Some(recycler) = &self.recycler {
            recycler.begin_lease();
        }
        Ok(())
    }
}

fn id_and_signature(request: &Request) -> [String; 2] {
    ["warmpod-lease-id", "warmpod-signature"]
        .map(|name| http::header(request, name).unwrap_or_default().to_owned())
}
