//! Which headers cross the proxy.

use std::net::SocketAddr;
use std::time::Duration;

use http::header::{
    AUTHORIZATION, CONNECTION, COOKIE, EXPECT, HOST, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TE,
    TRANSFER_ENCODING, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use warmpod_client::{Error, Reason};

/// Marks a response as the gateway's own.
pub const ERROR: HeaderName = HeaderName::from_static("warmpod-error");
const LEASE_ENDS_IN: HeaderName = HeaderName::from_static("warmpod-lease-ends-in");
const POD_AUTHORIZATION: HeaderName = HeaderName::from_static("warmpod-pod-authorization");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// The host that a request is for, with its port. The target's goes before the header's.
pub fn host<B>(request: &Request<B>) -> Option<&str> {
    request.uri().authority().map(|it| it.as_str()).or_else(|| request.headers().get(HOST)?.to_str().ok())
}

#[derive(Clone)]
pub struct Peer {
    ip: HeaderValue,
    scheme: HeaderValue,
}

impl Peer {
    pub fn new(address: SocketAddr, is_tls: bool) -> Peer {
        let ip = address.ip().to_canonical().to_string().try_into().expect("an address is a valid value");
        Peer { ip, scheme: HeaderValue::from_static(if is_tls { "https" } else { "http" }) }
    }
}

fn words<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}

fn lists(headers: &HeaderMap, name: &HeaderName, word: &str) -> bool {
    words(headers, name).any(|other| other.eq_ignore_ascii_case(word))
}

fn is_hop_by_hop(name: &HeaderName, headers: &HeaderMap) -> bool {
    [CONNECTION, TE, TRANSFER_ENCODING, UPGRADE, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION].contains(name)
        || matches!(name.as_str(), "keep-alive" | "proxy-connection")
        || lists(headers, &CONNECTION, name.as_str())
}

fn joined(headers: &HeaderMap, name: &HeaderName, separator: &str) -> Option<HeaderValue> {
    let values = Vec::from_iter(headers.get_all(name).iter().map(HeaderValue::as_bytes));
    HeaderValue::from_bytes(&values.join(separator.as_bytes())).ok()
}

/// The protocol that a request asks to change to. Never h2c: the calls in such a tunnel would go unchecked, and
/// take their tokens along.
pub(crate) fn upgrade(headers: &HeaderMap) -> Option<&HeaderValue> {
    headers
        .get(UPGRADE)
        .filter(|_| lists(headers, &CONNECTION, "upgrade") && !lists(headers, &UPGRADE, "h2c"))
}

/// hyper undoes only `chunked`. A body in any other transfer coding would be passed on as if it had none.
pub(crate) fn has_unknown_coding(headers: &HeaderMap) -> bool {
    words(headers, &TRANSFER_ENCODING)
        .any(|coding| !coding.is_empty() && !coding.eq_ignore_ascii_case("chunked"))
}

/// Refuses what the pod might read otherwise than the caller meant it.
pub fn check<B>(request: &Request<B>) -> Result<(), Error> {
    if request.method() == Method::CONNECT {
        return Err(Reason::MethodNotAllowed.because("the gateway does not take CONNECT"));
    }
    let given = request.headers();
    if given.get_all(HOST).iter().nth(1).is_some() {
        return Err(Reason::InvalidArgument.because("host has several values"));
    }
    if has_unknown_coding(given) {
        return Err(
            Reason::InvalidArgument.because("the only transfer-encoding that the gateway takes is chunked")
        );
    }
    Ok(())
}

