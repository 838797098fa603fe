//! The way to a port of a lease's pod: straight to its address, or through the agent.

use std::io;

use bytes::Bytes;
use http::header::{CONNECTION, HOST, UPGRADE};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::Empty;
use hyper::client::conn::http1;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use warmpod_client::{Lease, Reason};
use warmpod_model::{agent, clip};

use crate::Error;
use crate::socket::{HEAD_LIMIT, Socket};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Way<'a> {
    /// What is dialled.
    pub address: &'a str,
    /// The port that the agent at that address connects to, from inside the pod.
    pub inner_port: Option<u16>,
}

fn invalid(message: String) -> Error {
    Reason::InvalidArgument.because(message).into()
}

/// The agent's address. `need` says what needs it.
pub fn agent_of<'a>(lease: &'a Lease, need: &str) -> Result<&'a str, Error> {
    let missing = || invalid(format!("{need} needs an agent, and pool {} has no `agent`", lease.pool));
    lease.endpoints.get(agent::PORT_NAME).map(String::as_str).ok_or_else(missing)
}

/// A port that the agent's tunnel may lead to.
pub fn inner_port(number: &str) -> Result<u16, Error> {
    match number.parse() {
        Ok(agent::PORT) => {
            Err(invalid(format!("port {number} is the agent's own, which is called as {}", agent::PORT_NAME)))
        }
        Ok(port @ 1..) => Ok(port),
        _ => Err(invalid(format!("a port is a number from 1 to 65535, and {:?} is not", clip(number, 40)))),
    }
}

impl<'a> Way<'a> {
    /// `port` is a container port's name, or a number. Kubernetes allows no name without a letter.
    pub fn to(lease: &'a Lease, port: Option<&str>) -> Result<Way<'a>, Error> {
        let Lease { address, endpoints, pool, .. } = lease;
        let straight = |address| Way { address, inner_port: None };
        match port {
            None if address.ends_with(']') || !address.contains(':') => {
                Err(invalid(format!("pool {pool} has no port to call: its template declares no TCP port")))
            }
            None => Ok(straight(address)),
            Some(number) if number.bytes().all(|byte| byte.is_ascii_digit()) => {
                let inner_port = Some(inner_port(number)?);
                Ok(Way { address: agent_of(lease, "a call to a port by its number")?, inner_port })
            }
            Some(name) => endpoints.get(name).map(|address| straight(address)).ok_or_else(|| {
                let (name, known) = (clip(name, 40), Vec::from_iter(endpoints.keys()));
                invalid(format!("pool {pool} has no port named {name:?}; it has {known:?}"))
            }),
        }
    }

    /// Whether the agent itself answers there, by whatever name the call found it.
    pub fn ends_at_agent(&self, lease: &Lease) -> bool {
        self.inner_port.is_none()
            && lease.endpoints.get(agent::PORT_NAME).is_some_and(|it| it == self.address)
    }
}

/// Asks the agent at the other end of `socket` for a tunnel. The outer error is the connection's, the inner its answer.
pub async fn through_agent(
    socket: TokioIo<Socket>,
    port: u16,
    token: &str,
) -> io::Result<Result<Upgraded, Error>> {
    let mut token = HeaderValue::try_from(token).map_err(io::Error::other)?;
    token.set_sensitive(true);
    let request = Request::get(format!("/ports/{port}")).header(HOST, agent::PORT_NAME);
    let request =
        request.header(CONNECTION, "upgrade").header(UPGRADE, "tcp").header(agent::TOKEN_HEADER, token);
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;

    let handshake = http1::Builder::new().max_buf_size(HEAD_LIMIT).handshake(socket);
    let (mut sender, driver) = handshake.await.map_err(io::Error::other)?;
    let ask = async {
        let response = sender.send_request(request).await?;
        Ok(match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => Ok(hyper::upgrade::on(response).await?),
            StatusCode::BAD_GATEWAY => Err(Error::NotListening(format!("nothing listens on port {port}"))),
            other => Err(Error::PodFailed(format!("the agent refused a tunnel to port {port}: {other}"))),
        })
    };
    // The driver's error reaches the request too.
    let drive = async {
        drop(driver.with_upgrades().await);
        std::future::pending().await
    };
    let outcome: hyper::Result<_> = tokio::select! {
        outcome = ask => outcome,
        never = drive => never,
    };
    outcome.map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    const AGENT: &str = "192.0.2.1:49983";

    fn lease(address: &str, endpoints: &[(&str, &str)]) -> Lease {
        let endpoints = endpoints.iter().map(|(name, address)| (name.to_string(), address.to_string()));
        Lease {
            pool: "p".into(),
            address: address.into(),
            endpoints: endpoints.collect(),
            ..Lease::default()
        }
    }

    #[test]
    fn a_name_is_dialled_and_a_number_goes_through_the_agent() {
        let lease = lease(AGENT, &[("web", "192.0.2.1:80"), (agent::PORT_NAME, AGENT)]);
        for (port, address, inner_port, is_agent) in [
            (None, AGENT, None, true),
            (Some(agent::PORT_NAME), AGENT, None, true),
            (Some("web"), "192.0.2.1:80", None, false),
            (Some("3000"), AGENT, Some(3000), false),
        ] {
            let way = Way::to(&lease, port).unwrap();
            assert_eq!((way, way.ends_at_agent(&lease)), (Way { address, inner_port }, is_agent));
        }
    }

    #[test]
    fn a_port_that_cannot_be_reached_is_refused_with_the_cause() {
        let (with, without) = (lease(AGENT, &[(agent::PORT_NAME, AGENT)]), lease("192.0.2.1", &[]));
        for (lease, port, part) in [
            (&with, Some("0"), "from 1 to 65535"),
            (&with, Some("65536"), "from 1 to 65535"),
            (&with, Some("49983"), "the agent's own"),
            (&with, Some("049983"), "the agent's own"),
            (&with, Some("+80"), "no port named"),
            (&without, Some("3000"), "pool p has no `agent`"),
            (&without, None, "no port to call"),
        ] {
            let error = Way::to(lease, port).unwrap_err();
            assert!(error.message().contains(part), "{error}");
        }
    }
}
