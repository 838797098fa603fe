//! What passes between a browser and a server in a sandbox.
//!
//! The server sees a browser on its own machine, since development servers refuse any other `host` or `origin`. The
//! browser gets nothing that would reach beyond the page's own origin, to the sandboxes under the same domain.

use http::header::{ALT_SVC, FORWARDED, HOST, LOCATION, ORIGIN, REFERER, REFERRER_POLICY, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};

pub struct Page<'a> {
    /// As the browser knows it.
    origin: &'a str,
    port: u16,
}

/// `url` with the origin `to`, if its own is `from`.
fn moved(url: &[u8], from: &str, to: &str) -> Option<Vec<u8>> {
    let (start, rest) = url.split_at_checked(from.len())?;
    let is_there =
        start.eq_ignore_ascii_case(from.as_bytes()) && matches!(rest, [] | [b'/' | b'?' | b'#', ..]);
    is_there.then(|| [to.as_bytes(), rest].concat())
}

/// A `set-cookie` for its own host alone.
fn without_domain(cookie: &[u8]) -> Vec<u8> {
    let is_domain = |attribute: &[u8]| {
        let name = attribute.split(|byte| *byte == b'=').next().unwrap_or_default();
        name.trim_ascii().eq_ignore_ascii_case(b"domain")
    };
    let parts = cookie.split(|byte| *byte == b';').enumerate();
    Vec::from_iter(parts.filter(|(place, part)| *place == 0 || !is_domain(part)).map(|(_, part)| part))
        .join(&b';')
}

fn rewrite(headers: &mut HeaderMap, name: HeaderName, change: impl Fn(&[u8]) -> Option<Vec<u8>>) {
    let http::header::Entry::Occupied(mut entry) = headers.entry(name) else { return };
    for value in entry.iter_mut() {
        if let Some(changed) = change(value.as_bytes()).and_then(|bytes| bytes.try_into().ok()) {
            *value = changed;
        }
    }
}

fn remove(headers: &mut HeaderMap, goes: impl Fn(&HeaderName) -> bool) {
    for name in Vec::from_iter(headers.keys().filter(|name| goes(name)).cloned()) {
        headers.remove(name);
    }
}

