//! Which request goes where, and which need the token.

use hyper::StatusCode;
use hyper::header::{CONNECTION, HeaderValue};

use crate::children::Children;
use crate::error::{Code, Result};
use crate::files::{self, Files};
use crate::http::{self, Request, Response};
use crate::lease::Lease;
use crate::process::Processes;
use crate::strangers::Place;
use crate::{connect, metrics, tunnel};

/// The lease API's limit.
const PAYLOAD_LIMIT: usize = 64 << 10;
const PROCESS: &str = "/process.Process/";
const FILESYSTEM: &str = "/filesystem.Filesystem/";

pub struct Agent {
    pub lease: &'static Lease,
    pod_uid: HeaderValue,
    port: u16,
    processes: Processes,
    files: Files,
}

impl Agent {
    pub fn new(
        pod_uid: &str,
        lease: Lease,
        children: &'static Children,
        port: u16,
    ) -> Result<&'static Agent> {
        let pod_uid =
            pod_uid.parse().map_err(|_| Code::InvalidArgument.because("WARMPOD_POD_UID is no UID"))?;
        let lease: &Lease = Box::leak(Box::new(lease));
        let (processes, files) = (Processes::new(children, lease), Files::default());
        Ok(Box::leak(Box::new(Agent { lease, pod_uid, port, processes, files })))
    }

    /// A connection is no stranger from the moment that it shows the token.
    pub fn answer(&'static self, request: Request, place: &Place) -> impl Future<Output = Response> + use<> {
        let admitted = self.lease.admit(http::header(&request, "x-access-token")).map(|()| place.leave());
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
            if is_turned_away {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    }

    async fn route(&'static self, request: Request, admitted: Result<()>) -> Result<Response> {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        match (method.as_str(), uri.path()) {
            ("GET" | "HEAD", "/health") => return Ok(http::empty(StatusCode::NO_CONTENT)),
            ("POST", "/lease") => return self.hook(request).await,
            _ => admitted?,
        }
        match (method.as_str(), uri.path()) {
            ("POST", path) if let Some(name) = path.strip_prefix(PROCESS) => {
                self.processes.call(name, request).await
            }
            ("POST", path) if let Some(name) = path.strip_prefix(FILESYSTEM) => {
                self.files.call(name, request).await
            }
            ("GET", "/files") => files::download(request).await,
            ("POST", "/files") => files::upload(request).await,
            ("GET", "/metrics") => metrics::reply(uri.query().unwrap_or_default()).await,
            ("GET", "/envs") => Ok(http::json(StatusCode::OK, self.lease.env())),
            ("GET", path) if let Some(port) = path.strip_prefix("/ports/") => {
                tunnel::open(port, self.port, request).await
            }
            (method, path) => {
                Err(Code::Unimplemented.because(format!("the agent does not serve {method} {path}")))
            }
        }
    }

    async fn hook(&self, request: Request) -> Result<Response> {
        let [id, signature] = ["warmpod-lease-id", "warmpod-signature"]
            .map(|name| http::header(&request, name).unwrap_or_default().to_owned());
        self.lease.take_hook(&id, &signature, &http::read(request.into_body(), PAYLOAD_LIMIT).await?)?;
        Ok(http::empty(StatusCode::NO_CONTENT))
    }
}
