//! The way to one lease's agent.

use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use warmpod_client::v1::lease::State;
use warmpod_client::{Lease, Reason};
use warmpod_model::agent::{PORT_NAME, PROBE_PATH, TOKEN_HEADER, TOKEN_REFUSED_HEADER};

use crate::error::root_cause;
use crate::http::build;
use crate::{Caller, Error, reply};

const GREETING_TIMEOUT: Duration = Duration::from_secs(30);
const POD_UID: &str = "warmpod-pod-uid";

/// Cheap to clone: the clones share their connections.
#[derive(Clone)]
pub struct Agent {
    http: reqwest::Client,
    base: Url,
    headers: HeaderMap,
    pub(crate) caller: Option<Caller>,
    user: Option<String>,
    /// The lease's ID, if its pod is recycled.
    recycled: Option<String>,
}

impl Agent {
    /// Dials the pod itself. The lease must come from an acquire, a get or a list, since only those give its token.
    pub fn direct(lease: &Lease) -> Result<Agent, Error> {
        let base = Url::parse(&format!("http://{}", endpoint(lease)?))
            .map_err(|error| Error::Invalid(format!("the agent's address is wrong: {error}")))?;
        let http = build(reqwest::Client::builder().no_proxy().tls_certs_only([]))?;
        Ok(Agent {
            http,
            base,
            headers: agent_token(lease)?,
            caller: None,
            user: None,
            recycled: recycled(lease),
        })
    }

    /// Calls through a gateway, as the lease's holder.
    pub fn through(gateway_url: &str, caller: impl Into<Caller>, lease: &Lease) -> Result<Agent, Error> {
        endpoint(lease)?;
        let caller = caller.into();
        let (base, http) = caller.http(gateway_url)?;
        let mut headers = agent_token(lease)?;
        headers.insert("warmpod-namespace", header("the namespace", &lease.namespace)?);
        headers.insert("warmpod-lease", header("the lease's ID", &lease.id)?);
        headers.insert("warmpod-port", HeaderValue::from_static(PORT_NAME));
        Ok(Agent { http, base, headers, caller: Some(caller), user: None, recycled: recycled(lease) })
    }

    /// Runs commands and owns files as this account of the pod, instead of the container's own.
    pub fn as_user(&self, name: impl Into<String>) -> Agent {
        Agent { user: Some(name.into()), ..self.clone() }
    }

    /// Checks that the pod with this UID answers. Whatever else has its address, as a host on a laptop's own network
    /// may, is not shown the agent token.
    pub async fn greet(&self, pod_uid: &str) -> Result<(), Error> {
        let request = match self.caller {
            Some(_) => self.request(Method::GET, PROBE_PATH)?,
            None => self.http.get(self.url(PROBE_PATH)),
        };
        let cause = match self.send(request.timeout(GREETING_TIMEOUT)).await {
            Ok(reply) if reply.headers().get(POD_UID).is_some_and(|uid| uid == pod_uid) => return Ok(()),
            Ok(_) => "what answers there is not the lease's pod".into(),
            Err(Error::Broken(cause) | Error::Refused { message: cause, .. }) => cause,
            Err(error) => return Err(error),
        };
        Err(Error::Unreachable { address: self.base.authority().into(), cause })
    }

    pub(crate) fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Error> {
        let mut headers = self.headers.clone();
        if let Some(token) = self.caller.as_ref().map(Caller::token).transpose()?.flatten() {
            headers.insert("authorization", header("the token", &format!("Bearer {token}"))?);
        }
        if let Some(user) = &self.user {
            let name = if self.caller.is_some() { "warmpod-pod-authorization" } else { "authorization" };
            headers.insert(name, header("the user", &basic(user))?);
        }
        Ok(self.http.request(method, self.url(path)).headers(headers))
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(path);
        url
    }

    /// A status that is not a success or an upgrade becomes an error.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let response = request.send().await.map_err(|error| match error.is_connect() {
            true => Error::Unreachable { address: self.base.authority().into(), cause: root_cause(&error) },
            false => Error::broken(error),
        })?;
        if let Some(id) =
            self.recycled.as_ref().filter(|_| response.headers().contains_key(TOKEN_REFUSED_HEADER))
        {
            return Err(Reason::LeaseEnded.because(format!("lease {id} has ended")).into());
        }
        reply::accepted(response).await
    }

    pub(crate) async fn call<T: DeserializeOwned>(&self, path: &str, message: &Value) -> Result<T, Error> {
        reply::json(self.send(self.request(Method::POST, path)?.json(message)).await?).await
    }
}

fn endpoint(lease: &Lease) -> Result<&String, Error> {
    if lease.state() != State::Active {
        return Err(Error::Invalid(format!("lease {} is {}", lease.id, lease.state().as_str_name())));
    }
    lease.endpoints.get(PORT_NAME).ok_or_else(|| Error::NoAgent { pool: lease.pool.clone() })
}

fn recycled(lease: &Lease) -> Option<String> {
    lease.recycled.then(|| lease.id.clone())
}

fn agent_token(lease: &Lease) -> Result<HeaderMap, Error> {
    if lease.agent_token.is_empty() {
        let (id, holder) = (&lease.id, &lease.holder);
        let why = format!(
            "lease {id} came without its agent token, which is for its holder {holder} and for callers with the verb \
             `connect`"
        );
        return Err(Error::Invalid(why));
    }
    let mut headers = HeaderMap::new();
    headers.insert(TOKEN_HEADER, header("the agent token", &lease.agent_token)?);
    Ok(headers)
}

fn header(what: &str, text: &str) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::from_str(text)
        .map_err(|_| Error::Invalid(format!("{what} must be one line of printable text")))?;
    value.set_sensitive(true);
    Ok(value)
}

fn basic(user: &str) -> String {
    use base64::Engine;
    format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(format!("{user}:")))
}
