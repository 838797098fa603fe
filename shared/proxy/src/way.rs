//! The way to a port of a lease's pod: straight to its address, or through the agent.
//!
//! A recycled pod may serve its next lease before the proxy hears that this one has ended. Only its agent knows, so every
//! way to such a pod leads through the agent.

use std::io;

use bytes::Bytes;
use http::header::{CONNECTION, HOST, UPGRADE};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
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

pub fn ended(lease: &Lease) -> Error {
    Reason::LeaseEnded.because(format!("lease {} has ended", lease.id)).into()
}

/// Whether the agent's own reply, to a call with the lease's token, says that the lease has ended.
pub fn shows_end(lease: &Lease, reply: &HeaderMap) -> bool {
    lease.recycled && reply.contains_key(agent::TOKEN_REFUSED_HEADER)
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
        match port {
            None if address.ends_with(']') || !address.contains(':') => {
                Err(invalid(format!("pool {pool} has no port to call: its template declares no TCP port")))
            }
            None => Way::to_declared(lease, address),
            Some(number) if number.bytes().all(|byte| byte.is_ascii_digit()) => {
                let inner_port = Some(inner_port(number)?);
                Ok(Way { address: agent_of(lease, "a call to a port by its number")?, inner_port })
            }
            Some(name) => {
                let unknown = || {
                    let (name, known) = (clip(name, 40), Vec::from_iter(endpoints.keys()));
                    invalid(format!("pool {pool} has no port named {name:?}; it has {known:?}"))
                };
                Way::to_declared(lease, endpoints.get(name).ok_or_else(unknown)?)
            }
        }
    }

    fn to_declared(lease: &'a Lease, address: &'a str) -> Result<Way<'a>, Error> {
        let straight = Way { address, inner_port: None };
        if !lease.recycled || straight.ends_at_agent(lease) {
            return Ok(straight);
        }
        let inner_port = Some(inner_port(address.rsplit(':').next().unwrap_or_default())?);
        Ok(Way { address: agent_of(lease, "a call to a recycled pod")?, inner_port })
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
    lease: &Lease,
) -> io::Result<Result<Upgraded, Error>> {
    let mut token = HeaderValue::try_from(&lease.agent_token).map_err(io::Error::other)?;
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
            _ if shows_end(lease, response.headers()) => Err(ended(lease)),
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
    fn nothing_but_the_agent_of_a_recycled_pod_is_dialled() {
        let (agent, web) = ("[2001:db8::1]:49983", "[2001:db8::1]:80");
        let endpoints = [("admin", "[2001:db8::1]:81"), (agent::PORT_NAME, agent)];
        let recycled = Lease { recycled: true, ..lease(web, &endpoints) };
        for (port, inner_port) in [
            (None, Some(80)),
            (Some("admin"), Some(81)),
            (Some("82"), Some(82)),
            (Some(agent::PORT_NAME), None),
        ] {
            assert_eq!(Way::to(&recycled, port).unwrap(), Way { address: agent, inner_port });
        }
        assert!(Way::to(&Lease { recycled: true, ..lease(web, &[]) }, None).is_err());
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
