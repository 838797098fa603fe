//! Calls to a sandbox that do not keep its lease alive.

use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Request, Response};
use hyper::body::Body;
use tokio::time::Instant;
use warmpod_model::agent;

use crate::headers::{self, Peer};
use crate::page::Page;
use crate::{Call, Error, Leased, Limits, Proxy, Reply, Retry, Terms, tokens};

#[derive(Clone, Copy)]
pub enum Door<'a> {
    /// It checks the request's `X-Access-Token` itself.
    Agent,
    /// Through the agent's tunnel, which the lease's own token opens. So the visitor must have been checked.
    Port(u16),
    /// The same, for a browser that knows the port as `origin`, such as `https://label.example.com`.
    Page { port: u16, origin: &'a str },
}

pub struct Visit<'a> {
    pub door: Door<'a>,
    pub peer: Peer,
    /// The longest silence, as in [`Terms`].
    pub timeout: Duration,
    /// When the call is cut, whatever it is doing.
    pub until: Option<Instant>,
}

impl Proxy {
    /// Passes on a request of any size as its visitor sent it, and returns what the visitor should get.
    pub async fn visit(
        &self,
        leased: &Leased,
        Visit { door, peer, timeout, until }: Visit<'_>,
        mut request: Request<
            impl Body<Data = Bytes, Error: std::error::Error + Send + Sync> + Send + 'static,
        >,
    ) -> Result<Response<Reply>, Error> {
        headers::check(&request)?;
        let passed = headers::for_pod(request.headers(), peer);
        let given = std::mem::replace(request.headers_mut(), passed);
        // Here it is the login of the pod's own server, or the agent's user.
        if let Some(login) = given.get(AUTHORIZATION).filter(|value| !tokens::is_callers(value)) {
            request.headers_mut().insert(AUTHORIZATION, login.clone());
        }
        let (port, page) = match door {
            Door::Agent => (agent::PORT_NAME.into(), None),
            Door::Port(port) => (port.to_string(), None),
            Door::Page { port, origin } => (port.to_string(), Some(Page::new(port, origin))),
        };
        if let Some(page) = &page {
            *request.uri_mut() = request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
            page.for_server(request.headers_mut());
        }
        let (namespace, pool) = (&leased.lease().namespace, &leased.lease().pool);
        let deadline = Instant::now() + timeout;
        let call = Call { namespace, pool, port: Some(&port), deadline, retry: Retry::AsDeclared };
        let limits = Limits { request: usize::MAX, replay: 0 };
        let terms = Terms { limits, silence: Some(timeout), renews: false, until };
        let mut response = self.send(call, Some(leased), request, terms).await?;
        if let Some(page) = &page {
            page.for_browser(response.headers_mut());
        }
        Ok(response)
    }
}
