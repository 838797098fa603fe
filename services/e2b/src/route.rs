//! Where a request is meant to go: to E2B's API, or into a sandbox.

use std::net::Ipv4Addr;

use http::{Method, Request};
use warmpod_model::{agent, clip};
use warmpod_proxy::headers::host;

use crate::access::RUN_CODE_PORT;
use crate::error::Error;
use crate::{secrets, signature};

const SANDBOX_HEADER: &str = "e2b-sandbox-id";
const PORT_HEADER: &str = "e2b-sandbox-port";

#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    Api(Call),
    Sandbox(Address),
    /// A signed URL on the API's origin, which names no sandbox.
    SignedFile,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Call {
    Create,
    List,
    /// With the sandbox's ID.
    On(String, Action),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Info,
    Connect,
    Timeout,
    Kill,
    Metrics,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Address {
    pub sandbox: String,
    pub port: u16,
    /// The host names this sandbox and port.
    pub is_own_origin: bool,
}

impl Route {
    /// For metrics and traces. The last is for a request that has no route.
    pub const NAMES: [&str; 12] = [
        "create",
        "list",
        "info",
        "connect",
        "timeout",
        "kill",
        "metrics",
        "agent",
        "run_code",
        "port",
        "signed_url",
        "other",
    ];

    pub fn name(&self) -> &'static str {
        match self {
            Route::Api(Call::Create) => "create",
            Route::Api(Call::List) => "list",
            Route::Api(Call::On(_, Action::Info)) => "info",
            Route::Api(Call::On(_, Action::Connect)) => "connect",
            Route::Api(Call::On(_, Action::Timeout)) => "timeout",
            Route::Api(Call::On(_, Action::Kill)) => "kill",
            Route::Api(Call::On(_, Action::Metrics)) => "metrics",
            Route::Sandbox(Address { port: agent::PORT, .. }) => "agent",
            Route::Sandbox(Address { port: RUN_CODE_PORT, .. }) => "run_code",
            Route::Sandbox(_) => "port",
            Route::SignedFile => "signed_url",
        }
    }

    /// A sandbox's host leads to that sandbox alone, whatever the headers and the path, so that its page reaches
    /// nothing else on its origin.
    pub fn of<B>(request: &Request<B>) -> Result<Route, Error> {
        let header = |name: &str| request.headers().get(name).map(|it| it.to_str().unwrap_or("?").trim());
        if let Some(address) = host(request).and_then(Address::of_host) {
            return Ok(Route::Sandbox(address));
        }
        if let Some(sandbox) = header(SANDBOX_HEADER) {
            let port = header(PORT_HEADER).map_or(Some(agent::PORT), port);
            let port = port.ok_or_else(|| Error::invalid("E2b-Sandbox-Port must be from 1 to 65535"))?;
            return Ok(Route::Sandbox(Address { sandbox: sandbox.into(), port, is_own_origin: false }));
        }
        match request.uri().path() {
            signature::PATH => Ok(Route::SignedFile),
            path => Call::of(request.method(), path).map(Route::Api),
        }
    }
}

impl Address {
    /// Whether a browser may render what it sends.
    pub fn is_page(&self) -> bool {
        self.is_own_origin && ![agent::PORT, RUN_CODE_PORT].contains(&self.port)
    }

    /// `PORT-ID.DOMAIN`, with any domain, since the adapter may be reached under several.
    fn of_host(host: &str) -> Option<Address> {
        let (number, sandbox) = host.split_once('.')?.0.split_once('-')?;
        secrets::lease_id(sandbox)?;
        Some(Address { sandbox: sandbox.into(), port: port(number)?, is_own_origin: true })
    }
}

/// As the browser knows it. An ingress that ends TLS says so in a header.
pub fn origin<B>(request: &Request<B>, is_tls: bool) -> Option<String> {
    let outer = request.headers().get("x-forwarded-proto");
    let is_https = is_tls || outer.is_some_and(|schemes| schemes.as_bytes().starts_with(b"https"));
    Some(format!("{}://{}", if is_https { "https" } else { "http" }, host(request)?))
}

fn port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|port| *port != 0)
}

impl Call {
    fn of(method: &Method, path: &str) -> Result<Call, Error> {
        let parts = Vec::from_iter(path.split('/').filter(|part| !part.is_empty()));
        let parts = parts.strip_prefix(&["v2"]).or_else(|| parts.strip_prefix(&["v3"])).unwrap_or(&parts);
        let on = |id: &str, action| Ok(Call::On(id.into(), action));
        let lacking = match (method.as_str(), parts) {
            ("POST", ["sandboxes"]) => return Ok(Call::Create),
            ("GET", ["sandboxes"]) => return Ok(Call::List),
            (_, ["sandboxes", "metrics"]) => "the metrics of several sandboxes in one call",
            ("GET", ["sandboxes", id]) => return on(id, Action::Info),
            ("DELETE", ["sandboxes", id]) => return on(id, Action::Kill),
            ("POST", ["sandboxes", id, "connect"]) => return on(id, Action::Connect),
            ("POST", ["sandboxes", id, "timeout"]) => return on(id, Action::Timeout),
            ("GET", ["sandboxes", id, "metrics"]) => return on(id, Action::Metrics),
            (_, ["sandboxes", _, "pause" | "resume" | "paused-retention"]) => "pausing a sandbox",
            (_, ["sandboxes", _, "fork"]) => "forking a sandbox",
            (_, ["sandboxes", _, "snapshots"] | ["snapshots", ..]) => "snapshots",
            (_, ["sandboxes", _, "network"]) => {
                "changing a sandbox's network: the pool's spec.agent.network sets that of all its sandboxes"
            }
            (_, ["sandboxes", _, "logs"]) => "a sandbox's logs: use kubectl logs",
            (_, ["templates" | "default-templates", ..]) => {
                "building or managing templates: a template is a WarmPool with spec.agent"
            }
            (_, ["volumes" | "volumecontent", ..]) => "volumes",
            (_, ["secrets", ..]) => "stored secrets: pass them in envs",
            // Not 404, which the SDK takes for a sandbox that has ended.
            _ => &format!("{} {}", clip(method.as_str(), 20), clip(path, 200)),
        };
        Err(Error::unsupported(lacking))
    }
}

/// Reads `--domain`. People also write it as a URL, or with the wildcard of its DNS record.
pub fn domain(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let text = text.split_once("://").map_or(&*text, |(_, rest)| rest).trim_end_matches('/');
    let text = text.trim_start_matches(['*', '.']);
    let (name, number) = text.split_once(':').unwrap_or((text, "443"));
    let is_name = warmpod_model::is_name(name) && name.parse::<Ipv4Addr>().is_err();
    let problem =
        "it must be a DNS name that can have names under it, such as sandboxes.example.com or localhost:7090";
    (is_name && port(number).is_some()).then(|| text.into()).ok_or(problem)
}
