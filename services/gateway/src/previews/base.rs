//! The URL under which previews are served.

use http::uri::Authority;
use url::Url;

use super::label::{self, Label};

const LONGEST_HOST: usize = 253 - label::LENGTH - 1;

#[derive(Clone, Debug)]
pub struct Base {
    scheme: String,
    host: String,
    /// With its colon. Empty for the scheme's default.
    port: String,
}

impl Base {
    pub fn parse(text: &str) -> Result<Base, String> {
        let wrong = |problem: &str| format!("{problem}; write it like https://previews.example.com");
        let url = Url::parse(&text.replacen("://*.", "://", 1))
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| wrong("it is not an http or https URL"))?;
        let host = url
            .domain()
            .ok_or_else(|| wrong("each preview is a subdomain, which an IP address cannot have"))?;
        let host = host.strip_suffix('.').unwrap_or(host);
        if url.as_str().strip_suffix('/') != Some(&url.origin().ascii_serialization()) {
            return Err(wrong("it may have only a scheme, a host and a port"));
        }
        if !warmpod_model::is_name(host) || host.len() > LONGEST_HOST {
            return Err(wrong(&format!("its host must be a DNS name of at most {LONGEST_HOST} characters")));
        }
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Ok(Base { scheme: url.scheme().into(), host: host.into(), port })
    }

    pub fn url(&self, label: &Label) -> String {
        format!("{}://{}.{}{}/", self.scheme, label.text(), self.host, self.port)
    }

    /// The label of a request's host, and the origin that the browser sees. Any port will do, since a forwarded one
    /// may differ.
    pub fn read(&self, authority: &Authority) -> Option<(Label, String)> {
        let (label, domain) = authority.host().split_once('.')?;
        let is_ours = domain.strip_suffix('.').unwrap_or(domain).eq_ignore_ascii_case(&self.host);
        let label = Label::parse(label).filter(|_| is_ours)?;
        let port = authority.port_u16().map_or_else(|| self.port.clone(), |port| format!(":{port}"));
        let is_default = matches!((self.scheme.as_str(), port.as_str()), ("http", ":80") | ("https", ":443"));
        Some((
            label,
            format!("{}://{}{}", self.scheme, authority.host(), if is_default { "" } else { &port }),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn label() -> (Label, String) {
        let text = "0".repeat(label::LENGTH);
        (Label::parse(&text).unwrap(), text)
    }

    #[test]
    fn a_base_is_read_as_people_write_it() {
        let (label, text) = label();
        for given in ["https://p.test", " HTTPS://P.test:443/\r\n", "https://*.p.test", "https://p.test."] {
            assert_eq!(Base::parse(given).unwrap().url(&label), format!("https://{text}.p.test/"));
        }
        assert_eq!(
            Base::parse("http://localhost:7081").unwrap().url(&label),
            format!("http://{text}.localhost:7081/")
        );
    }

    #[test]
    fn a_base_that_cannot_work_is_refused_with_the_cause() {
        for (given, part) in [
            ("p.test", "not an http"),
            ("localhost:7081", "not an http"),
            ("http://127.0.0.1:7081", "IP address"),
            ("http://[::1]", "IP address"),
            ("https://p.test/previews", "only a scheme"),
            ("https://me@p.test", "only a scheme"),
            ("https://p.test?a", "only a scheme"),
            (&format!("https://{}test", "p.".repeat(95)), "at most 191"),
        ] {
            let problem = Base::parse(given).unwrap_err();
            assert!(problem.contains(part), "{given}: {problem}");
        }
    }

    #[test]
    fn only_one_label_right_under_the_base_is_a_preview() {
        let (base, (_, text)) = (Base::parse("https://p.test").unwrap(), label());
        let origin =
            |host: &str| Some(base.read(&host.replace('L', &text).parse().unwrap())?.1.replace(&text, "L"));
        assert_eq!(origin("L.p.test").unwrap(), "https://L.p.test");
        assert_eq!(origin("L.p.test:443").unwrap(), "https://L.p.test");
        assert_eq!(origin("L.P.test.:8443").unwrap(), "https://L.P.test.:8443");
        for other in ["p.test", "L", "L.test", "a.L.p.test", "L.a.p.test", "L.p.test.other", "L0.p.test"] {
            assert_eq!(origin(other), None, "{other}");
        }
    }
}
