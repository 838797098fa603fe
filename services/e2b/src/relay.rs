//! Passing a request on to a sandbox's agent, or to one of its ports.

use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::Either;
use tracing::Span;
use warmpod_client::{ANY_NAMESPACE, Reason};
use warmpod_listen::Drained;
use warmpod_model::agent;
use warmpod_proxy::{Door, Leased, Peer, Visit};

use crate::access::{self, Access, RUN_CODE_PORT, TRAFFIC_HEADER};
use crate::adapter::Adapter;
use crate::error::Error;
use crate::keys::KEY_HEADER;
use crate::respond::{self, Outgoing};
use crate::route::{self, Address};
use crate::sandbox::Sandbox;
use crate::secrets;
use crate::signature::{self, SignedUrl};
use crate::timeouts::now;

/// The SDKs have timeouts of their own, and hang up.
const LONGEST_SILENCE: Duration = Duration::from_secs(24 * 3600);

impl Adapter {
    pub async fn relay(
        &self,
        address: Address,
        peer: Peer,
        mut request: Request<Drained>,
    ) -> Result<Response<Outgoing>, Error> {
        let (id, port) = (&address.sandbox, address.port);
        if port == agent::PORT && request.method() == Method::OPTIONS {
            return Ok(respond::preflight());
        }
        let leased = self.follow(id).await?;
        let sandbox = Sandbox::named(id, leased.lease()).ok_or_else(|| Error::not_running(id))?;
        Span::current().record("pool", &leased.lease().pool).record("lease", &leased.lease().id);
        let access = access::check(sandbox, port, &request, now())?;
        // This is `is_running`, which must not miss a kill that another replica has just answered.
        if port == agent::PORT && request.uri().path() == agent::PROBE_PATH && self.has_ended(&leased).await {
            return Err(Error::not_running(id));
        }
        self.remove_credentials(&mut request);
        if let Access::OneFile(url) = &access {
            make_agents_own(&mut request, url, sandbox)?;
        }
        let origin = address.is_page().then(|| route::origin(&request, self.is_tls)).flatten();
        let door = match origin.as_deref() {
            Some(origin) => Door::Page { port, origin },
            None if port == agent::PORT => Door::Agent,
            None => Door::Port(port),
        };
        let visit = Visit { door, peer, timeout: LONGEST_SILENCE, until: None };
        let mut response = match self.proxy.visit(&leased, visit, request).await {
            Ok(response) => response,
            Err(error) => return Err(self.explain(error, &address, &leased).await),
        };
        if origin.is_none() {
            respond::make_inert(response.headers_mut());
        }
        if let Access::OneFile(url) = &access {
            respond::make_download(response.headers_mut(), &url.file_name);
        }
        Ok(response.map(Either::Left))
    }

    pub async fn relay_signed(
        &self,
        peer: Peer,
        request: Request<Drained>,
    ) -> Result<Response<Outgoing>, Error> {
        if request.method() == Method::OPTIONS {
            return Ok(respond::preflight());
        }
        let url =
            SignedUrl::parse(request.method(), request.uri().query().unwrap_or_default(), now().as_secs())?;
        let url = url
            .ok_or_else(|| Error::unauthenticated("this needs a signature, or the header E2b-Sandbox-Id"))?;
        let sandbox = self.directory.signer(&url, &self.client, &self.keys.keys()).await?;
        self.relay(Address { sandbox, port: agent::PORT, is_own_origin: false }, peer, request).await
    }

    /// From memory, unless the sandbox has had no call for a while.
    async fn follow(&self, id: &str) -> Result<Leased, Error> {
        let lease = secrets::lease_id(id).ok_or_else(|| Error::not_running(id))?;
        self.proxy.lease(ANY_NAMESPACE, &lease).await.map_err(|error| match error.reason() {
            Reason::LeaseNotFound => Error::not_running(id),
            _ => Error::for_strangers(error),
        })
    }

    /// Asks the lease API, whose news may be on its way. Without an answer, the lease stands.
    async fn has_ended(&self, leased: &Leased) -> bool {
        let (lease, patience) = (leased.lease(), Duration::from_secs(2));
        let client = self.client.in_namespace(&lease.namespace);
        let news = tokio::time::timeout(patience, client.get(&lease.id)).await;
        let has_ended = matches!(news, Ok(Ok(news)) if news.ended_at.is_some());
        if has_ended {
            self.proxy.note_end(&lease.id);
        }
        has_ended
    }

    async fn explain(&self, error: warmpod_proxy::Error, address: &Address, leased: &Leased) -> Error {
        match (&error, address.port) {
            // Not 502, which the SDK takes for the sandbox's timeout.
            (warmpod_proxy::Error::NotListening(_), RUN_CODE_PORT) => Error::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!(
                    "nothing listens on port {RUN_CODE_PORT}: run_code needs a pool whose image has a code \
                     interpreter, and {} may have none",
                    leased.lease().pool
                ),
            ),
            // The SDK looks for the last four words.
            (warmpod_proxy::Error::NotListening(_), port) => Error::new(
                StatusCode::BAD_GATEWAY,
                format!("nothing listens on {port}: the port is not open"),
            ),
            _ if error.reason() == Reason::LeaseEnded || self.has_ended(leased).await => {
                Error::not_running(&address.sandbox)
            }
            _ if address.is_page() => Error::for_strangers(error),
            _ => warmpod_client::Error::from(error).into(),
        }
    }

    /// The proxy removes the agent token. A key that is not one of these is for the sandbox's own server.
    fn remove_credentials<B>(&self, request: &mut Request<B>) {
        let headers = request.headers_mut();
        headers.remove(TRAFFIC_HEADER);
        if headers.get_all(KEY_HEADER).iter().any(|key| self.keys.keys().find(key.as_bytes()).is_some()) {
            headers.remove(KEY_HEADER);
        }
    }
}

/// The agent knows no signatures, so it gets what was signed and the token.
fn make_agents_own<B>(request: &mut Request<B>, url: &SignedUrl, sandbox: Sandbox) -> Result<(), Error> {
    let too_long = |_| Error::invalid("the path is too long");
    *request.uri_mut() = format!("{}?{}", signature::PATH, url.query).parse().map_err(too_long)?;
    let token = HeaderValue::try_from(&sandbox.lease().agent_token).map_err(|_| signature::invalid())?;
    request.headers_mut().insert(agent::TOKEN_HEADER, token);
    // It would name another user than the one who was signed for.
    request.headers_mut().remove(AUTHORIZATION);
    Ok(())
}