pub fn for_pod(given: &HeaderMap, peer: Peer) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(given.len() + 2);
    for (name, value) in given {
        let is_ours = [AUTHORIZATION, EXPECT].contains(name) || name.as_str().starts_with("warmpod-");
        if !is_ours && !is_hop_by_hop(name, given) {
            headers.append(name, value.clone());
        }
    }
    if let Some(value) = given.get(POD_AUTHORIZATION) {
        headers.insert(AUTHORIZATION, value.clone());
    }
    if lists(given, &TE, "trailers") {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if let Some(protocol) = upgrade(given) {
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, protocol.clone());
    }
    headers.entry(FORWARDED_PROTO).or_insert(peer.scheme);
    headers.append(FORWARDED_FOR, peer.ip);
    // HTTP/2 splits cookies, and many servers read only one line of either header.
    for (name, separator) in [(COOKIE, "; "), (FORWARDED_FOR, ", ")] {
        if headers.get_all(&name).iter().nth(1).is_some()
            && let Some(value) = joined(&headers, &name, separator)
        {
            headers.insert(name, value);
        }
    }
    headers
}

pub(crate) fn for_caller(headers: &mut HeaderMap, is_upgrade: bool, lease_ends_in: Option<Duration>) {
    let stays = |name: &HeaderName| is_upgrade && [CONNECTION, UPGRADE].contains(name);
    let goes = |name: &&HeaderName| {
        ([ERROR, LEASE_ENDS_IN].contains(name) || is_hop_by_hop(name, headers)) && !stays(name)
    };
    for name in Vec::from_iter(headers.keys().filter(goes).cloned()) {
        headers.remove(name);
    }
    if let Some(left) = lease_ends_in {
        let value = format!("{}s", left.as_secs()).try_into().expect("digits and a letter are a valid value");
        headers.insert(LEASE_ENDS_IN, value);
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn map(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
        pairs
            .iter()
            .map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)))
            .collect()
    }

    fn passed_on(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
        let mut headers = for_pod(&map(pairs), Peer::new("[::ffff:192.0.2.1]:9".parse().unwrap(), true));
        assert_eq!(headers.remove(FORWARDED_PROTO).unwrap(), "https");
        assert!(headers.remove(FORWARDED_FOR).unwrap().as_bytes().ends_with(b"192.0.2.1"));
        headers
    }

    #[test]
    fn a_pod_gets_neither_the_token_nor_what_concerns_one_hop() {
        let given = [
            ("authorization", "Bearer token"),
            ("proxy-authorization", "Basic other"),
            ("warmpod-lease-id", "forged"),
            ("connection", "keep-alive, X-Hop"),
            ("x-hop", "1"),
            ("te", "gzip, trailers"),
            ("x-forwarded-for", "198.51.100.7"),
            ("cookie", "a=1"),
            ("cookie", "b=2"),
            ("accept", "text/plain"),
            ("accept", "text/html"),
        ];
        let kept =
            [("te", "trailers"), ("cookie", "a=1; b=2"), ("accept", "text/plain"), ("accept", "text/html")];
        assert_eq!(passed_on(&given), map(&kept));
        let own = [("authorization", "Bearer token"), ("warmpod-pod-authorization", "Basic own")];
        assert_eq!(passed_on(&own), map(&[("authorization", "Basic own")]));
    }

    #[test]
    fn an_upgrade_is_passed_on_unless_it_is_to_http2() {
        let asked = [("connection", "keep-alive, Upgrade"), ("upgrade", "websocket")];
        assert_eq!(passed_on(&asked), map(&[("connection", "upgrade"), ("upgrade", "websocket")]));
        let asked = [("connection", "Upgrade, HTTP2-Settings"), ("upgrade", "h2c"), ("http2-settings", "")];
        assert_eq!(passed_on(&asked), map(&[]));
    }

    #[test]
    fn a_pod_cannot_speak_for_the_gateway() {
        let mut headers = map(&[
            ("warmpod-error", "FORBIDDEN"),
            ("warmpod-lease-ends-in", "1s"),
            ("connection", "close"),
            ("etag", "1"),
        ]);
        for_caller(&mut headers, false, None);
        assert_eq!(headers, map(&[("etag", "1")]));
    }
}
