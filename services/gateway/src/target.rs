//! Where a call is to go, and by when, as its headers and the flags say.

use std::time::Duration;

use http::{HeaderMap, HeaderName};
use warmpod_client::{Error, Reason};
use warmpod_model::{clip, is_name, parse_duration};
use warmpod_proxy::grpc;

const NAMESPACE: HeaderName = HeaderName::from_static("warmpod-namespace");
const POOL: HeaderName = HeaderName::from_static("warmpod-pool");
const LEASE: HeaderName = HeaderName::from_static("warmpod-lease");
const PORT: HeaderName = HeaderName::from_static("warmpod-port");
const TIMEOUT: HeaderName = HeaderName::from_static("warmpod-timeout");
pub const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 86_400);

pub struct Defaults {
    /// Those that are served. Empty: all.
    pub namespaces: Vec<String>,
    pub namespace: String,
    pub pool: Option<String>,
    pub port: Option<String>,
    pub timeout: Duration,
}

impl Defaults {
    pub fn serves(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|served| served == namespace)
    }
}

#[derive(Debug, PartialEq)]
pub enum Route<'a> {
    Pool(&'a str),
    Lease(String),
}

#[derive(Debug, PartialEq)]
pub struct Target<'a> {
    pub namespace: &'a str,
    pub route: Route<'a>,
    pub port: Option<&'a str>,
    /// As the caller states it.
    pub timeout: Option<Duration>,
    /// The timeout is gRPC's, which no progress puts off.
    pub is_fixed: bool,
}

fn invalid(message: String) -> Error {
    Reason::InvalidArgument.because(message)
}

/// An empty header is refused, not skipped: an unset variable must not send a call to the default pool.
fn one<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, Error> {
    let mut values = headers.get_all(name).iter();
    let Some(value) = values.next() else { return Ok(None) };
    match value.to_str().map(str::trim) {
        _ if values.any(|other| other != value) => Err(invalid(format!("{name} has several values"))),
        Ok("") => Err(invalid(format!("{name} is empty"))),
        Ok(text) => Ok(Some(text)),
        Err(_) => Err(invalid(format!("{name} is not ASCII text"))),
    }
}

impl<'a> Target<'a> {
    pub fn of(headers: &'a HeaderMap, defaults: &'a Defaults) -> Result<Target<'a>, Error> {
        let namespace = one(headers, &NAMESPACE)?.unwrap_or(&defaults.namespace);
        if !is_name(namespace) || namespace.len() > 63 {
            return Err(invalid(format!("{:?} is not a namespace's name", clip(namespace, 80))));
        }
        if !defaults.serves(namespace) {
            return Err(
                Reason::Forbidden.because(format!("this gateway does not serve namespace {namespace}"))
            );
        }
        let route = match (one(headers, &LEASE)?, one(headers, &POOL)?) {
            (Some(_), Some(_)) => return Err(invalid(format!("send {POOL} or {LEASE}, not both"))),
            (Some(id), None) => Route::Lease(id.to_ascii_lowercase()),
            (None, pool) => match pool.or(defaults.pool.as_deref()) {
                Some(pool) if is_name(pool) => Route::Pool(pool),
                Some(other) => {
                    let message = format!("there is no pool {:?} in namespace {namespace}", clip(other, 80));
                    return Err(Reason::PoolNotFound.because(message));
                }
                None => {
                    return Err(invalid(format!("name a pool in the header {POOL}, or a lease in {LEASE}")));
                }
            },
        };
        let port = one(headers, &PORT)?.or(defaults.port.as_deref());
        let timeout = timeout(headers)?.map(|stated| stated.min(LONGEST_TIMEOUT));
        Ok(Target { namespace, route, port, timeout, is_fixed: headers.contains_key(grpc::TIMEOUT) })
    }
}

fn timeout(headers: &HeaderMap) -> Result<Option<Duration>, Error> {
    if let Some(value) = headers.get(grpc::TIMEOUT) {
        let unreadable = || invalid("grpc-timeout must be a number and a unit, like 500m or 30S".into());
        return grpc::parse_timeout(value).map(Some).ok_or_else(unreadable);
    }
    let given = one(headers, &TIMEOUT)?.map(parse_duration).transpose();
    given.map_err(|problem| invalid(format!("{TIMEOUT}: {problem}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn map(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap())).collect()
    }

    fn defaults(pool: Option<&str>) -> Defaults {
        let (namespaces, timeout) = (vec!["ours".into(), "theirs".into()], Duration::from_secs(60));
        Defaults { namespaces, namespace: "ours".into(), pool: pool.map(String::from), port: None, timeout }
    }

    #[test]
    fn headers_go_before_flags() {
        let (defaults, none) = (defaults(Some("usual")), HeaderMap::new());
        let usual = Target {
            namespace: "ours",
            route: Route::Pool("usual"),
            port: None,
            timeout: None,
            is_fixed: false,
        };
        assert_eq!(Target::of(&none, &defaults), Ok(usual));

        let all = [("warmpod-namespace", "theirs"), ("warmpod-lease", "AB-1"), ("warmpod-port", "web")];
        let all = map(&[&all[..], &[("warmpod-timeout", "1m30s")]].concat());
        let (route, timeout) = (Route::Lease("ab-1".into()), Some(Duration::from_secs(90)));
        assert_eq!(
            Target::of(&all, &defaults),
            Ok(Target { namespace: "theirs", route, port: Some("web"), timeout, is_fixed: false })
        );
    }

    #[test]
    fn a_target_that_is_unclear_is_refused_with_the_cause() {
        let pool = ("warmpod-pool", "p");
        for (headers, part) in [
            (&[][..], "name a pool"),
            (&[("warmpod-lease", "")], "warmpod-lease is empty"),
            (&[pool, ("warmpod-lease", "1")], "not both"),
            (&[pool, ("warmpod-pool", "q")], "several values"),
            (&[("warmpod-pool", "../p")], "there is no pool"),
            (&[pool, ("warmpod-namespace", "A b")], "not a namespace's name"),
            (&[pool, ("warmpod-namespace", "other")], "does not serve"),
            (&[pool, ("grpc-timeout", "5")], "a number and a unit"),
            (&[pool, ("warmpod-timeout", "soon")], "not a duration"),
        ] {
            let error = Target::of(&map(headers), &defaults(None)).unwrap_err();
            assert!(error.message.contains(part), "{error}");
        }
    }
}
