//! Which redirects a probe follows: as the kubelet does, those that stay on the pod's address, to any port.

use std::net::{IpAddr, SocketAddr};

use http::header::LOCATION;
use http::response::Parts;
use url::{Host, Position, Url};

use crate::failure::Failure;

pub struct Target {
    pub address: SocketAddr,
    pub tls: bool,
    /// With the query.
    pub path: String,
    pub headers: Vec<(String, String)>,
}

impl Target {
    /// Where to ask next, or `None` if this reply is the verdict. No error quotes what the pod sent.
    pub fn after(&self, reply: &Parts) -> Result<Option<Target>, Failure> {
        let redirects = matches!(reply.status.as_u16(), 301..=303 | 307 | 308);
        let Some(location) = reply.headers.get(LOCATION).filter(|it| redirects && !it.is_empty()) else {
            return Ok(None);
        };
        let location = String::from_utf8_lossy(location.as_bytes());
        let unusable = || Failure::Other("a redirect to no HTTP or HTTPS URL".into());
        let asked = format!("{}://{}{}", if self.tls { "https" } else { "http" }, self.address, self.path);
        let url = Url::parse(&asked).and_then(|asked| asked.join(&location)).map_err(|_| unusable())?;
        let host: Option<IpAddr> = match url.host() {
            Some(Host::Ipv4(ip)) => Some(ip.into()),
            Some(Host::Ipv6(ip)) => Some(ip.into()),
            Some(Host::Domain(name)) => name.parse().ok(),
            None => None,
        };
        if host != Some(self.address.ip()) {
            return Ok(None);
        }
        let port = url.port_or_known_default().filter(|_| matches!(url.scheme(), "http" | "https"));
        // The probe's own Host header goes along only to a relative location.
        let is_relative = Url::parse(&location).is_err();
        let kept = self.headers.iter().filter(|(name, _)| is_relative || !name.eq_ignore_ascii_case("host"));
        Ok(Some(Target {
            address: SocketAddr::new(self.address.ip(), port.ok_or_else(unusable)?),
            tls: url.scheme() == "https",
            path: url[Position::BeforePath..Position::AfterQuery].into(),
            headers: kept.cloned().collect(),
        }))
    }
}
