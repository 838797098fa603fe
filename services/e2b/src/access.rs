//! Who may call a sandbox's port.

use std::time::Duration;

use http::{HeaderMap, Request, StatusCode};
use warmpod_model::agent;

use crate::error::Error;
use crate::sandbox::Sandbox;
use crate::secrets;
use crate::signature::{self, SignedUrl};

/// Where the server behind `run_code` listens.
pub const RUN_CODE_PORT: u16 = 49999;
pub const TRAFFIC_HEADER: &str = "e2b-traffic-access-token";

pub enum Access {
    Whole,
    /// To the agent, for the file that was signed.
    OneFile(SignedUrl),
}

/// The sandbox's ID, which the caller has shown, is enough for a public port. It is in the host that a page's
/// visitors see, so it never opens the agent or `run_code`.
pub fn check<B>(sandbox: Sandbox, port: u16, request: &Request<B>, now: Duration) -> Result<Access, Error> {
    let (token, headers) = (&sandbox.lease().agent_token, request.headers());
    if has(headers, agent::TOKEN_HEADER, token) {
        return Ok(Access::Whole);
    }
    if port == agent::PORT {
        let query = request.uri().query().filter(|_| request.uri().path() == signature::PATH);
        return match SignedUrl::parse(request.method(), query.unwrap_or_default(), now.as_secs())? {
            Some(url) if url.is_signed_with(token) => Ok(Access::OneFile(url)),
            Some(_) => Err(signature::invalid()),
            None => Err(Error::unauthenticated(
                "this needs the sandbox's token in X-Access-Token, or a signed URL",
            )),
        };
    }
    let is_public = port != RUN_CODE_PORT && !sandbox.is_private();
    if is_public || has(headers, TRAFFIC_HEADER, &secrets::traffic_token(sandbox.lease())) {
        return Ok(Access::Whole);
    }
    let message = format!("port {port} needs the sandbox's traffic token in E2B-Traffic-Access-Token");
    Err(Error::new(StatusCode::FORBIDDEN, message))
}

fn has(headers: &HeaderMap, name: &str, secret: &str) -> bool {
    headers.get(name).is_some_and(|given| secrets::is_same(given.as_bytes().trim_ascii(), secret))
}