impl<'a> Page<'a> {
    pub fn new(port: u16, origin: &'a str) -> Page<'a> {
        Page { origin, port }
    }

    /// As a browser writes it, which leaves out the default port.
    fn authority(&self, host: &str) -> String {
        if self.port == 80 { host.into() } else { format!("{host}:{}", self.port) }
    }

    pub fn for_server(&self, headers: &mut HeaderMap) {
        let host = self.authority("localhost");
        let local = format!("http://{host}");
        // Another site's origin stays as it is, so that the server's checks against forgery still work.
        for name in [ORIGIN, REFERER] {
            rewrite(headers, name, |url| moved(url, self.origin, &local));
        }
        headers.insert(HOST, host.try_into().expect("a name and a number are a valid value"));
        // Frameworks compare these with `origin`, or with their list of hosts.
        remove(headers, |name| {
            name == FORWARDED || name.as_str().strip_prefix("x-forwarded-").is_some_and(|rest| rest != "for")
        });
        if let Ok(origin) = self.origin.try_into() {
            headers.insert("warmpod-preview-origin", origin);
        }
    }

    pub fn for_browser(&self, headers: &mut HeaderMap) {
        let locals = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]"];
        rewrite(headers, LOCATION, |url| {
            locals
                .iter()
                .find_map(|host| moved(url, &format!("http://{}", self.authority(host)), self.origin))
        });
        rewrite(headers, SET_COOKIE, |cookie| Some(without_domain(cookie)));
        remove(headers, |name| match name.as_str() {
            // It clears the cookies of the whole domain.
            "clear-site-data" => true,
            "x-accel-buffering" => false,
            // An nginx in front would obey the others.
            other => name == ALT_SVC || other.starts_with("x-accel-"),
        });
        // The host's name is the key to the page. `no-referrer` would also blank the `origin` of the page's own forms.
        if !headers.get_all(REFERRER_POLICY).iter().eq(["no-referrer"]) {
            headers.insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
        }
        // Without it, two pages could join their origins by setting `document.domain`.
        headers.insert("origin-agent-cluster", HeaderValue::from_static("?1"));
        headers.insert("x-robots-tag", HeaderValue::from_static("noindex, nofollow"));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::headers::tests::map;

    const PAGE: Page = Page { origin: "https://a.example.com", port: 3000 };

    fn shown(pairs: &[(&'static str, &'static str)]) -> HeaderMap {
        let mut headers = map(pairs);
        PAGE.for_browser(&mut headers);
        headers
    }

    #[test]
    fn a_server_sees_a_browser_on_its_own_machine() {
        let mut headers = map(&[
            ("host", "a.example.com"),
            ("origin", "https://a.example.com"),
            ("referer", "https://a.example.com/form?x"),
            ("x-forwarded-host", "a.example.com"),
            ("x-forwarded-proto", "https"),
            ("forwarded", "host=a.example.com"),
            ("x-forwarded-for", "192.0.2.1"),
        ]);
        PAGE.for_server(&mut headers);
        let seen = [
            ("host", "localhost:3000"),
            ("origin", "http://localhost:3000"),
            ("referer", "http://localhost:3000/form?x"),
            ("x-forwarded-for", "192.0.2.1"),
            ("warmpod-preview-origin", "https://a.example.com"),
        ];
        assert_eq!(headers, map(&seen));
    }

    #[test]
    fn another_origin_is_not_passed_off_as_the_servers_own() {
        for other in
            ["https://b.example.com", "https://a.example.com.b.test", "https://a.example.com:1", "null"]
        {
            let mut headers = map(&[("origin", other)]);
            PAGE.for_server(&mut headers);
            assert_eq!(headers["origin"], other);
        }
    }

    #[test]
    fn a_redirect_to_the_server_itself_leads_back_to_the_page() {
        for (given, led) in [
            ("http://localhost:3000/in?next=/", "https://a.example.com/in?next=/"),
            ("http://127.0.0.1:3000", "https://a.example.com"),
            ("http://localhost:30001/", "http://localhost:30001/"),
            ("/in", "/in"),
        ] {
            assert_eq!(shown(&[("location", given)])["location"], led);
        }
    }

    #[test]
    fn a_response_cannot_reach_beyond_its_origin() {
        let given = [
            ("set-cookie", "a=1; Domain=example.com; Path=/;\tDOMAIN = .example.com"),
            ("set-cookie", "domain=2; HttpOnly"),
            ("clear-site-data", "\"cookies\""),
            ("alt-svc", "h2=\"b.example.com:443\""),
            ("x-accel-redirect", "/elsewhere"),
            ("referrer-policy", "no-referrer"),
            ("referrer-policy", "unsafe-url"),
            ("origin-agent-cluster", "?0"),
        ];
        let kept = [
            ("set-cookie", "a=1; Path=/"),
            ("set-cookie", "domain=2; HttpOnly"),
            ("referrer-policy", "same-origin"),
            ("origin-agent-cluster", "?1"),
            ("x-robots-tag", "noindex, nofollow"),
        ];
        assert_eq!(shown(&given), map(&kept));
        assert_eq!(shown(&[("referrer-policy", "no-referrer")])["referrer-policy"], "no-referrer");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_cookie_loses_its_domains_and_nothing_else(
            pair in "(domain|[a-z]{0,4})=[a-z=\"]{0,6}",
            attributes in prop::collection::vec(prop_oneof![
                "[ \t]{0,2}[dD][oO]main[ \t]{0,2}(=[a-z.= ]{0,8})?".prop_map(|text| (text, false)),
                " ?(Path=/domain|Secure|domains=a|Max-Age=1|)".prop_map(|text| (text, true)),
            ], 0..6),
        ) {
            let write = |all: bool| {
                let chosen = attributes.iter().filter(|(_, stays)| all || *stays);
                chosen.fold(pair.clone(), |cookie, (text, _)| format!("{cookie};{text}")).into_bytes()
            };
            prop_assert_eq!(without_domain(&write(true)), write(false));
        }
    }
}
