//! Picks the proxy for the API server, by kubectl's rules. kube's own differ: it refuses a NO_PROXY with an
//! empty entry, lets NO_PROXY overrule the kubeconfig, and sends calls for this machine to the proxy.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;
use kube::config::Kubeconfig;

/// The proxy for the server of this context, or of the current one.
pub fn configured(file: Kubeconfig, server: &Uri, context: Option<&str>) -> Option<String> {
    let wanted = context.or(file.current_context.as_deref())?;
    let context = file.contexts.into_iter().find(|it| it.name == wanted)?;
    let name = context.context?.cluster;
    let cluster = file.clusters.into_iter().find(|it| it.name == name)?.cluster?;
    let stated = cluster.proxy_url.filter(|url| !url.is_empty());
    stated.or_else(|| from_variables(server, crate::variable))
}

fn from_variables(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let either_case = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase()));
    let (name, usual_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let host = server.host()?.trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(usual_port);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let exemptions = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_exempt = exemptions.split(',').any(|entry| exempts(entry.trim(), &host, port));
    either_case(name).filter(|_| !is_local && !is_exempt)
}

/// An entry of NO_PROXY is `*`, a range, or an address or domain with an optional port.
fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let place = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).trim_matches(['[', ']']);
    match host.parse::<IpAddr>() {
        _ if entry == "*" => true,
        Ok(ip) => {
            [entry, place].iter().any(|text| text.parse() == Ok(ip))
                || entry.parse().is_ok_and(|range: IpNet| range.contains(&ip))
        }
        Err(_) => {
            let domain = place.strip_prefix("*.").or(place.strip_prefix('.')).unwrap_or(place);
            host == place || (!domain.is_empty() && host.ends_with(&format!(".{domain}")))
        }
    }
}

#[cfg(test)]
mod tests {
    fn chosen(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        super::from_variables(&server.parse().unwrap(), variable)
    }

    #[test]
    fn the_servers_scheme_picks_the_variable_and_upper_case_wins() {
        let all = [("https_proxy", "lower"), ("HTTPS_PROXY", "upper"), ("http_proxy", "plain")];
        assert_eq!(chosen("https://api.example", &all).unwrap(), "upper");
        assert_eq!(chosen("https://api.example", &all[..1]).unwrap(), "lower");
        assert_eq!(chosen("http://api.example", &all).unwrap(), "plain");
        assert_eq!(chosen("http://api.example", &all[..2]), None);
    }

    #[test]
    fn no_proxy_exempts_what_it_does_for_kubectl() {
        for (server, no_proxy, exempt) in [
            ("localhost:6443", "", true),
            ("127.0.0.2", "", true),
            ("[::1]:6443", "", true),
            ("api.example", ",, junk/,", false),
            ("api.example", "other, *", true),
            ("API.example", ",api.EXAMPLE,", true),
            ("api.example", "example", true),
            ("api.example", ".example", true),
            ("api.example", "*.example", true),
            ("api.example", ".api.example", false),
            ("api.example", "ample", false),
            ("api.example", "api.example:443", true),
            ("api.example:6443", "api.example:443", false),
            ("10.0.0.1:6443", "10.0.0.1:6443", true),
            ("10.0.0.1", "10.0.0.0/8", true),
            ("10.0.0.1", "10.1.0.0/16,10.0.0.10", false),
            ("[fd00::1]:6443", "fd00::/8", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
            ("[fd00::443]", "fd00:0::443", true),
            ("[fd00::1]", "fd00::2", false),
        ] {
            let proxy = chosen(&format!("https://{server}"), &[("HTTPS_PROXY", "p"), ("no_proxy", no_proxy)]);
            assert_eq!(proxy.is_none(), exempt, "{server} with {no_proxy:?}");
        }
    }
}
